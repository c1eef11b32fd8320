// Uses each package that the test has installed. `want` has NumPy's and transformers' answers.
import assert from "node:assert/strict";
import {readFileSync} from "node:fs";

const want = JSON.parse(readFileSync("want.json"));
const load = async (name, options) => (await import(name)).load(options);
const near = (got, values) => {
  assert.equal(got.length, values.length);
  values.forEach((value, n) => assert.ok(Math.abs(got[n] - value) < 1e-4, `${got} is not ${values}`));
};

const {name} = want;
const dense = await load("dense");
const x = new Float32Array(want.x);
for (const given of [x, want.x, {data: x, dims: [3, 4]}]) {
  const output = dense.run({[name]: given})["__proto__"];
  assert.deepEqual(output.dims, [3, 3]);
  near(output.data, want.y);
}
const refuses = (inputs, words) => assert.throws(() => dense.run(inputs), error => error.message.includes(words));
refuses({[name]: new Float64Array(4)}, `${JSON.stringify(name)} must be a Float32Array, not Float64Array`);
refuses({[name]: x.subarray(1)}, `${JSON.stringify(name)} must have the shape`);
refuses({[name]: {data: x, dims: [4, 3]}}, "must have the shape");
refuses({[name]: new Float32Array(36)}, "from 1 to 8");
refuses({[name]: [1, 2, "3", 4]}, "cannot hold");
refuses({}, "is missing");
refuses({[name]: x, z: x}, 'no input "z"');
await assert.rejects(load("dense", {weights: "node_modules/chat/weights.bin"}), /weights do not belong/);
await assert.rejects(load("dense", {weights: new Uint8Array(8)}), /weights do not belong/);
const plain = await load("dense", {wasm: "node_modules/dense/simd.wasm"});
near(plain.run({[name]: x})["__proto__"].data, want.y);

const both = await load("both");
both.addRun({x: [1, 2]});
near(both.addRun({x: [1, 2]}).y.data, [-2, -4]);
both.setState("add.sum", [7, 8]);
near(both.addRun({x: [1, 2]}).y.data, [-8, -10]);
both.reset();
near(both.state("add.sum").data, [0, 0]);
near(both.denseLayerRun({x}).y.data, want.y);

const stream = await load("smoothing");
const steps = [0, 4].flatMap(start => [...stream.run({x: x.subarray(start, start + 4)}).y.data]);
near([...steps, ...stream.flush({x: x.subarray(8, 10)}).y.data].slice(stream.streamDelay.y), want.smooth);

const chat = await load("chat");
let pieces = "";
assert.equal(chat.generate(want.chat.raw, {maxTokens: 9, onText: piece => void (pieces += piece)}), want.chat.continued.text);
assert.equal(pieces, want.chat.continued.text);
assert.equal(chat.generate(want.chat.raw, {maxTokens: 9, repetitionPenalty: 3}), want.chat.penalised.text);
assert.throws(() => chat.generate(want.chat.raw, {onText: () => chat.reset()}), /own callback/);
assert.throws(() => chat.chat("a b ".repeat(99)), /too long/);
chat.reset();
chat.seed(1);
want.chat.messages.forEach((message, n) => assert.equal(chat.chat(message, {maxTokens: 9}), want.chat.replies[n].text));
assert.equal(chat.detokenize(want.chat.continued.tokens), want.chat.continued.text);

const tagger = await load("bert-tokens");
assert.deepEqual([...tagger.tokenize(want.tagger.texts[0])], want.tagger.tokens);
near(tagger.tag(want.tagger.texts[0]).data, want.tagger.scores.flat());
assert.equal(tagger.labels.length, want.tagger.scores[0].length);
console.log("all right");
