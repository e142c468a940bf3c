"""Orders of tasks that need few loads, for room of so many tiles. Pure arithmetic on indices.

Both hold a block of the output while the inputs stream past it. Every tile gets its terms in the
same order, whatever the room, and so has the same bits.
"""

import math
from collections.abc import Iterator

Triple = tuple[int, int, int]


def _cut(start: int, stop: int, most: int) -> list[range]:
    """As few parts as will do, of nearly one length."""
    count = -(-(stop - start) // most)
    edges = [start + (stop - start) * part // count for part in range(1, count + 1)]
    return list(map(range, [start, *edges], edges))


def product(rows: int, columns: int, terms: int, room: int) -> Iterator[Triple]:
    """Each (i, j, k) of c[i, j] += a[i, k] b[k, j]."""

    def widest(height: int) -> int:
        """Beside the block there is one strip of an input, and one tile of the other."""
        return min(max((room - 1) // (height + 1), (room - 1 - height) // height), columns)

    def loads(height: int) -> int:
        return -(-rows // height) * columns + -(-columns // widest(height)) * rows

    height = min(filter(widest, range(1, min(rows, room - 2) + 1)), key=loads)
    for down in _cut(0, rows, height):
        for across in _cut(0, columns, widest(height)):
            if len(across) <= len(down):
                block = [(i, j) for i in down for j in across]
            else:
                block = [(i, j) for j in across for i in down]
            yield from ((i, j, k) for k in range(terms) for i, j in block)


def product_bound(rows: int, columns: int, terms: int, room: int) -> int:
    """Hong and Kung's bound, as Smith and van de Geijn sharpened it, to leading order. It is less
    where holding an input would beat holding the output, since that starts with nothing to load."""
    held = min(rows * columns, rows * terms, terms * columns)
    return int(2 * rows * columns * terms / math.sqrt(room)) + held - rows * columns


def cholesky(side: int, room: int) -> Iterator[Triple]:
    """Each (i, j, k), with k <= j <= i. If k < j, l[i, j] -= l[i, k] H(l[j, k]). Otherwise l[i, j]
    is finished: factored if it is on the diagonal, or else solved with l[j, j]."""
    for panel in _panels(side, room):
        for block in _blocks(side, room, panel):
            for k in range(panel.stop):
                for i in range(max(block.start, k), block.stop):
                    last = min(panel.stop, i + 1)
                    yield from ((i, j, k) for j in range(max(panel.start, k), last))


def cholesky_bound(side: int, room: int) -> int:
    """Of Beaumont and others (2022), to leading order."""
    return int(side**3 / (3 * math.sqrt(2 * room)))


def _blocks(side: int, room: int, panel: range) -> list[range]:
    """The rows of each block of a panel. The first has the diagonal, and so fewer tiles a row."""
    width = len(panel)
    free = room - width - 1
    first = min(panel.stop + (free - width * (width + 1) // 2) // width, side)
    return [range(panel.start, first), *_cut(first, side, free // width)]


def _panels(side: int, room: int) -> list[range]:
    """The groups of columns that need the fewest loads, by dynamic programming from the right."""
    widths = [w for w in range(1, side + 1) if w * (w + 1) // 2 + w + 1 <= room]
    best: dict[int, tuple[int, list[range]]] = {side: (0, [])}

    def starting_with(panel: range) -> tuple[int, list[range]]:
        own_rows = (side - panel.start) * panel.start
        panels_rows = len(panel) * panel.start + len(panel) * (len(panel) + 1) // 2
        loads, later = best[panel.stop]
        rereads = len(_blocks(side, room, panel)) - 1
        return loads + own_rows + rereads * panels_rows, [panel, *later]

    for start in reversed(range(side)):
        choices = (starting_with(range(start, start + w)) for w in widths if start + w <= side)
        best[start] = min(choices, key=lambda choice: choice[0])
    return best[0][1]
