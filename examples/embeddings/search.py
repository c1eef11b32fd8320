"""Orders sentences by how near their meaning is to a query's: search.py QUERY SENTENCE..."""

import ctypes
import sys
from pathlib import Path

EMBEDDING_LEN = 384

net = ctypes.CDLL(str(Path(__file__).resolve().with_name("net.so")))
net.net_arena_bytes.restype, net.net_error_string.restype = ctypes.c_size_t, ctypes.c_char_p
arena = ctypes.create_string_buffer(net.net_arena_bytes())


def check(status: int) -> None:
    if status:
        sys.exit(net.net_error_string(status).decode())


def embed(text: str) -> list[float]:
    encoded, embedding = text.encode(), (ctypes.c_float * EMBEDDING_LEN)()
    check(net.net_embed(arena, encoded, ctypes.c_size_t(len(encoded)), embedding))
    return list(embedding)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    check(net.net_init(arena, ctypes.c_size_t(len(arena))))
    query, *vectors = map(embed, sys.argv[1:])
    cosines = [sum(a * b for a, b in zip(query, vector, strict=True)) for vector in vectors]
    for cosine, sentence in sorted(zip(cosines, sys.argv[2:], strict=True), reverse=True):
        print(f"{cosine:.3f} {sentence}")
