"""Task orders that need few loads when `capacity` tiles fit in memory.

Both orders keep a panel (a rectangular group of tiles) of the output in memory while the inputs
stream past it. Each tile accumulates its terms in the same order for any capacity, so the result is
the same bit for bit.
"""

import math
from collections.abc import Iterator

Triple = tuple[int, int, int]


def _split(start: int, stop: int, max_length: int) -> list[range]:
    """Split a range into as few parts as possible, of nearly equal length."""
    count = -(-(stop - start) // max_length)
    edges = [start + (stop - start) * part // count for part in range(1, count + 1)]
    return list(map(range, [start, *edges], edges))


def product(rows: int, columns: int, terms: int, capacity: int) -> Iterator[Triple]:
    """Yield each (i, j, k) for which c[i, j] += a[i, k] b[k, j]."""

    def widest(height: int) -> int:
        """Memory holds the panel, one strip of one input, and one tile of the other."""
        return min(max((capacity - 1) // (height + 1), (capacity - 1 - height) // height), columns)

    def loads(height: int) -> int:
        return -(-rows // height) * columns + -(-columns // widest(height)) * rows

    height = min(filter(widest, range(1, min(rows, capacity - 2) + 1)), key=loads)
    for down in _split(0, rows, height):
        for across in _split(0, columns, widest(height)):
            by_rows = [(i, j) for i in down for j in across]
            by_columns = [(i, j) for j in across for i in down]
            panel = by_rows if len(across) <= len(down) else by_columns
            yield from ((i, j, k) for k in range(terms - 1) for i, j in panel)
            # Finishing row by row lets a file's first rows go to disk while the others are
            # computed. It needs no more memory, since each finished tile makes room for one of b.
            yield from ((i, j, terms - 1) for i, j in by_rows)


def product_bound(rows: int, columns: int, terms: int, capacity: int) -> int:
    """Return a lower bound on the loads of a product, to leading order.

    This is Hong and Kung's bound, as sharpened by Smith and van de Geijn. It is lowered when
    keeping an input in memory would beat keeping the output, because the output needs no initial
    load.
    """
    held = min(rows * columns, rows * terms, terms * columns)
    return int(2 * rows * columns * terms / math.sqrt(capacity)) + held - rows * columns


def cholesky(side: int, capacity: int) -> Iterator[Triple]:
    """Yield each (i, j, k) with k <= j <= i.

    If k < j, the task is l[i, j] -= l[i, k] H(l[j, k]). Otherwise the task completes l[i, j]: it
    factors a tile on the diagonal, and solves any other tile with l[j, j].
    """
    for columns in _column_groups(side, capacity):
        for panel in _panel_rows(side, capacity, columns):
            for k in range(columns.stop):
                for i in range(max(panel.start, k), panel.stop):
                    last = min(columns.stop, i + 1)
                    yield from ((i, j, k) for j in range(max(columns.start, k), last))


def cholesky_bound(side: int, capacity: int) -> int:
    """Return the lower bound on loads of Beaumont and others (2022), to leading order."""
    return int(side**3 / (3 * math.sqrt(2 * capacity)))


def _panel_rows(side: int, capacity: int, columns: range) -> list[range]:
    """Return the rows of each panel in a group of columns.

    The first panel contains the diagonal, so it has fewer tiles in each row and can be taller.
    """
    width = len(columns)
    free = capacity - width - 1
    first = min(columns.stop + (free - width * (width + 1) // 2) // width, side)
    return [range(columns.start, first), *_split(first, side, free // width)]


def _column_groups(side: int, capacity: int) -> list[range]:
    """Group the columns so as to need the fewest loads, by dynamic programming from the right."""
    widths = [w for w in range(1, side + 1) if w * (w + 1) // 2 + w + 1 <= capacity]
    best: dict[int, tuple[int, list[range]]] = {side: (0, [])}

    def starting_with(columns: range) -> tuple[int, list[range]]:
        own_rows = (side - columns.start) * columns.start
        reread_tiles = len(columns) * columns.start + len(columns) * (len(columns) + 1) // 2
        loads, later = best[columns.stop]
        rereads = len(_panel_rows(side, capacity, columns)) - 1
        return loads + own_rows + rereads * reread_tiles, [columns, *later]

    for start in reversed(range(side)):
        choices = (starting_with(range(start, start + w)) for w in widths if start + w <= side)
        best[start] = min(choices, key=lambda choice: choice[0])
    return best[0][1]
