"""Seeded texts, and small tokenizers that between them have every component that modelc compiles."""

import base64
import itertools
import json
import random
import struct
import unicodedata
from typing import Any

from tokenizers import Tokenizer, models, pre_tokenizers, trainers

Json = dict[str, Any]

PROSE = """the of and to in is that it was for on are as with they be at one have this from by hot word but what some we
can out other were all there when up use your how said an each she which do their time if will way about many then them
The Quick HTTPServer camelCase snake_case don't I'LL we've he's they'Re it'ſ tokenization unbelievable 3.14159 1,000,000
2024-01-31 x86_64 a@b.org path/to/file.rs f(x)=y; ... !!! ?! -- ## ##ing <0x41> ▁ ▁the Ġ naïve café Straße İstanbul
Ǆungla ﬁnal ＡＢＣ ①② ½ m² ™ ΟΔΟΣ οδός привет мир שָׁלוֹם مَرْحَبًا हिन्दी क़्ष क्षत्रिय বাংলা தமிழ் ภาษาไทย น้ำ 你好 世界
こんにちは ｶﾞｷﾞ 한국어 각 Tiếng Việt 😀 👍🏽 👨‍👩‍👧 🇫🇷🇩🇪 ❤️ 1️⃣ ©‍🔥"""
WORDS = PROSE.split()
BLANKS = [
    " ",
    " ",
    " ",
    "\n",
    "\t",
    "\r\n",
    "\r",
    "\xa0",
    "\u3000",
    "\u2003",
    "\u2028",
    "\x85",
    "\u200b",
    "\ufeff",
    "\0",
]
MARKS = (0x300, 0x370)
BLOCKS = [
    *[(0, 0x80), (0x20, 0x7F), (0x80, 0x250), (0x250, 0x530), (0x530, 0x900), (0x900, 0xE00), (0xE00, 0x1100)],
    *[(0x1100, 0x1200), (0x1E00, 0x2000), (0x2000, 0x2800), (0x3000, 0x3400), (0x4E00, 0xA000), (0xAC00, 0xD7FF)],
    *[(0xF900, 0x10000), (0x1D000, 0x1D800), (0x1F100, 0x1FB00), (0, 0xD800), (0x10000, 0x20000), (0xE000, 0x110000)],
]

CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LLAMA_3 = CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
QWEN = LLAMA_3.replace("{1,3}", "")
LEAD, UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
GPT_4O = (
    f"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def fragment(seeded: random.Random, added: list[str]) -> str:
    def letters(block: tuple[int, int], most: int) -> str:
        return "".join(chr(seeded.randrange(*block)) for _ in range(seeded.randint(1, most)))

    match seeded.randrange(12):
        case 0:
            return "".join(seeded.choice(BLANKS) * seeded.choice([1, 1, 2, 3, 17]) for _ in range(seeded.randint(1, 3)))
        case 1 | 2:
            return letters(seeded.choice(BLOCKS), 8)
        case 3:
            return letters(seeded.choice(BLOCKS), 1) + letters(MARKS, 4)
        case 4:
            return unicodedata.normalize("NFD", seeded.choice(WORDS) + letters(seeded.choice(BLOCKS), 3))
        case 5 if added:
            return seeded.choice(added)[: seeded.choice([3, 99, 99])]
        case 6:
            return seeded.choice(seeded.choice(WORDS)) * seeded.choice([2, 3, 5, 7, 11, 101])
        case _:
            return seeded.choice(WORDS)


def seeded_texts(count: int, added: list[str], most_fragments: int) -> list[str]:
    seeded = random.Random(count)
    return [
        "".join(seeded.choice(["", " "]) + fragment(seeded, added) for _ in range(seeded.randint(0, most_fragments)))
        for _ in range(count)
    ]


def part(kind: str, **options: Any) -> Json:
    return {"type": kind, **options}


def split(pattern: str, behavior: str, invert: bool = False) -> Json:
    return part("Split", pattern={"Regex": pattern}, behavior=behavior, invert=invert)


def replace(text: str, content: str) -> Json:
    return part("Replace", pattern={"String": text}, content=content)


def metaspace(scheme: str, splits: bool) -> Json:
    return part("Metaspace", replacement="▁", prepend_scheme=scheme, split=splits)


def byte_level(adds_space: bool = False, splits: bool = False) -> Json:
    return part("ByteLevel", add_prefix_space=adds_space, trim_offsets=True, use_regex=splits)


def precompiled(mapping: dict[str, str]) -> Json:
    """A double array in which each prefix has the lowest base that is free."""
    keys = {key.encode(): value.encode() + b"\0" for key, value in mapping.items()}
    prefixes = sorted({key[:end] for key in keys for end in range(len(key) + 1)})
    units, strings, places, bases = [1 << 31] * 512, b"", {b"": 0}, set()
    for prefix in prefixes:
        labels = [other[-1] for other in prefixes if other and other[:-1] == prefix] + [0] * (prefix in keys)
        taken = set(places.values())
        base = next(n for n in itertools.count(1) if n not in bases and not taken & {n ^ label for label in labels})
        bases.add(base)
        places |= {prefix + bytes([label]): base ^ label for label in labels}
        units[places[prefix]] = (base ^ places[prefix]) << 10 | (prefix in keys) << 8 | (prefix[-1] if prefix else 0)
        if prefix in keys:
            units[base] |= len(strings)
            strings += keys[prefix]
    packed = struct.pack("<513I", 4 * 512, *units) + strings
    return part("Precompiled", precompiled_charsmap=base64.b64encode(packed).decode())


def trained(model: models.Model, trainer: trainers.Trainer, splitter: pre_tokenizers.PreTokenizer) -> Json:
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = splitter
    tokenizer.train_from_iterator([" ".join(WORDS[:90]) + "    <s> <s> <s>"] * 4 + [" ".join(WORDS[90:105])], trainer)
    return dict(json.loads(tokenizer.to_str())["model"])


def added_tokens() -> list[Json]:
    flags = ["special", "normalized", "lstrip", "rstrip", "single_word"]
    tokens = {"<unk>": "special", "<s>": "special", "<mask>": "special lstrip", "<end>": "special rstrip"}
    tokens |= {"<s>x": "", "hot": "single_word", "Café": "normalized", "wo rd": "normalized lstrip rstrip single_word"}
    return [{"id": 0, "content": text} | {flag: flag in own for flag in flags} for text, own in tokens.items()]


def small_models() -> Json:
    common: Json = {"special_tokens": ["<unk>", "<s>"], "show_progress": False}
    spaces, fallback = pre_tokenizers.Metaspace(), [f"<0x{byte:02X}>" for byte in range(0xF0)]
    # One byte is missing, as some are from published vocabularies.
    alphabet = [letter for letter in pre_tokenizers.ByteLevel.alphabet() if letter != "Ą"]
    in_bytes = trainers.BpeTrainer(vocab_size=350, initial_alphabet=alphabet, **common)
    suffixed = trainers.BpeTrainer(vocab_size=200, end_of_word_suffix="</w>", **common)
    bpe = trained(models.BPE(unk_token="<unk>"), trainers.BpeTrainer(vocab_size=220, **common), spaces)
    unigram = trained(models.Unigram(), trainers.UnigramTrainer(vocab_size=170, unk_token="<unk>", **common), spaces)
    word_piece = trainers.WordPieceTrainer(vocab_size=260, **common)
    more_ids = {token: id for id, token in enumerate(fallback, len(bpe["vocab"]))}
    return {
        "bytes": trained(models.BPE(), in_bytes, pre_tokenizers.ByteLevel()),
        "bpe": bpe,
        "fallback": bpe | {"vocab": bpe["vocab"] | more_ids, "byte_fallback": True, "fuse_unk": True},
        "suffix": trained(models.BPE(unk_token="<unk>"), suffixed, pre_tokenizers.Whitespace()),
        "unigram": unigram,
        "unigram-fallback": unigram
        | {"vocab": unigram["vocab"] + [[t, -20.0] for t in fallback], "byte_fallback": True},
        "word-piece": trained(models.WordPiece(unk_token="<unk>"), word_piece, pre_tokenizers.Whitespace()),
    }


def pipeline(model: Json, normalizers: list[Json], splitters: list[Json], decoders: list[Json], **more: Any) -> Json:
    return {
        "added_tokens": added_tokens(),
        "normalizer": part("Sequence", normalizers=normalizers),
        "pre_tokenizer": part("Sequence", pretokenizers=splitters) if splitters else None,
        "model": model,
        "decoder": part("Sequence", decoders=decoders) if decoders else None,
    } | more


def byte_level_tokenizers(model: Json) -> dict[str, Json]:
    def with_pattern(pattern: str, normalizers: list[Json], **options: Any) -> Json:
        return pipeline(model | options, normalizers, [split(pattern, "Isolated"), byte_level()], [byte_level()])

    return {
        "llama-3": with_pattern(LLAMA_3, [], ignore_merges=True, merges=model["merges"][::2]),
        "qwen": with_pattern(QWEN, [part("NFC")]),
        "gpt-4o": with_pattern(GPT_4O, []),
    }


def small_tokenizers() -> dict[str, Json]:
    model = small_models()
    bytes_, bpe, fallback, unigram = model["bytes"], model["bpe"], model["fallback"], model["unigram"]
    ends, as_bytes = {"cls": ["<s>", 1], "sep": ["<unk>", 0]}, [byte_level()]
    single = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    template = part("TemplateProcessing", single=single, pair=[*single, {"Sequence": {"id": "B", "type_id": 1}}])
    template["special_tokens"] = {"<s>": {"id": "<s>", "ids": [1, 1], "tokens": ["<s>", "<s>"]}}
    joined = [replace("▁", " "), part("ByteFallback"), part("Fuse"), part("Strip", content=" ", start=1, stop=0)]
    bert = part("BertNormalizer", clean_text=True, handle_chinese_chars=True, strip_accents=None, lowercase=True)
    mapped = precompiled(
        {"\t": " ", "\r": " ", "\n": " ", "ﬁ": "fi", "e\u0301": "é", "\u200b": "", "²": "2", "Ａ": "A"}
    )
    one_space, strip = part("Replace", pattern={"Regex": " {2,}"}, content=" "), part("Strip", strip_right=True)
    always, first, never = metaspace("always", True), metaspace("first", False), metaspace("never", True)
    digits = [part("Digits", individual_digits=True), byte_level(True, True)]
    spaces = part("Split", pattern={"String": " "}, behavior="MergedWithPrevious", invert=False)
    tokenizers = byte_level_tokenizers(bytes_) | {
        "roberta": pipeline(bytes_, [], digits, as_bytes),
        "bert": pipeline(model["word-piece"], [bert], [part("BertPreTokenizer")], []),
        "llama-2": pipeline(fallback, [part("Prepend", prepend="▁"), replace(" ", "▁")], [], joined),
        "mistral": pipeline(fallback, [], [first], joined),
        "gemma": pipeline(fallback, [replace(" ", "▁")], [spaces], joined[:3]),
        "t5": pipeline(unigram, [mapped, strip | {"strip_left": False}, one_space], [always], [always]),
        "albert": pipeline(unigram, [part("NFKD"), part("StripAccents"), part("Lowercase")], [never], [never]),
        "unigram-fallback": pipeline(
            model["unigram-fallback"], [part("NFKC"), strip | {"strip_left": True}], [first], joined
        ),
        "suffix": pipeline(
            model["suffix"], [part("NFD")], [part("Whitespace"), part("Digits", individual_digits=False)], []
        ),
        "punctuation": pipeline(bpe, [], [part("CharDelimiterSplit", delimiter="e"), part("Punctuation"), always], []),
    }
    tokenizers["bert"] |= {"decoder": part("WordPiece", prefix="##", cleanup=True)}
    tokenizers["bert"] |= {"post_processor": part("BertProcessing", **ends)}
    tokenizers["roberta"] |= {
        "post_processor": part("RobertaProcessing", trim_offsets=True, add_prefix_space=True, **ends)
    }
    tokenizers["llama-3"] |= {"post_processor": part("Sequence", processors=[byte_level(), template])}
    for behavior in ["Removed", "Isolated", "Contiguous", "MergedWithPrevious", "MergedWithNext"]:
        splitters = [split(r"\s+$|[ae]|\p{Han}+?|\d{2}(?=\d)", behavior), always, split(r"[^ot]{1,2}", behavior, True)]
        tokenizers[behavior] = pipeline(bpe, [], [*splitters, never if behavior == "Removed" else always], [])
    return tokenizers
