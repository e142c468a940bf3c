"""Word-vector files in every form."""

import numpy as np


def vectors_for(words, dimensions=5):
    return np.random.default_rng(len(words)).normal(size=(len(words), dimensions)).astype("f")


def encoded(word):
    return word if isinstance(word, bytes) else word.encode()


def as_binary(words, matrix, end=b"\n", claimed=None):
    rows = (
        encoded(word) + b" " + row.tobytes() + end for word, row in zip(words, matrix, strict=True)
    )
    return b"%d %d\n" % (claimed or len(words), matrix.shape[1]) + b"".join(rows)


def as_text(words, matrix, end=b"\n", claimed=None, header=True, style=b"%.9g"):
    rows = [
        b" ".join([encoded(word), *(style % value for value in row)])
        for word, row in zip(words, matrix, strict=True)
    ]
    first = [b"%d %d" % (claimed or len(words), matrix.shape[1])] * header
    return b"".join(line + end for line in first + rows)
