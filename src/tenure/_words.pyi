from typing import Any, Final, TypeAlias

from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

LONGEST_WORD: Final[int]

def parse(
    data: memoryview,
    binary: bool,
    is_last: bool,
    dimensions: int,
    values: _Array,
    entries: _Array,
    words: _Array,
    /,
) -> tuple[int, int, int, int, int, int]:
    """Take whole rows from `data` until it or the room for them ends. `words` needs more than
    LONGEST_WORD. Returns the bytes and the lines consumed, the rows, the bytes of words, a
    tn_problem with the next row, and its field."""

def index(
    slots: _Array, entries: _Array, words: _Array, seed: int, matrix: _Array, /
) -> tuple[int, int, int]:
    """Fill `slots`, and close up the rows over those whose word came before. Returns the rows that
    are left, and the start and the length of the first word that was repeated."""

def find(slots: _Array, entries: _Array, words: _Array, seed: int, word: bytes, /) -> int | None:
    """The word's row."""
