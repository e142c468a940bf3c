"""Damaged word-vector files give vectors or a clear error. The parser's buffers here have exact
sizes, so that the ASan cells see any stray access. TENURE_FUZZ_ROUNDS makes it longer."""

import gzip
import os
import random

import numpy as np
import pytest

import tenure as tn
from support.words import as_binary, as_text, vectors_for
from tenure import _words
from tenure.vectors._reader import ENTRY

ROUNDS = int(os.environ.get("TENURE_FUZZ_ROUNDS", "3000"))
WORDS = ["a", "é b", "", "12", "a", "x" * 40]
MATRIX = vectors_for(WORDS, 3)
SEEDS = [as_binary(WORDS, MATRIX), as_text(WORDS, MATRIX), as_text(WORDS, MATRIX, header=False)]
PIECES = [*b" |\n|\r\n|\t|-|+|.|e|E-|0|nan|inf|\0|\xff|\xc3|1e99999999999".split(b"|"), b"9" * 399]
LONG = [b"w" * length for length in (_words.LONGEST_WORD - 1, _words.LONGEST_WORD)]


def mutated(rng):
    data = bytearray(rng.choice(SEEDS))
    for _ in range(rng.randint(0, 5)):
        start = rng.randint(0, len(data))
        other = [rng.choice(PIECES), rng.randbytes(1), b"", data[start // 2 : start]]
        piece = rng.choice(LONG if rng.random() < 0.01 else other)
        data[start : start + rng.choice([0, 0, 1, 1, 7, 999])] = piece
    return bytes(data)


def exact(data):
    return np.frombuffer(data, np.uint8).copy()


def test_parser_stays_inside_its_buffers(seed):
    rng, problems = random.Random(seed), set()
    for _ in range(ROUNDS):
        data = exact(mutated(rng).split(b"\n", rng.randint(0, 1))[-1])
        dimensions = rng.choice([1, 3, 3])
        values, entries = np.empty((rng.randint(1, 8), dimensions), "f"), np.empty(6, ENTRY)
        words = np.empty(_words.LONGEST_WORD + rng.choice([1, 5, 500]), np.uint8)
        flags = rng.random() < 0.5, rng.random() < 0.5
        found = _words.parse(data.data, *flags, dimensions, values, entries, words)
        consumed, _, rows, word_bytes, problem, _ = found
        assert consumed <= len(data)
        assert word_bytes == entries["length"][:rows].sum() + rows <= len(words)
        problems.add(problem)
    assert problems >= {0, 1, 2, 4}


def test_damaged_index_never_leads_outside_its_buffers(seed):
    rng = np.random.default_rng(seed)
    for _ in range(ROUNDS // 10):
        slots, entries = rng.integers(0, 7, rng.integers(5), np.uint32), np.zeros(4, ENTRY)
        entries["start"] = rng.choice(np.uint64([0, 2, 3, 4, 2**64 - 1]), 4)
        entries["length"] = rng.choice([0, 1, 3, 2**32 - 1], 4)
        assert _words.find(slots, entries, exact(b"aba"), 1, b"a") in (None, 0, 1, 2, 3)
        assert _words.index(slots, entries, exact(b"aba"), 1, np.ones((4, 2)))[0] <= len(slots)


@pytest.mark.filterwarnings("ignore:.* has duplicate words")
def test_any_file_loads_or_is_rejected(seed, tmp_path):
    rng, loaded = random.Random(seed), 0
    for _ in range(ROUNDS // 10):
        (tmp_path / "source").write_bytes(rng.choice([bytes, bytes, gzip.compress])(mutated(rng)))
        errors = rng.choice(["strict", "replace"])
        try:
            vectors = tn.vectors.load(tmp_path / "source", cache=tmp_path, errors=errors)
        except tn.TenureError:
            continue
        assert [vectors.index(word) for word in vectors] == list(range(len(vectors)))
        loaded += 1
    assert 0 < loaded < ROUNDS // 10
