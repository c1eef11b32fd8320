// Times net.wasm from the working directory: reads a number of calls from each line, and answers in seconds.
// Zero asks for one call and its outputs. Arguments: the number of input files, then each output's bytes.
import { readFileSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

const [inputCount, ...outputBytes] = process.argv.slice(2).map(Number);
const net = (await WebAssembly.instantiate(readFileSync("net.wasm"))).instance.exports;
let top = net.__heap_base.value;

function allocate(bytes) {
  const address = Math.ceil(top / 64) * 64;
  top = address + bytes;
  net.memory.grow(Math.max(0, Math.ceil((top - net.memory.buffer.byteLength) / 65536)));
  return address;
}

function store(bytes) {
  const address = allocate(bytes.byteLength);
  new Uint8Array(net.memory.buffer).set(new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength), address);
  return address;
}

const arena = allocate(net.net_arena_bytes());
const outputs = outputBytes.map(allocate);
const inputList = store(Uint32Array.from({ length: inputCount }, (_, n) => store(readFileSync(`input${n}`))));
const outputList = store(Uint32Array.from(outputs));
if (net.net_init(arena, net.net_arena_bytes())) throw new Error("net_init failed");

for await (const line of createInterface({ input: process.stdin })) {
  const calls = Number(line);
  const start = performance.now();
  for (let n = 0; n < Math.max(calls, 1); n++) net.net_invoke(arena, inputList, outputList);
  const seconds = (performance.now() - start) / 1000;
  if (calls === 0) {
    outputs.forEach((at, n) => writeFileSync(`output${n}`, new Uint8Array(net.memory.buffer, at, outputBytes[n])));
  }
  console.log(seconds);
}
