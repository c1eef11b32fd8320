// Loads a model that modelc has compiled to WebAssembly, and checks what it is given.

const ARRAYS = {
  f32: Float32Array, f64: Float64Array, f16: Uint16Array, bf16: Uint16Array, bool: Uint8Array,
  i8: Int8Array, i16: Int16Array, i32: Int32Array, i64: BigInt64Array,
  u8: Uint8Array, u16: Uint16Array, u32: Uint32Array, u64: BigUint64Array,
};
const PAGE_BYTES = 65536;
const SHAPE_STATUS = 3;
// The fields of the C structure, and whether each is a float.
const SAMPLING = {temperature: true, topK: false, topP: true, minP: true, repetitionPenalty: true, maxTokens: false};
// A module whose one function has `f32x4.relaxed_madd`.
const RELAXED_PROBE = new Uint8Array([
  0, 97, 115, 109, 1, 0, 0, 0, 1, 6, 1, 96, 1, 123, 1, 123, 3, 2, 1, 0, 10, 13, 1, 11, 0, 32, 0, 32, 0, 32, 0, 253, 133, 2, 11,
]);
// What C's library has otherwise than `Math`.
const C_MATH = {
  fmod: (x, y) => x % y,
  pow: (x, y) => (x === 1 || (x === -1 && Math.abs(y) === Infinity) ? 1 : x ** y),
};

const quoted = name => JSON.stringify(name);
const product = sizes => sizes.reduce((all, size) => all * size, 1);
const bytesOf = tensor => product(tensor.bounds) * ARRAYS[tensor.type].BYTES_PER_ELEMENT;
const aligned = place => Math.ceil(place / 64) * 64;

export class ModelError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.name = "ModelError";
    this.status = status;
  }
}

// A response or bytes, from either of those or from an address.
async function opened(source) {
  source = await source;
  if (typeof source === "string" || source instanceof URL) {
    // Bundlers would follow an import.
    const files = globalThis.process?.getBuiltinModule?.("node:fs/promises");
    const isLocal = source instanceof URL ? source.protocol === "file:" : !/^(https?|data|blob):/.test(source);
    if (files && isLocal) return files.readFile(String(source).startsWith("file:") ? new URL(source) : source);
    source = await fetch(source);
  }
  if (ArrayBuffer.isView(source)) return new Uint8Array(source.buffer, source.byteOffset, source.byteLength);
  if (!(source instanceof Response)) return new Uint8Array(source);
  if (!source.ok) throw new ModelError(`cannot fetch ${source.url}: status ${source.status}`);
  return source;
}

async function compiled(source) {
  if (source instanceof WebAssembly.Module) return source;
  const code = await opened(source);
  return WebAssembly.compile(code instanceof Response ? await code.arrayBuffer() : code);
}

// The bytes go into the model's memory as they arrive. It gives their number, or one more than there is room for.
async function fill(room, source) {
  const reader = source instanceof Response ? source.body.getReader() : null;
  let size = 0;
  for (let piece = reader ? (await reader.read()).value : source; piece; piece = (await reader?.read())?.value) {
    if (size + piece.length > room.length) {
      await reader?.cancel();
      return room.length + 1;
    }
    room.set(piece, size);
    size += piece.length;
  }
  return size;
}

// A plain list of numbers is converted, and a typed array must be of the right kind.
function typed(what, values, type) {
  const Kind = ARRAYS[type];
  const kind = values?.[Symbol.toStringTag];
  if (kind === Kind.name || (kind === "Uint8ClampedArray" && type === "u8")) return values;
  if (kind === "Float16Array" && type === "f16") return new Kind(values.buffer, values.byteOffset, values.length);
  if (!Array.isArray(values) || type.endsWith("f16")) {
    throw new TypeError(`${what} must be a ${Kind.name}, not ${values?.constructor?.name ?? values}`);
  }
  const isWide = type === "i64" || type === "u64";
  const converted = new Kind(values.length);
  for (const [place, value] of values.entries()) {
    const isNumber = ["number", "bigint", "boolean"].includes(typeof value);
    if (isNumber && (!isWide || Number.isInteger(Number(value)))) converted[place] = isWide ? BigInt(value) : Number(value);
    const isRounded = type[0] === "f" && Number.isFinite(converted[place]) === Number.isFinite(Number(value));
    // A loose comparison is exact between a number and a bigint.
    if (!isNumber || !(isRounded || converted[place] == value)) {
      throw new RangeError(`${what} has the value ${String(value)}, which ${type} cannot hold`);
    }
  }
  return converted;
}

// Without dims, the length decides the one axis that varies.
function shaped(tensor, value) {
  const what = `input ${quoted(tensor.name)}`;
  const hasDims = value?.data !== undefined && value.dims !== undefined;
  const data = typed(what, value?.data ?? value, tensor.type);
  if (tensor.type === "bool" && data.some(flag => flag > 1)) throw new RangeError(`${what} must hold only 0 and 1`);
  const fixed = tensor.shape.filter(Number.isInteger);
  if (!hasDims && tensor.shape.length > fixed.length + 1) {
    throw new RangeError(`${what} has the shape ${quoted(tensor.shape)}, so it needs {data, dims}`);
  }
  const dims = hasDims ? [...value.dims] : tensor.shape.map(size => (Number.isInteger(size) ? size : data.length / product(fixed)));
  const fits = (size, axis) => Number.isInteger(size) && size >= 0 && (!Number.isInteger(tensor.shape[axis]) || size === tensor.shape[axis]);
  if (dims.length !== tensor.shape.length || !dims.every(fits) || product(dims) !== data.length) {
    const given = `${data.length} values${hasDims ? ` as ${quoted(dims.map(Number))}` : ""}`;
    throw new RangeError(`${what} must have the shape ${quoted(tensor.shape)}, and has ${given}`);
  }
  return {data, dims};
}

export class Model {
  #about;
  #exports;
  #arena;
  // From here on, memory serves one call at a time.
  #firstFree;
  #free;
  #onText = null;

  // `builds` has the code for each instruction set, the best first.
  static async load(about, builds, weights, {wasm, weights: others} = {}) {
    if (others && !weights) throw new ModelError("this model's weights are part of its code");
    const model = new Model();
    const build = builds.find(own => !own.isRelaxed || WebAssembly.validate(RELAXED_PROBE)) ?? builds[0];
    const [code, source] = await Promise.all([compiled(wasm ?? build.url), weights && opened(others ?? weights)]);
    const ofMath = name => C_MATH[name] ?? Math[name];
    const given = ({name}) => [name, name === "take_text" ? model.#takeText.bind(model) : ofMath(name) ?? ofMath(name.slice(0, -1))];
    const {exports} = await WebAssembly.instantiate(code, {env: Object.fromEntries(WebAssembly.Module.imports(code).map(given))});
    await model.#start(about, exports, source);
    return model;
  }

  async #start(about, exports, source) {
    [this.#about, this.#exports, this.#free] = [about, exports, exports.__heap_base.value];
    const [arenaBytes, scratchBytes] = [exports.net_arena_bytes(), exports.scratch_bytes()];
    const weightBytes = source ? exports.weight_bytes() >>> 0 : 0;
    const [weights, arena, scratch] = [weightBytes, arenaBytes, scratchBytes].map(bytes => this.#reserve(bytes));
    [this.#arena, this.#firstFree] = [arena, this.#free];
    if (source) {
      const size = await fill(new Uint8Array(exports.memory.buffer, weights, weightBytes), source);
      this.#check(exports.net_init_weights(arena, arenaBytes, weights, size));
    } else {
      this.#check(exports.net_init(arena, arenaBytes));
    }
    if (scratchBytes) this.#call("set_scratch", scratch, scratchBytes);
    for (const entry of about.entries) {
      const name = `${entry.stem}run`.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
      this[name] = inputs => this.#run(entry, inputs, (...both) => this.#invoke(entry, both));
    }
    const described = ({name, type, shape}) => ({name, type, shape});
    [this.inputs, this.outputs] = [about.entries[0].inputs.map(described), about.entries[0].outputs.map(described)];
    this.labels = [];
    for (let label; (label = exports.net_label?.(this.labels.length)); ) this.labels.push(this.#string(label));
    this.sampleRate = about.text?.sample_rate;
    const delays = (about.stream?.outputs ?? []).flatMap((track, n) => (track ? [[this.outputs[n].name, track.delay]] : []));
    this.streamDelay = Object.fromEntries(delays);
  }

  #begin() {
    if (this.#onText) throw new ModelError("a model cannot be used from its own callback");
    this.#free = this.#firstFree;
  }

  #reserve(bytes) {
    const [place, memory] = [aligned(this.#free), this.#exports.memory];
    this.#free = place + bytes;
    if (this.#free > memory.buffer.byteLength) memory.grow(Math.ceil((this.#free - memory.buffer.byteLength) / PAGE_BYTES));
    return place;
  }

  #view(Kind, place, length) {
    return new Kind(this.#exports.memory.buffer, place >>> 0, length);
  }

  #put(array) {
    const place = this.#reserve(array.byteLength);
    this.#view(Uint8Array, place, array.byteLength).set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength));
    return place;
  }

  // Its address and its length. A zero byte follows it.
  #text(text) {
    if (typeof text !== "string") throw new TypeError(`a text must be a string, not ${typeof text}`);
    if (!text.isWellFormed()) throw new RangeError("the text has half of a surrogate pair");
    const bytes = new TextEncoder().encode(`${text}\0`);
    return [this.#put(bytes), bytes.length - 1];
  }

  #string(place, length = this.#view(Uint8Array, place).indexOf(0)) {
    return new TextDecoder("utf-8", {ignoreBOM: true}).decode(this.#view(Uint8Array, place, length));
  }

  #check(status, circumstance = "") {
    if (status) throw new ModelError(this.#string(this.#exports.net_error_string(status)) + circumstance, status);
  }

  #function(name) {
    const own = this.#exports[`net_${name}`];
    if (!own) throw new ModelError(`this model has no call ${quoted(name)}`);
    return (...rest) => own(this.#arena, ...rest);
  }

  #call(name, ...rest) {
    const [status, text] = [this.#function(name)(...rest), this.#about.text];
    if (status === SHAPE_STATUS && text) {
      throw new ModelError(`the text is too long: the model takes ${text.context} tokens, and ${text.text_bytes} bytes of one text`, status);
    }
    this.#check(status);
  }

  #invoke(entry, both) {
    return this.#function(`${entry.stem}invoke`)(...both.map(places => this.#put(new Uint32Array(places))));
  }

  #checked(entry, inputs) {
    const names = entry.inputs.map(({name}) => name);
    if (ArrayBuffer.isView(inputs) || Array.isArray(inputs)) throw new TypeError(`give the inputs by their names: ${quoted(names)}`);
    const unknown = Object.keys(inputs).find(name => !names.includes(name));
    if (unknown !== undefined) throw new RangeError(`there is no input ${quoted(unknown)}; the model takes ${quoted(names)}`);
    return entry.inputs.map(tensor => {
      if (!Object.hasOwn(inputs, tensor.name)) throw new RangeError(`input ${quoted(tensor.name)} is missing`);
      return shaped(tensor, inputs[tensor.name]);
    });
  }

  // Says what the size must be, if it is not.
  #setSize(name, size, known) {
    const [dim, [text]] = [this.#about.dims.find(own => own.name === name), this.#text(name)];
    if (dim.follows_state) known.set(name, this.#function("get_dim")(text));
    if (known.has(name)) return known.get(name) === size ? null : known.get(name);
    known.set(name, size);
    if (size <= dim.most && !this.#function("set_dim")(text, size)) return null;
    return dim.list.length ? `one of ${quoted(dim.list)}` : `from ${dim.least} to ${dim.most}`;
  }

  #run(entry, inputs = {}, invoke) {
    this.#begin();
    const [values, known] = [this.#checked(entry, inputs), new Map()];
    entry.inputs.forEach(({name, shape}, n) => shape.forEach((dim, axis) => {
      const wanted = typeof dim === "string" ? this.#setSize(dim, values[n].dims[axis], known) : null;
      if (wanted !== null) throw new RangeError(`input ${quoted(name)} has ${values[n].dims[axis]} for ${quoted(dim)}, which must be ${wanted}`);
    }));
    const places = entry.outputs.map(tensor => this.#reserve(bytesOf(tensor)));
    const status = invoke(values.map(({data}) => this.#put(data)), places);
    if (status) this.#check(status, `, with the inputs ${entry.inputs.map(({name}, n) => `${quoted(name)} ${quoted(values[n].dims)}`).join(", ")}`);
    return Object.fromEntries(entry.outputs.map(({name, type, shape}, n) => {
      const dims = shape.map((size, axis) => size ?? this.#function(`${entry.stem}output_size`)(n, axis));
      return [name, {data: this.#view(ARRAYS[type], places[n], product(dims)).slice(), dims}];
    }));
  }

  reset() {
    this.#begin();
    this.#call("reset");
  }

  seed(seed) {
    this.#begin();
    this.#call("seed", BigInt(seed));
  }

  selfTest() {
    this.#begin();
    this.#call("self_test");
  }

  #state(name) {
    this.#begin();
    const states = this.#about.states;
    const number = states.findIndex(state => state.name === name);
    if (number < 0) throw new RangeError(`there is no state ${quoted(name)}; the model has ${quoted(states.map(own => own.name))}`);
    const {type, bounds} = states[number];
    return {type, dims: [...bounds], data: this.#view(ARRAYS[type], this.#function("state")(number), product(bounds))};
  }

  state(name) {
    const {data, dims} = this.#state(name);
    return {data: data.slice(), dims};
  }

  setState(name, values) {
    const {type, data} = this.#state(name);
    const given = typed(`state ${quoted(name)}`, values?.data ?? values, type);
    if (given.length !== data.length) throw new RangeError(`state ${quoted(name)} has ${data.length} values, not ${given.length}`);
    data.set(given);
  }

  dim(name) {
    this.#begin();
    if (!this.#about.dims.some(dim => dim.name === name)) throw new RangeError(`there is no dimension ${quoted(name)}`);
    return this.#function("get_dim")(this.#text(name)[0]);
  }

  setDim(name, size) {
    this.dim(name);
    if (size !== size >>> 0 || this.#function("set_dim")(this.#text(name)[0], size)) {
      throw new RangeError(`dimension ${quoted(name)} cannot be ${size}`);
    }
  }

  flush(inputs = {}) {
    const [flush, [entry], stream] = [this.#function("flush"), this.#about.entries, this.#about.stream];
    const lasts = entry.inputs.map((tensor, n) => {
      const axis = stream.inputs[n]?.axis;
      if (axis === undefined) return null;
      const value = Object.hasOwn(inputs, tensor.name) ? inputs[tensor.name] : new ARRAYS[tensor.type]();
      return {axis, ...shaped({...tensor, shape: tensor.bounds.with(axis, "steps")}, value)};
    });
    let steps = lasts[stream.leader].dims[lasts[stream.leader].axis];
    const padded = lasts.flatMap((last, n) => {
      if (!last) return [];
      const [{name, bounds}, own] = [entry.inputs[n], last.dims[last.axis]];
      if (own > bounds[last.axis] || Math.abs(own - (steps * stream.inputs[n].rate) / stream.grain) >= 1) {
        throw new RangeError(`input ${quoted(name)} has ${own} steps: more than a block, or not as many as the others`);
      }
      return [[name, joined([{...last, steps: own}], last.axis, bounds[last.axis])]];
    });
    const [blocks, tails] = [{...inputs, ...Object.fromEntries(padded)}, entry.outputs.map(() => [])];
    for (let isLast = false; !isLast; steps = 0) {
      let flushed;
      const outputs = this.#run(entry, blocks, (given, places) => flush(steps, ...given, ...places, (flushed = this.#reserve(4 * tails.length + 4))));
      const counts = this.#view(Uint32Array, flushed, tails.length + 1);
      tails.forEach((tail, n) => tail.push({...outputs[entry.outputs[n].name], steps: counts[n]}));
      isLast = counts[tails.length] !== 0;
    }
    const whole = (tail, track) => (track ? joined(tail, track.axis) : {data: tail.at(-1).data, dims: tail.at(-1).dims});
    return Object.fromEntries(tails.map((tail, n) => [entry.outputs[n].name, whole(tail, stream.outputs[n])]));
  }

  category(feature, text) {
    this.#begin();
    const {features} = this.#about.entries[0];
    if (!features.includes(feature)) throw new RangeError(`${quoted(feature)} is no feature of categories; the model has ${quoted(features)}`);
    return this.#exports.net_category(features.indexOf(feature), ...this.#text(text));
  }

  tokenize(text) {
    this.#begin();
    const [given, count] = [this.#text(text), this.#put(new Uint32Array(1))];
    // With no room, it only counts.
    this.#function("tokenize")(...given, 0, 0, count);
    const [length] = this.#view(Uint32Array, count, 1);
    const ids = this.#reserve(4 * length);
    this.#call("tokenize", ...given, ids, length, count);
    return this.#view(Int32Array, ids, length).slice();
  }

  #takeText(_user, place, length) {
    return this.#onText(this.#string(place, length));
  }

  #textOf(name, given, onText) {
    let [whole, thrown] = ["", null];
    this.#onText = piece => {
      whole += piece;
      try {
        return onText?.(piece) === true;
      } catch (error) {
        // The model must end its call in order.
        thrown = {error};
        return true;
      }
    };
    try {
      this.#call(name, ...given, this.#exports.text_callback(), 0);
    } finally {
      this.#onText = null;
    }
    if (thrown) throw thrown.error;
    return whole;
  }

  detokenize(ids) {
    this.#begin();
    return this.#textOf("detokenize", [this.#put(typed("the list of ids", ids, "i32")), ids.length]);
  }

  #scores(name, length, texts, rest = () => []) {
    this.#begin();
    const [given, scores] = [texts.flatMap(text => this.#text(text)), this.#reserve(4 * length)];
    this.#call(name, ...given, scores, ...rest());
    return this.#view(Float32Array, scores, length).slice();
  }

  embed(text) {
    return this.#scores("embed", this.#about.text?.embedding_len ?? 0, [text]);
  }

  classify(...texts) {
    return this.#scores(texts.length === 2 ? "classify_pair" : "classify", this.labels.length, texts.length === 2 ? texts : [texts[0]]);
  }

  tag(text) {
    const dims = [this.tokenize(text).length, this.labels.length];
    return {data: this.#scores("tag", product(dims), [text], () => [dims[0], this.#reserve(4)]), dims};
  }

  #reply(name, text, {onText, ...sampling}) {
    this.#begin();
    const [fields, how] = [Object.keys(SAMPLING), new DataView(new ArrayBuffer(24))];
    for (const [field, value = 0] of Object.entries(sampling)) {
      if (!fields.includes(field)) throw new RangeError(`there is no setting ${quoted(field)}; choose from ${quoted(fields)}`);
      if (!(value >= 0 && value < 2 ** 32)) throw new RangeError(`${field} cannot be ${value}`);
      how[SAMPLING[field] ? "setFloat32" : "setUint32"](4 * fields.indexOf(field), value, true);
    }
    return this.#textOf(name, [...this.#text(text), this.#put(how)], onText);
  }

  generate(text, settings = {}) {
    return this.#reply("generate", text, settings);
  }

  chat(message, settings = {}) {
    return this.#reply("chat", message, settings);
  }

  transcribe(samples, {language, onText} = {}) {
    this.#begin();
    const sound = this.#put(typed("the sound", samples, "f32"));
    return this.#textOf("transcribe", [sound, samples.length, language === undefined ? 0 : this.#text(language)[0]], onText);
  }
}

// The first `steps` of each tensor, one after another along an axis, and then zeros up to `length`.
function joined(parts, axis, length = parts.reduce((all, {steps}) => all + steps, 0)) {
  const dims = parts[0].dims.with(axis, length);
  const [data, rows, inner] = [new parts[0].data.constructor(product(dims)), product(dims.slice(0, axis)), product(dims.slice(axis + 1))];
  let first = 0;
  for (const {data: own, dims: ownDims, steps} of parts) {
    for (let row = 0; row < rows; row++) {
      const start = row * ownDims[axis] * inner;
      data.set(own.subarray(start, start + steps * inner), (row * length + first) * inner);
    }
    first += steps;
  }
  return {data, dims};
}
