// Prints the output of results.c or results.rs, compiled to WebAssembly.
const module_ = new WebAssembly.Module(require("fs").readFileSync("results.wasm"));
const { results, memory } = new WebAssembly.Instance(module_).exports;
const start = results();
process.stdout.write(new Uint8Array(memory.buffer, start, 1 << 18));
