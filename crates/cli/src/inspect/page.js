
// The page: its sections, the details of what is chosen, and the search. The address's fragment holds the state.

const facts = JSON.parse(document.getElementById("facts").textContent);
const { layers, steps = [], tensors = [], data = [], alive_bytes: alive = [] } = facts;
const lists = { layer: layers, step: steps, tensor: tensors, constant: data };
const peak = alive.reduce((peak, used, moment) => (used > alive[peak] ? moment : peak), 0);
const isTimed = typeof facts.seconds === "number";
const byId = (id) => document.getElementById(id);

const exactly = (count) => count?.toLocaleString("en");
const shape = (sizes) => (sizes ? `[${sizes.map((size) => size ?? "?").join(", ")}]` : "");
const typed = (tensor) => (tensor.type ?? "") + shape(tensor.shape);
const numbersWhere = (list, holds) => list.flatMap((item, number) => (holds(item) ? [number] : []));
const aliveAt = (moment) => numbersWhere(tensors, (tensor) => tensor.first <= moment && moment <= tensor.last);
const largest = (list, numbers, size) => [...numbers].sort((a, b) => size(list[b]) - size(list[a]));
const bySize = (list, numbers) => largest(list, numbers, (item) => item.bytes);

function show(id, ...children) {
  byId(id).hidden = false;
  byId(id).append(...children);
}

function drawFigures() {
  const figures = [
    ["layers", exactly(layers.length)],
    ["obstacles", facts.obstacles.length && exactly(facts.obstacles.length)],
    [`steps for ${facts.target}`, facts.compiles && exactly(steps.length)],
    ["multiply-adds", facts.macs && amount(facts.macs)],
    ["arena", facts.arena_bytes && bytes(facts.arena_bytes)],
    ["scratch", facts.scratch_bytes && bytes(facts.scratch_bytes)],
    ["constants", facts.data_bytes && bytes(facts.data_bytes)],
    ["swap file", facts.swap_bytes && bytes(facts.swap_bytes)],
    ["measured", isTimed && time(facts.seconds)],
  ];
  const tile = ([label, value]) => html("div", { class: "figure" }, html("b", {}, value), html("span", { class: "faint" }, label));
  show("figures", ...figures.filter(([, value]) => value).map(tile));
}

function drawObstacles() {
  const groups = Map.groupBy(facts.obstacles, ({ what, help }) => JSON.stringify([what, help]));
  for (const [{ place, what, help }, ...more] of groups.values()) {
    const where = place && `${place}${more.length ? ` and ${more.length} more` : ""}: `;
    show("obstacles", html("p", {}, html("b", {}, where), what, html("span", { class: "faint" }, help ? `\n${help}` : "")));
  }
}

function drawSections() {
  const byMacs = layers.some((layer) => layer.macs);
  show("layers", graph("layer", layers, (layer) => ({
    title: layer.operator,
    subtitle: layer.name,
    value: byMacs ? layer.macs : layer.weight_bytes,
    amount: byMacs ? amount(layer.macs) : bytes(layer.weight_bytes),
    dot: layer.steps?.length === 0 ? "idle" : "",
  })));
  byId("layers").firstChild.append(html("span", { class: "faint" }, byMacs ? " with their MACs" : " with their weights"));
  if (!facts.compiles) return;
  show("steps", graph("step", steps, (step) => ({
    title: step.kernel,
    subtitle: step.layers.map((layer) => layers[layer].operator).join(" + "),
    value: isTimed ? step.seconds : step.macs,
    amount: isTimed ? time(step.seconds) : amount(step.macs),
    dot: step.stream === null ? "" : "streamed",
  })));
  byId("steps").firstChild.append(html("span", { class: "faint" }, isTimed ? " with their times" : " with their MACs"));
  const width = Math.max(document.querySelector("main").clientWidth - 58, 480);
  if (tensors.length) {
    show("arena", arenaChart(tensors, alive, peak, width), legend(tensors.map((tensor) => tensor.kind), "The line is the sum of what is alive. Blocks overlap where a result overwrites finished rows."));
  }
  show("constants", constantsChart(data, facts.data_bytes, width), legend(data.map((entry) => entry.kind)));
}

// Each view is a title, pairs of a label and a value, and lists of links as [heading, kind, numbers].
const views = {
  model: () => ({
    title: facts.name || facts.file,
    pairs: [
      ...["input", "output", "state"].flatMap((kind) => (facts[`${kind}s`] ?? []).map((port) => [kind, `${port.name}: ${typed(port)}`])),
      ...facts.notes.map((note) => ["note", note]),
    ],
    links: [
      ["Alive at the peak", "tensor", bySize(tensors, aliveAt(peak))],
      ["The slowest steps", "step", isTimed ? largest(steps, steps.keys(), (step) => step.seconds).slice(0, 6) : []],
      ["The largest constants", "constant", bySize(data, data.keys()).slice(0, 6)],
    ],
  }),
  layer: (layer, number) => ({
    title: layer.name,
    pairs: [
      ["operator", layer.operator],
      ["result", typed(layer)],
      ["result bytes", exactly(layer.result_bytes)],
      ["weight bytes", exactly(layer.weight_bytes)],
      ["MACs", exactly(layer.macs)],
      ["reads", layer.inputs.join(", ")],
      ["writes", layer.outputs.join(", ")],
      ["code", layer.steps?.length === 0 && "none: it is a view, a constant, or folded into a neighbour"],
    ],
    links: [
      ["Runs in", "step", layer.steps ?? []],
      ["After", "layer", layer.after],
      ["Before", "layer", numbersWhere(layers, (other) => other.after.includes(number))],
    ],
  }),
  step: (step) => ({
    title: step.kernel,
    pairs: [
      ["computes", step.about],
      ["time", isTimed && time(step.seconds)],
      ["MACs", exactly(step.macs)],
      ["GFLOPS", isTimed && step.macs && step.seconds && (2e-9 * step.macs / step.seconds).toFixed(1)],
      ["weight bytes", exactly(step.weight_bytes)],
      ["threads", step.threads > 1 && step.threads],
      ["bytes alive", exactly(alive[step.moment])],
    ],
    links: [
      ["Layers", "layer", step.layers],
      ["Row by row with", "step", numbersWhere(steps, (other) => other !== step && step.stream !== null && other.stream === step.stream)],
      ["Alive meanwhile", "tensor", bySize(tensors, aliveAt(step.moment))],
    ],
  }),
  tensor: (tensor) => ({
    title: tensor.name || tensor.kind,
    pairs: [["kind", tensor.kind], ["bytes", exactly(tensor.bytes)], ["place", `${tensor.buffer} + ${exactly(tensor.offset)}`]],
    links: [["First written by", "step", tensor.step === null ? [] : [tensor.step]]],
  }),
  constant: (entry) => ({
    title: entry.name || entry.kind,
    pairs: [["kind", entry.kind], ["bytes", exactly(entry.bytes)], ["offset", exactly(entry.offset)]],
    links: [],
  }),
};

function link(kind, number) {
  const item = lists[kind][number];
  const note = "bytes" in item ? bytes(item.bytes) : item.operator ?? (isTimed ? time(item.seconds) : "");
  return html("a", { href: `#${kind}=${number}` }, html("span", {}, item.name || item.kernel || item.kind), html("span", { class: "faint" }, note));
}

function mark(name, items) {
  document.querySelectorAll(`.${name}`).forEach((node) => node.classList.remove(name));
  items.forEach((item) => drawn.get(item)?.classList.add(name));
}

function reveal(item) {
  const row = drawn.get(item);
  const pane = row?.closest(".scroller");
  if (pane && (row.offsetTop < pane.scrollTop || row.offsetTop + ROW_HEIGHT > pane.scrollTop + pane.clientHeight)) {
    pane.scrollTop = row.offsetTop - 3 * ROW_HEIGHT;
  }
}

function choose(kind, number) {
  const { title, pairs, links } = views[kind](lists[kind]?.[number], number);
  const terms = pairs.filter(([, value]) => value && value !== "0").flatMap(([label, value]) => [html("dt", {}, label), html("dd", {}, value)]);
  const groups = links.filter(([, , numbers]) => numbers.length);
  byId("details").replaceChildren(
    kind === "model" ? "" : html("a", { href: "#" }, "← the whole model"),
    html("h2", {}, title),
    html("dl", {}, terms),
    ...groups.map(([heading, kind, numbers]) => html("div", {}, html("h3", {}, heading), numbers.map((number) => link(kind, number)))),
  );
  const others = groups.filter(([, other]) => kind !== "model" && other !== kind);
  const related = others.map(([, other, numbers]) => numbers.map((number) => `${other}=${number}`));
  mark("chosen", [`${kind}=${number}`]);
  mark("related", related.flat());
  [`${kind}=${number}`, ...related.map(([first]) => first)].forEach(reveal);
}

let matches = [];

function search(text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  const has = (item) => {
    const names = [item.name, item.operator, item.kernel, item.outputs, item.layers?.map((layer) => layers[layer].name)];
    const all = names.join(" ").toLowerCase();
    return words.length > 0 && words.every((word) => all.includes(word));
  };
  const found = Object.entries(lists).map(([kind, list]) => numbersWhere(list, has).map((number) => `${kind}=${number}`));
  matches = found.flat();
  mark("match", matches);
  found.forEach(([first]) => reveal(first));
  document.body.classList.toggle("searching", words.length > 0);
  byId("matches").textContent = words.length ? `${matches.length} found. Enter goes to the next.` : "";
}

function follow() {
  const [[kind, value] = []] = new URLSearchParams(location.hash.slice(1));
  if (kind === "search") search((byId("search").value = value));
  choose(...(Object.hasOwn(lists, kind) && lists[kind][Number(value)] ? [kind, Number(value)] : ["model"]));
}

document.title = `${facts.file} - modelc inspect`;
document.querySelector("h1").textContent = facts.file;
drawFigures();
drawObstacles();
drawSections();
const drawn = new Map([...document.querySelectorAll("[data-item]")].map((node) => [node.dataset.item, node]));
document.querySelector("main").addEventListener("click", ({ target }) => {
  const item = target.closest("[data-item]")?.dataset.item;
  if (item) location.hash = item;
});
byId("search").addEventListener("input", ({ target }) => search(target.value));
byId("search").addEventListener("keydown", ({ key }) => {
  if (key === "Enter" && matches.length) location.hash = matches[(matches.indexOf(location.hash.slice(1)) + 1) % matches.length];
});
addEventListener("hashchange", follow);
follow();
