#!/usr/bin/env python3
"""Times whisper-tiny in 8 bits against whisper.cpp and faster-whisper, and writes that table of docs/text.md.

It needs espeak-ng. All decode greedily, without timestamps or fallback, from the samples to the text.
"""

from __future__ import annotations

import json
import statistics
import struct
import subprocess
import time
import wave
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import contestants
import ctranslate2
import faster_whisper
import gguf
import numpy as np
import pages
import transformers
from pywhispercpp.model import Model
from report import table

MODEL = "openai/whisper-tiny"
WORK = contestants.ROOT / "target/bench/speech"
ROUNDS, RATE = 3, 16000
TEXT = """The train left the station early in the morning, and most of the people were still asleep. Outside, the fields
were covered with snow. A young woman opened her book, and began to read about the history of the city. After an hour,
the sun came up over the mountains. The children woke up and asked for something to eat. Their father gave them bread and
cheese, and told them that they would soon be home."""
# From transformers' names to OpenAI's, in this order.
NAMES = """model.: layers:blocks encoder_attn_layer_norm:cross_attn_ln self_attn_layer_norm:attn_ln final_layer_norm:mlp_ln
encoder_attn:cross_attn self_attn:attn q_proj:query k_proj:key v_proj:value out_proj:out fc1:mlp.0 fc2:mlp.2
encoder.layer_norm:encoder.ln_post decoder.layer_norm:decoder.ln embed_positions.weight:positional_embedding
embed_tokens:token_embedding"""

# Gives its seconds and its text.
Transcriber = Callable[[], tuple[float, str]]


def speech(path: Path) -> np.ndarray:
    subprocess.run(["espeak-ng", "-s", "160", "-w", path, TEXT.replace("\n", " ")], check=True)
    own = faster_whisper.decode_audio(str(path), RATE)[: 30 * RATE]
    samples = np.pad(own, (0, 30 * RATE - len(own)))
    with wave.open(str(path), "wb") as out:
        out.setparams((1, 2, RATE, 0, "NONE", ""))
        out.writeframes((samples * 32768).astype(np.int16).tobytes())
    return samples


def write_ggml(path: Path) -> None:
    """whisper.cpp's own format, with its matrices in Q8_0."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(MODEL)
    processor, config = transformers.AutoProcessor.from_pretrained(MODEL), model.config
    sizes = [config.vocab_size, config.max_source_positions, config.d_model, config.encoder_attention_heads]
    sizes += [config.encoder_layers, config.max_target_positions, config.d_model, config.decoder_attention_heads]
    filters = processor.feature_extractor.mel_filters.T.astype(np.float32)
    tokens = [processor.decode([token]).encode() for token in range(config.eos_token_id)]
    with path.open("wb") as out:
        out.write(struct.pack("14i", 0x67676D6C, *sizes, config.decoder_layers, len(filters), 2007, *filters.shape))
        out.write(filters.tobytes() + struct.pack("i", len(tokens)))
        out.writelines(struct.pack("i", len(token)) + token for token in tokens)
        for own, tensor in model.model.state_dict().items():
            name, values = own, tensor.float().numpy()
            for pair in NAMES.split():
                name = name.replace(*pair.split(":"))
            kind = {1: "F32", 2: "F32" if "positional" in name else "Q8_0", 3: "F16"}[values.ndim]
            shape = (1, len(values)) if "conv" in name and "bias" in name else values.shape[::-1]
            code = gguf.GGMLQuantizationType[kind]
            out.write(struct.pack(f"{3 + len(shape)}i", len(shape), len(name), code, *shape) + name.encode())
            out.write(gguf.quants.quantize(values, code).tobytes())


def timed(transcribe: Callable[[], str]) -> Transcriber:
    def once() -> tuple[float, str]:
        start, text = time.perf_counter(), transcribe()
        return time.perf_counter() - start, text

    return lambda: sorted(once() for _ in range(3))[1]


def transcribers(sound: Path, samples: np.ndarray, threads: int) -> dict[str, Transcriber]:
    options = [f"hf:{MODEL}", "--input", sound, "--precision=int8", f"--threads={threads}", "--json"]
    text = json.loads(contestants.run(contestants.MODELC, "run", *options))["text"]
    bench = [contestants.MODELC, "bench", *options, "--seconds=0"]
    faster = faster_whisper.WhisperModel(str(WORK / "ct2"), device="cpu", compute_type="int8", cpu_threads=threads)
    greedy = {"language": "en", "beam_size": 1, "temperature": 0, "without_timestamps": True}

    def cpp(has_flash: bool) -> Transcriber:
        settings = {"n_threads": threads, "language": "en", "no_timestamps": True, "temperature_inc": 0.0}
        model = Model(
            str(WORK / "q8_0.bin"),
            context_params={"flash_attn": has_flash},
            redirect_whispercpp_logs_to=None,
            **settings,
        )
        return timed(lambda: " ".join(part.text for part in model.transcribe(samples)))

    return {
        "modelc": lambda: (json.loads(contestants.run(*bench))["median_seconds"], text),
        "whisper.cpp": cpp(has_flash=False),
        "with flash attention": cpp(has_flash=True),
        "faster-whisper": timed(lambda: "".join(part.text for part in faster.transcribe(samples, **greedy)[0])),
    }


def race(all_of_them: dict[str, Transcriber]) -> list[float]:
    rounds = [[transcribe() for transcribe in all_of_them.values()] for _ in range(ROUNDS)]
    for name, (_, text) in zip(all_of_them, rounds[0], strict=True):
        if abs(len(text.split()) / len(TEXT.split()) - 1) > 0.1:
            raise RuntimeError(f"{name} hears {text!r}")
    return [statistics.median(seconds for seconds, _ in own) for own in zip(*rounds, strict=True)]


def speed() -> str:
    WORK.mkdir(parents=True, exist_ok=True)
    if not (WORK / "ct2").exists():
        write_ggml(WORK / "q8_0.bin")
        converter = ctranslate2.converters.TransformersConverter(MODEL, copy_files=["tokenizer.json"])
        converter.convert(str(WORK / "ct2"), quantization="int8")
    samples, rows = speech(WORK / "talk.wav"), []
    for threads in [1, 2]:
        own = transcribers(WORK / "talk.wav", samples, threads)
        times = race(own)
        rows.append([str(threads), *(f"{1e3 * one:.0f} ms" for one in times), f"**{min(times[1:]) / times[0]:.2f}x**"])
    peers = ", ".join(f"{name} {version(name)}" for name in ["pywhispercpp", "faster-whisper", "ctranslate2"])
    return f"{table(['threads', *own, 'lead'], rows)}\n\nOn {pages.cpu()}, against {peers}."


if __name__ == "__main__":
    pages.measure(contestants.ROOT / "docs/text.md", {"speech": speed})
