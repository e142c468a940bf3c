"""Looking words up, and searching by cosine."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenure import _words
from tenure._array import Array
from tenure._errors import InvalidKey, InvalidType, InvalidValue
from tenure._util.fp_warnings import without_fp_warnings
from tenure.vectors._cache import Cache
from tenure.vectors._reader import key_of, word_of

Term = str | NDArray[Any] | Array

_ROWS_AT_ONCE = 8192


class Vectors:
    """From `load`. `v[word]` is a vector, and iterating gives the words, row by row."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    @property
    def matrix(self) -> NDArray[np.float32]:
        """All the vectors, read-only. It is the cache's file, mapped, and can outlive this."""
        return self._cache.matrix.view()

    def index(self, word: str) -> int:
        """Return the word's row in `matrix`, or raise KeyError."""
        if (row := self._find(word)) is None:
            raise InvalidKey(word)
        return row

    def most_similar(
        self, positive: Term | Iterable[Term], negative: Term | Iterable[Term] = (), topn: int = 10
    ) -> list[tuple[str, float]]:
        """Return the `topn` words nearest to the sum of `positive` less `negative`, with their
        cosines. Each is a word, a vector, or a list of those.

        Words count at unit length, and are left out of the answer. It reads the whole matrix.
        """
        if not hasattr(topn, "__index__") or operator.index(topn) < 0:
            raise InvalidValue(f"topn must be a whole number, at least 0, not {topn!r}")
        added, taken, topn = _listed(positive), _listed(negative), operator.index(topn)
        if not (added or taken):
            raise InvalidValue("most_similar needs at least one word or vector")
        given = {self.index(term) for term in (*added, *taken) if isinstance(term, str)}
        query = without_fp_warnings(self._query, added, taken)
        rows, scores = without_fp_warnings(self._nearest, query, topn + len(given))
        found = [pair for pair in zip(rows, scores, strict=True) if pair[0] not in given]
        return [(self._word(row), score) for row, score in found[:topn]]

    def __getitem__(self, word: str) -> NDArray[np.float32]:
        vector: NDArray[np.float32] = self._cache.matrix[self.index(word)]
        return vector

    def __contains__(self, word: object) -> bool:
        return self._find(word) is not None

    def __len__(self) -> int:
        return len(self._cache.matrix)

    def __iter__(self) -> Iterator[str]:
        return map(self._word, range(len(self)))

    def __repr__(self) -> str:
        words, dimensions = self._cache.matrix.shape
        return f"<Vectors of {words:,} words and {dimensions:,} dimensions in {self._cache.path}>"

    def _find(self, word: object) -> int | None:
        if not isinstance(word, str):
            return None
        cache = self._cache
        return _words.find(cache.slots, cache.entries, cache.words, cache.header.seed, key_of(word))

    def _word(self, row: int) -> str:
        start, length, _ = self._cache.entries[row].item()
        return word_of(bytes(self._cache.words[start : start + length]))

    def _vector(self, term: Term) -> NDArray[np.float64]:
        if isinstance(term, str):
            return _unit(self[term].astype(np.float64))
        vector, shape = np.asarray(term), self._cache.matrix.shape[1:]
        if vector.shape != shape or vector.dtype.kind not in "iuf":
            raise InvalidType(
                f"most_similar takes words, and vectors of shape {shape}: not {term!r}"
            )
        return vector.astype(np.float64)

    def _query(self, added: list[Term], taken: list[Term]) -> NDArray[np.float32]:
        total = sum(map(self._vector, added)) - sum(map(self._vector, taken))
        return _unit(total).astype(np.float32)

    def _nearest(self, query: NDArray[Any], count: int) -> tuple[list[int], list[float]]:
        """The best first, and of equals the earliest. A zero vector scores 0, and a NaN nothing."""
        matrix, norms = self._cache.matrix, self._cache.entries["norm"]
        rows, scores, worst = np.empty(0, np.intp), np.empty(0, np.float32), -np.inf
        step = max(_ROWS_AT_ONCE, count)
        for start in range(0, len(matrix) if count else 0, step):
            part = slice(start, start + step)
            # Not matmul, for which NumPy's OpenBLAS takes a buffer that a memory cap may refuse.
            cosines = np.vecdot(matrix[part], query)
            np.divide(cosines, norms[part], out=cosines, where=norms[part] != 0)
            better = np.flatnonzero(cosines > worst)
            rows, scores = np.append(rows, better + start), np.append(scores, cosines[better])
            best = np.argsort(-scores, kind="stable")[:count]
            rows, scores = rows[best], scores[best]
            worst = scores[-1] if len(scores) == count else worst
        return rows.tolist(), scores.tolist()


def _listed(terms: Any) -> list[Any]:
    is_vector = (
        isinstance(terms, np.ndarray | Array) and terms.ndim < 2 and terms.dtype.kind in "iuf"
    )
    return [terms] if is_vector or isinstance(terms, str) or not np.iterable(terms) else list(terms)


def _unit(vector: Any) -> NDArray[np.float64]:
    return np.asarray(vector / (np.sqrt(np.vecdot(vector, vector)) or 1))
