"""Orders sentences by how near their meaning is to a query's: search.py QUERY SENTENCE..."""

import sys

import modelc

if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    model = modelc.compile("hf:sentence-transformers/all-MiniLM-L6-v2")
    query = model.embed(sys.argv[1])
    for cosine, sentence in sorted(((model.embed(own) @ query, own) for own in sys.argv[2:]), reverse=True):
        print(f"{cosine:.3f} {sentence}")
