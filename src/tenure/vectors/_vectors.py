"""Word lookup, and search by cosine similarity."""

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
from tenure.vectors._reader import decode_word, encode_word

Term = str | NDArray[Any] | Array

_CHUNK_ROWS = 8192


class Vectors:
    r"""A read-only set of word vectors, as `load` returns it.

    `v[word]` returns the word's vector, or raises KeyError. `word in v`, `len(v)` and `iter(v)`
    work on the words, which are in the file's order. NumPy and pandas therefore see `v` as a
    sequence of words: give them `matrix` for the numbers.

    A pickle names the cache file and does not hold the vectors, so processes that unpickle it share
    one mapping. To store the vectors themselves, pickle a `copy`.

    Examples
    --------
    >>> with open("words.txt", "w") as file:
    ...     print("king 1 1", "queen 1 -1", sep="\n", file=file)
    >>> v = tn.vectors.load("words.txt", cache=".")
    >>> list(v), "king" in v, v.matrix.shape
    (['king', 'queen'], True, (2, 2))
    """

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    @property
    def matrix(self) -> NDArray[np.float32]:
        """All the vectors, as a read-only float32 array with one row for each word.

        The array maps the cache file, and stays valid after this object is gone.
        """
        return self._cache.matrix.view()

    def copy(self) -> "Vectors":
        r"""Return a copy in memory, which needs no file. Its pickle holds all the vectors.

        Returns
        -------
        Vectors

        Examples
        --------
        >>> with open("words.txt", "w") as file:
        ...     print("king 1 1", "queen 1 -1", sep="\n", file=file)
        >>> tn.vectors.load("words.txt", cache=".").copy()
        <Vectors of 2 words and 2 dimensions in memory>
        """
        return Vectors(self._cache.copy())

    def index(self, word: str) -> int:
        r"""Return the row of `matrix` that holds a word's vector.

        Parameters
        ----------
        word : str
            The word. Case matters.

        Returns
        -------
        int

        Raises
        ------
        KeyError
            If the word is not in the vocabulary.

        Examples
        --------
        >>> with open("words.txt", "w") as file:
        ...     print("king 1 1", "queen 1 -1", sep="\n", file=file)
        >>> tn.vectors.load("words.txt", cache=".").index("queen")
        1
        """
        if (row := self._find(word)) is None:
            raise InvalidKey(word)
        return row

    def most_similar(
        self, positive: Term | Iterable[Term], negative: Term | Iterable[Term] = (), topn: int = 10
    ) -> list[tuple[str, float]]:
        r"""Return the words that are closest to a query, by cosine similarity.

        The query is the sum of `positive` minus the sum of `negative`. Each word in it is scaled to
        unit length, and is left out of the result. Every call reads the whole matrix.

        Parameters
        ----------
        positive : str, array, or iterable of them
            Words or vectors to add.
        negative : str, array, or iterable of them, optional
            Words or vectors to subtract.
        topn : int, default 10
            The most words to return.

        Returns
        -------
        list of (str, float)
            Words with their cosine similarity, most similar first.

        Raises
        ------
        KeyError
            If a word is not in the vocabulary.
        TypeError
            If a term is neither a word nor a vector of the right length.
        ValueError
            If there are no terms, or `topn` is not a whole number of at least 0.

        Examples
        --------
        >>> with open("words.txt", "w") as file:
        ...     print("king 1 1", "queen 1 -1", "man 0 1", "woman 0 -1", sep="\n", file=file)
        >>> v = tn.vectors.load("words.txt", cache=".")
        >>> [word for word, cosine in v.most_similar(["king", "woman"], negative="man")]
        ['queen']
        """
        if not hasattr(topn, "__index__") or operator.index(topn) < 0:
            raise InvalidValue(f"topn must be a whole number, at least 0, not {topn!r}")
        added, subtracted, topn = _as_list(positive), _as_list(negative), operator.index(topn)
        if not (added or subtracted):
            raise InvalidValue("most_similar needs at least one word or vector")
        given = {self.index(term) for term in (*added, *subtracted) if isinstance(term, str)}
        query = without_fp_warnings(self._query, added, subtracted)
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
        return _words.find(
            cache.slots, cache.entries, cache.words, cache.header.seed, encode_word(word)
        )

    def _word(self, row: int) -> str:
        start, length, _ = self._cache.entries[row].item()
        return decode_word(bytes(self._cache.words[start : start + length]))

    def _vector(self, term: Term) -> NDArray[np.float64]:
        if isinstance(term, str):
            return _unit(self[term].astype(np.float64))
        vector, shape = np.asarray(term), self._cache.matrix.shape[1:]
        if vector.shape != shape or vector.dtype.kind not in "iuf":
            raise InvalidType(
                f"most_similar takes words, and vectors of shape {shape}: not {term!r}"
            )
        return vector.astype(np.float64)

    def _query(self, added: list[Term], subtracted: list[Term]) -> NDArray[np.float32]:
        total = sum(map(self._vector, added)) - sum(map(self._vector, subtracted))
        return _unit(total).astype(np.float32)

    def _nearest(self, query: NDArray[Any], count: int) -> tuple[list[int], list[float]]:
        """Return the best rows and their scores, best first. Ties go to the earlier row.

        A zero vector scores 0, and a vector with a NaN is skipped.
        """
        matrix, norms = self._cache.matrix, self._cache.entries["norm"]
        rows, scores, worst = np.empty(0, np.intp), np.empty(0, np.float32), -np.inf
        step = max(_CHUNK_ROWS, count)
        for start in range(0, len(matrix) if count else 0, step):
            part = slice(start, start + step)
            # Not matmul: NumPy's OpenBLAS allocates a buffer, which can fail under a memory limit.
            cosines = np.vecdot(matrix[part], query)
            np.divide(cosines, norms[part], out=cosines, where=norms[part] != 0)
            better = np.flatnonzero(cosines > worst)
            rows, scores = np.append(rows, better + start), np.append(scores, cosines[better])
            best = np.argsort(-scores, kind="stable")[:count]
            rows, scores = rows[best], scores[best]
            worst = scores[-1] if len(scores) == count else worst
        return rows.tolist(), scores.tolist()


def _as_list(terms: Any) -> list[Any]:
    is_vector = (
        isinstance(terms, np.ndarray | Array) and terms.ndim < 2 and terms.dtype.kind in "iuf"
    )
    return [terms] if is_vector or isinstance(terms, str) or not np.iterable(terms) else list(terms)


def _unit(vector: Any) -> NDArray[np.float64]:
    return np.asarray(vector / (np.sqrt(np.vecdot(vector, vector)) or 1))
