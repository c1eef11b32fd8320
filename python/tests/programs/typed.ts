import { load as loadChat } from "chat";
import { load } from "smoothing";

const model = await load();
const outputs: Float32Array = model.run({ x: new Float32Array(4) }).y.data;
export const delay: number = model.streamDelay.y + outputs.length;
export const reply: string = (await loadChat()).chat("hello", { maxTokens: 3 });

// @ts-expect-error: it takes no doubles.
model.run({ x: new Float64Array(4) });
// @ts-expect-error: it has no such input.
model.run({ z: [1] });
// @ts-expect-error: it has no text calls.
model.chat("hello");
