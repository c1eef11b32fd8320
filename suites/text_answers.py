"""Compares `modelc run` on published checkpoints with transformers in f32: replies, transcripts, embeddings and labels.

pip install torch transformers sentence-transformers    # and espeak-ng
python3 suites/text_answers.py [NAME...]                # all, or those whose names hold a NAME. MODELC names the command
"""

import difflib
import json
import os
import subprocess
import sys
import tempfile
import wave
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from sentence_transformers import SentenceTransformer

MESSAGES = ["Why is the sky blue?", "Say that in French, with an emoji 🙂", "  And 12 * 12?"]
TEXTS = ["Angela Merkel visited Paris.", "Ça coûte 3,50 € \u2014 très cher! 東京", "A dull, overlong film."]
SPEECH = {
    "en": ["The weather is very nice today.", "Thank you very much for your help.", "We go to the city tomorrow."],
    "de": ["Guten Morgen, wie geht es dir heute?"],
}
NEW_TOKENS, RATE = 24, 16000

# Each is what was compared, and whether it agrees.
Verdicts = Iterator[tuple[str, bool]]


def run(model: str, *options: str, lines: list[str] | None = None) -> list[Any]:
    command = [os.environ.get("MODELC", "modelc"), "run", f"hf:{model}", "--json", *options]
    done = subprocess.run(command, input="\n".join(lines or []), stdout=subprocess.PIPE, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


def replies(name: str) -> Verdicts:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    turns = []
    for message, got in zip(MESSAGES, run(name, f"--max-tokens={NEW_TOKENS}", lines=MESSAGES), strict=True):
        turns.append({"role": "user", "content": message})
        given = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=True, return_tensors="pt")
        new = model.generate(**given, max_new_tokens=NEW_TOKENS, do_sample=False)[0, given["input_ids"].shape[1] :]
        turns.append({"role": "assistant", "content": tokenizer.decode(new, skip_special_tokens=True)})
        yield repr(got["text"]), got["text"] == turns[-1]["content"]


def spoken(sentences: list[str], language: str, pause: float, file: Path) -> np.ndarray:
    parts = []
    for sentence in sentences:
        subprocess.run(["espeak-ng", "-v", language, "-s", "140", "-w", file, sentence], check=True)
        with wave.open(str(file)) as sound:
            own = np.frombuffer(sound.readframes(sound.getnframes()), np.int16)
            places = np.arange(0, len(own), sound.getframerate() / RATE)
        parts += [np.interp(places, np.arange(len(own)), own), np.zeros(int(pause * RATE))]
    samples = np.concatenate(parts).astype(np.int16)
    with wave.open(str(file), "wb") as out:
        out.setparams((1, 2, RATE, 0, "NONE", ""))
        out.writeframes(samples.tobytes())
    return samples / 32768


def transcripts(name: str) -> Verdicts:
    processor = transformers.AutoProcessor.from_pretrained(name)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "talk.wav")
        for language, repeats, pause in [("en", 1, 0.3), ("de", 1, 0.3), ("en", 4, 3.0)]:
            samples = spoken(SPEECH[language] * repeats, language, pause, file)
            is_long = len(samples) > 30 * RATE
            whole = {"truncation": False, "padding": "longest", "return_attention_mask": True} if is_long else {}
            given = processor(samples, sampling_rate=RATE, return_tensors="pt", **whole)
            want = processor.decode(model.generate(**given, return_timestamps=is_long)[0], skip_special_tokens=True)
            got = run(name, "--input", str(file))[0]["text"]
            # transformers takes one spectrogram of a long sound, and fills its last window with no silence.
            share = difflib.SequenceMatcher(None, got.split(), want.split()).ratio()
            yield f"{len(samples) / RATE:.0f} s, {share:.0%} alike: {got!r}", share > 0.9 if is_long else got == want


def embeddings(name: str) -> Verdicts:
    for want, got in zip(SentenceTransformer(name).encode(TEXTS), run(name, lines=TEXTS), strict=True):
        own = np.array(got["embedding"])
        cosine = own @ want / np.linalg.norm(own) / np.linalg.norm(want.astype(np.float64))
        yield f"cosine {cosine:.9f}", cosine > 0.99999 and np.abs(own - want).max() < 1e-4


def labels(name: str) -> Verdicts:
    pipeline = transformers.pipeline("text-classification", name, top_k=None)
    for want, got in zip(pipeline(TEXTS), run(name, lines=TEXTS), strict=True):
        pairs = zip(want, got["labels"], strict=True)
        yield (
            str(got["labels"][0]),
            all(a["label"] == b["label"] and abs(a["score"] - b["score"]) < 1e-4 for a, b in pairs),
        )


CHECKS: dict[str, Callable[[str], Verdicts]] = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": replies,
    "openai/whisper-tiny": transcripts,
    "sentence-transformers/all-MiniLM-L6-v2": embeddings,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": embeddings,
    "distilbert/distilbert-base-uncased-finetuned-sst-2-english": labels,
}


def main() -> None:
    failures = 0
    for name, check in CHECKS.items():
        if any(part in name for part in sys.argv[1:] or [""]):
            for about, agrees in check(name):
                print("ok   " if agrees else "WRONG", name, about, flush=True)
                failures += not agrees
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
