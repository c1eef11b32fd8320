#!/usr/bin/env python3
"""Times a quantized language model against llama.cpp, with perplexities, and writes that table of docs/quantization.md.

`pip install llama-cpp-python` compiles llama.cpp for this processor. Packaged builds may use no AVX.
"""

from __future__ import annotations

import ctypes
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import llama_cpp
import narrow
import numpy as np
import pages
import sizes
from huggingface_hub import hf_hub_download
from report import table
from safetensors.torch import load_file
from tokenizers import Tokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT, GENERATED, PASSAGES, ROUNDS = 256, 64, 8, 5
CACHE = [f"--dim=seq=1..{PROMPT}", "--dim=past=0..511", "--dim=total=1..512", "--state=past_key_values.*=present.*"]
FORMS = {
    "4 bits": (["--weights=int4", "--precision=int8"], ["Q4_0", "Q4_1"]),
    "8 bits": (["--weights-block=32", "--precision=int8"], ["Q8_0"]),
}

# From new tokens, the number of those before them, and whether all their logits are wanted, to a row of logits for each.
Step = Callable[[list[int], int, bool], np.ndarray]


def write_gguf(path: Path) -> None:
    """In f32."""
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    tokenizer = json.loads(Path(hf_hub_download(MODEL, "tokenizer.json")).read_text())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges(tokenizer["merges"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        values = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbours, not the halves of a head
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantized(form: str) -> Path:
    whole, path = sizes.WORK / "F32.gguf", sizes.WORK / f"{form}.gguf"
    if not whole.exists():
        write_gguf(whole)
    if form != "F32" and not path.exists():
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{form}")
        if llama_cpp.llama_model_quantize(bytes(whole), bytes(path), ctypes.byref(settings)):
            raise RuntimeError(f"llama.cpp cannot quantize to {form}")
    return path


def llama_step(path: Path, threads: int, flash_attention: bool) -> Step:
    model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
    settings = llama_cpp.llama_context_default_params()
    settings.n_ctx, settings.n_threads, settings.n_threads_batch = 2 * PROMPT, threads, threads
    settings.flash_attn_type = int(flash_attention)
    context, batch = llama_cpp.llama_init_from_model(model, settings), llama_cpp.llama_batch_init(PROMPT, 0, 1)
    vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def step(tokens: list[int], past: int, wants_all: bool) -> np.ndarray:
        if past == 0:
            llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), False)
        batch.n_tokens = len(tokens)
        for n, token in enumerate(tokens):
            batch.token[n], batch.pos[n], batch.n_seq_id[n], batch.seq_id[n][0] = token, past + n, 1, 0
            batch.logits[n] = wants_all or n == len(tokens) - 1
        if llama_cpp.llama_decode(context, batch):
            raise RuntimeError("llama.cpp cannot decode")
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(context), (len(tokens) if wants_all else 1, vocabulary))

    return step


def own_step(net: sizes.Net) -> Step:
    """The exported model gives the logits of every token, wanted or not."""
    vocabulary = net.library.net_output_dim(0, 2)

    def step(tokens: list[int], past: int, _: bool) -> np.ndarray:
        if past == 0:
            net.call("reset")
        logits = net(list(sizes.step_inputs(tokens, past).values()), {"seq": len(tokens), "total": past + len(tokens)})
        return logits[: len(tokens) * vocabulary].reshape(len(tokens), vocabulary)

    return step


def passages() -> list[list[int]]:
    """Evenly spaced in Python's own language reference."""
    text = " ".join(" ".join(topics.values()).split())
    ids = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")).encode(text).ids
    return [ids[n * len(ids) // PASSAGES :][:PROMPT] for n in range(PASSAGES)]


def perplexity(step: Step, texts: list[list[int]]) -> float:
    def surprise(tokens: list[int]) -> float:
        logits = step(tokens, 0, True)[:-1]
        logits = logits - logits.max(1, keepdims=True)
        return float((np.log(np.exp(logits).sum(1)) - logits[range(len(logits)), tokens[1:]]).mean())

    return float(np.exp(statistics.mean(map(surprise, texts))))


def speeds(steps: list[Step], prompt: list[int]) -> np.ndarray:
    """For each, the median tokens a second in the prompt and after it. They take turns."""

    def once(step: Step) -> list[float]:
        start, times = time.perf_counter(), []
        step(prompt, 0, False)
        reading = time.perf_counter() - start
        for past in range(PROMPT, PROMPT + GENERATED):
            start = time.perf_counter()
            step(prompt[past - PROMPT :][:1], past, False)
            times.append(time.perf_counter() - start)
        return [PROMPT / reading, 1 / statistics.median(times)]

    return np.median([[once(step) for step in steps] for _ in range(ROUNDS)], axis=0)


def language() -> str:
    texts, model = passages(), narrow.zoo_case("smollm2-step").model
    nets = sizes.nets(model, {name[0]: [*CACHE, *flags] for name, (flags, _) in FORMS.items()})
    rows = [["f32", "llama.cpp", "", f"{perplexity(llama_step(quantized('F32'), 1, False), texts):.2f}", "", ""]]
    for (name, (flags, forms)), net in zip(FORMS.items(), nets.values(), strict=True):
        rivals = [llama_step(quantized(form), 1, flash) for form in forms for flash in (False, True)]
        own, *others = speeds([own_step(net), *rivals], texts[0])
        figures = [f"{ours:.0f}, **{ours / best:.2f}x**" for ours, best in zip(own, np.max(others, 0), strict=True)]
        title, size = f"`{' '.join(flags).replace('=', ' ')}`", narrow.megabytes(net.data_bytes)
        rows.append([name, title, size, f"{perplexity(own_step(net), texts):.2f}", *figures])
        for n, form in enumerate(forms):
            size, best = narrow.megabytes(quantized(form).stat().st_size), np.max(others[2 * n : 2 * n + 2], 0)
            error = f"{perplexity(rivals[2 * n], texts):.2f}"
            rows.append(["", f"llama.cpp, {form}", size, error, *(f"{speed:.0f}" for speed in best)])
    head = ["weights", "by", "MB", "perplexity", "prompt, tokens a second", "reply, tokens a second"]
    return (
        f"{table(head, rows)}\n\nOne thread of {pages.cpu()}, in C, against llama-cpp-python {llama_cpp.__version__}."
    )


def main() -> None:
    sizes.WORK.mkdir(parents=True, exist_ok=True)
    llama_cpp.llama_backend_init()
    pages.measure(narrow.PAGE, {"language": language})


if __name__ == "__main__":
    main()
