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
    """Parse whole rows until `data` ends or the outputs are full. `words` must have more than
    LONGEST_WORD bytes. Returns the bytes and the lines consumed, the rows, the bytes of words, the
    tn_problem that the next row has, and the field that has it."""

def index(
    slots: _Array, entries: _Array, words: _Array, seed: int, matrix: _Array, /
) -> tuple[int, int, int]:
    """Fill `slots`, and remove each row whose word appeared earlier. Returns the number of rows
    left, and the start and the length of the first word that was repeated."""

def find(slots: _Array, entries: _Array, words: _Array, seed: int, word: bytes, /) -> int | None:
    """The word's row."""
