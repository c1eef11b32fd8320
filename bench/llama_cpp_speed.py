"""Times llama.cpp on the weights that `smollm2-step` was exported from."""

from __future__ import annotations

import json
import os
from pathlib import Path

import gguf
from contestants import run
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMS = {"f32": gguf.GGMLQuantizationType.F32, "4 bits": gguf.GGMLQuantizationType.Q4_0}


def write_gguf(path: Path, form: gguf.GGMLQuantizationType) -> None:
    """Fit for timing only: it has no vocabulary, and the rotary pairs keep the exporter's order."""
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_text())
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(hf_hub_download(MODEL, "model.safetensors")).items():
        own = form if tensor.ndim == 2 else gguf.GGMLQuantizationType.F32
        values = gguf.quants.quantize(tensor.float().numpy(), own)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values, raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tokens_per_second(folder: Path, prompt: int, generated: int) -> dict[str, dict[str, float]]:
    """For each form of the weights, a title and the speed on one thread. Empty without $LLAMA_BENCH."""
    if not (program := os.environ.get("LLAMA_BENCH")):
        return {}
    speeds = {}
    for weights, form in FORMS.items():
        path = folder / f"{form.name}.gguf"
        write_gguf(path, form)
        options = ["-t", 1, "-p", 0, "-d", prompt, "-n", generated, "-r", 3, "-o", "json"]
        result = json.loads(run(program, "-m", path, *options))[0]
        speeds[weights] = {f"llama.cpp {result['build_commit']}, {form.name}": max(result["samples_ts"])}
    return speeds
