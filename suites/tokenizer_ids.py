"""Compares the generated C's tokenizer with the tokenizers library: ids, decoded text, speed, and time on long runs.

pip install tokenizers
python3 suites/tokenizer_ids.py [NAME...]    # the published and the small tokenizers, or those whose names hold a NAME
python3 suites/tokenizer_ids.py --record     # writes the answers that `cargo test -p modelc-text` expects
"""

import argparse
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizer_cases import Json, added_tokens, byte_level_tokenizers, seeded_texts, small_tokenizers
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parent.parent
PUBLISHED = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai/whisper-tiny",
    "FacebookAI/roberta-base",
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
]
RUNS = ["a", "ab", " ", " \n", "7", "\u0301\u0323", "世", "<"]
# Four times the text may take this many times as long. Quadratic time would take 16.
MOST_GROWTH = 8


def build_exporter() -> str:
    command = ["cargo", "build", "-p", "modelc-text", "--example", "tokenizer_program", "--message-format=json"]
    messages = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return str(next(path for line in messages if (path := json.loads(line).get("executable"))))


class Program:
    def __init__(self, folder: Path) -> None:
        self.folder, self.exporter = folder, build_exporter()
        (folder / "main.c").write_bytes(subprocess.check_output([self.exporter]))
        subprocess.run(
            ["cc", "-O2", *os.environ.get("CFLAGS", "").split(), "main.c", "-o", "main"], cwd=folder, check=True
        )

    def load(self, text: str) -> int:
        """Gives the size of the tables."""
        (self.folder / "tokenizer.json").write_text(text, encoding="utf-8")
        tables = subprocess.check_output([self.exporter, self.folder / "tokenizer.json"])
        return (self.folder / "tables").write_bytes(tables)

    def run(self, texts: list[str], is_plain: bool = False) -> tuple[list[tuple[list[int], bytes]], float]:
        requests = [struct.pack("III", len(data), 0, len(data) * is_plain) + data for data in map(str.encode, texts)]
        output = subprocess.check_output([self.folder / "main", self.folder / "tables"], input=b"".join(requests))
        *lines, seconds = output.decode().splitlines()
        pairs = (line.split("|") for line in lines)
        return [([int(id) for id in ids.split()], bytes.fromhex(decoded)) for ids, decoded in pairs], float(seconds)


def reference(text: str) -> Tokenizer:
    tokenizer = Tokenizer.from_str(text)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def reference_ids(tokenizer: Tokenizer, texts: list[str]) -> list[list[int]]:
    """By the library's fastest call, which keeps no offsets."""
    return [encoding.ids for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]


def plain_faults(program: Program, tokenizer: Tokenizer, texts: list[str]) -> list[str]:
    """The library's models can give special tokens in plain text, so it has an answer only where they do not."""
    added = tokenizer.get_added_tokens_decoder()
    special = {id for id, token in added.items() if token.special and "unk" not in token.content.lower()}
    unknown = [token.content for id, token in added.items() if token.special and id not in special]
    tokenizer.encode_special_tokens = True
    answers = zip(texts, program.run(texts, is_plain=True)[0], reference_ids(tokenizer, texts), strict=True)
    tokenizer.encode_special_tokens = False
    return [
        f"plain {text!a}: {ids}, not {wanted}"
        for text, (ids, _), wanted in answers
        if special & set(ids) or (ids != wanted and not special & set(wanted) and not any(u in text for u in unknown))
    ]


def compare(program: Program, name: str, source: str, count: int) -> bool:
    size, tokenizer = program.load(source), reference(source)
    added = [token.content for token in tokenizer.get_added_tokens_decoder().values()]
    texts = seeded_texts(count, added, 40)
    start = time.process_time()
    wanted = reference_ids(tokenizer, texts)
    their_seconds = time.process_time() - start
    answers, seconds = program.run(texts)
    faults = plain_faults(program, tokenizer, texts[: count // 5])
    for text, (ids, decoded), their_ids in zip(texts, answers, wanted, strict=True):
        if ids != their_ids:
            faults.append(f"{text!a}: {ids}, not {their_ids}")
        elif decoded.decode(errors="replace") != tokenizer.decode(ids):
            faults.append(f"{text!a} decodes to {decoded!r}, not {tokenizer.decode(ids)!a}")
    growth = slowest = 0.0
    for unit in RUNS:
        short, long = (unit * (bytes // len(unit.encode())) + "x" for bytes in (1 << 14, 1 << 16))
        (_, short_seconds), (answers, long_seconds) = program.run([short] * 4), program.run([long] * 4)
        growth, slowest = max(growth, long_seconds / short_seconds), max(slowest, long_seconds / 4)
        if [answers[0][0]] != reference_ids(tokenizer, [long]):
            faults.append(f"a run of {unit!a} has other ids")
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    speeds = f"{megabytes / seconds:.1f} | {megabytes / their_seconds:.1f} | {slowest * 1e3:.0f} | {growth:.1f}"
    print(
        f"| {name} | {len(faults)} | {size / 1e6:.1f} | {speeds} |", *sorted(faults, key=len)[:2], sep="\n", flush=True
    )
    return not faults and seconds <= their_seconds and growth <= MOST_GROWTH


def record() -> None:
    texts = seeded_texts(24, [token["content"] for token in added_tokens()], 10)
    texts += [
        "  the <mask> hot, shot<end> \n<s>x<s>  wo rd CAFE\u0301 Café",
        " I'LL don't 12345 <unk>e\u0301 ²\u0301ﬁ\r\n ",
    ]
    lines: list[Json] = [{"texts": texts}]
    for name, own in small_tokenizers().items():
        tokenizer = reference(json.dumps(own))
        ids, single, pair = reference_ids(tokenizer, texts), tokenizer.encode("to"), tokenizer.encode("to", "in")
        answers = {"ids": ids, "decoded": tokenizer.decode_batch(ids)}
        templates = {"single": [single.ids, single.type_ids], "pair": [pair.ids, pair.type_ids]}
        lines.append({"name": name, "tokenizer": own} | answers | templates)
    text = "".join(json.dumps(line, ensure_ascii=False, separators=(",", ":")) + "\n" for line in lines)
    (ROOT / "crates/text/tests/tokenizers/recorded.jsonl").write_text(text, encoding="utf-8")


def published(name: str) -> str:
    return Path(hf_hub_download(name, "tokenizer.json")).read_text(encoding="utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--texts", type=int, default=10_000, help="how many for each tokenizer")
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    if arguments.record:
        record()
        return 0
    sources = {name: published(name) for name in PUBLISHED}
    for name, own in byte_level_tokenizers(json.loads(sources[PUBLISHED[0]])["model"]).items():
        sources[f"SmolLM2's vocabulary, split as {name}"] = json.dumps(own)
    sources |= {f"small {name}": json.dumps(own) for name, own in small_tokenizers().items()}
    names = [name for name in sources if any(sought in name for sought in arguments.names or [""])]
    if not names:
        parser.error(f"the tokenizers are {', '.join(sources)}")
    with tempfile.TemporaryDirectory() as folder:
        program = Program(Path(folder))
        print("| tokenizer | differences | tables, MB | MB/s | the library's | slowest 64 KB run, ms | over 16 KB |")
        failed = [name for name in names if not compare(program, name, sources[name], arguments.texts)]
    print(f"failed: {', '.join(failed)}" if failed else "passed")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
