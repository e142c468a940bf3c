"""Keeps the peak and the timeline of a whole tree, in bounded memory. It does no I/O."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

from _tenure_run.report import holdings
from _tenure_run.report.holdings import Holdings
from _tenure_run.report.trace import locate, split_site

# Stands in the place of a line, for the supervisor's own memory.
SUPERVISOR = "<supervisor>"

_KINDS = {
    holdings.INTERPRETER: "interpreter",
    holdings.IMPORTS: "imports",
    holdings.CACHE: "cache",
    holdings.PROGRAM: "program",
    holdings.UNKNOWN: "unattributed",
    SUPERVISOR: "supervisor",
}

# Memory stays at its peak when a freed block goes to the cache. So that the block's line keeps the
# blame, the report shows, of the moments this close to the peak, the one with the most in use.
_MARGIN = 0.01

_STEPS, _FIRST_STEP = 512, 0.01
_MAX_LINES = 1000


class Timeline:
    """The highest figures in each step. The steps get longer as the run goes on."""

    def __init__(self) -> None:
        self._step = _FIRST_STEP
        self._totals: list[int] = []
        self._anonymous: list[int] = []
        self._last = 0, 0

    def add(self, seconds: float, total: int, anonymous: int) -> None:
        series = self._totals, self._anonymous
        while seconds >= _STEPS * self._step:
            self._step *= 2
            for each in series:
                each[:] = [max(each[at : at + 2]) for at in range(0, len(each), 2)]
        at = int(seconds / self._step)
        for each, last, value in zip(series, self._last, (total, anonymous), strict=True):
            each.extend([last] * (at - len(each)) + [0] * (at >= len(each)))
            each[at] = max(each[at], value)
        self._last = total, anonymous

    def to_dict(self) -> dict[str, Any]:
        return {"step": self._step, "bytes": self._totals, "anonymous": self._anonymous}


class Peaks:
    def __init__(self) -> None:
        self.timeline = Timeline()
        self.held: Mapping[Hashable, Holdings] = {}
        """What each process held at the peak."""
        self._total = self._spilled = self._supervisor = self._shown = self._in_use = 0
        self._seconds = 0.0
        self._anonymous = 0, 0.0

    def add(
        self, seconds: float, held: Mapping[Hashable, Holdings], supervisor: int, anonymous: int
    ) -> int:
        """`anonymous` is the tree's measured memory. Returns the part of it that nobody holds."""
        known = supervisor + sum(each.total for each in held.values())
        spilled = sum(each.spilled for each in held.values())
        total = max(known, anonymous + spilled)
        self.timeline.add(seconds, total, total - spilled)
        if total - spilled > self._anonymous[0]:
            self._anonymous = total - spilled, seconds
        self._total = max(self._total, total)
        in_use = known - sum(each.cache for each in held.values())
        least = self._total * (1 - _MARGIN)
        if total >= least and (self._shown < least or in_use > self._in_use):
            self.held, self._spilled, self._supervisor = held, spilled, supervisor
            self._shown, self._in_use, self._seconds = total, in_use, seconds
        return total - known

    def to_dict(self) -> dict[str, Any]:
        most_anonymous, when = self._anonymous
        anonymous = min(self._total - self._spilled, most_anonymous)
        return {
            "peak": {
                "bytes": self._total,
                "anonymous": anonymous,
                "spilled": self._total - anonymous,
                "seconds": self._seconds,
            },
            "peak_anonymous": {"bytes": most_anonymous, "seconds": when},
            "holders": self._holders(self._total - anonymous),
        }

    def _holders(self, spilled: int) -> list[dict[str, Any]]:
        holders: defaultdict[str, _Holder] = defaultdict(_Holder)

        def add(site: str, process: Hashable, size: int, **parts: int) -> None:
            holders[split_site(site)[0]].add(site, process, size, parts)

        for process, held in self.held.items():
            for site in held.allocated.keys() | held.touched.keys():
                size = held.touched.get(site, 0)
                untouched = max(held.allocated.get(site, 0) - size, 0)
                parts = {"spilled": size * site.is_spilled, "estimated": held.guessed.get(site, 0)}
                add(site.line, process, size, untouched=untouched, **parts)
            for line, size in held.layers:
                if line != holdings.INHERITED:
                    add(line, process, size, estimated=size * (line not in _KINDS))
            add(holdings.CACHE, process, held.cache)
        add(SUPERVISOR, None, self._supervisor)

        holders.pop(holdings.UNKNOWN, None)
        ranked = sorted(holders.values(), key=lambda each: -each.figures["bytes"])
        ranked = [each for each in ranked if each.figures.total()][:_MAX_LINES]
        rest = self._total - sum(each.figures["bytes"] for each in ranked)
        spilled -= sum(each.figures["spilled"] for each in ranked)
        unattributed = _Holder()
        unattributed.add(holdings.UNKNOWN, None, rest, {"spilled": min(spilled, rest)})
        rows = [each.to_dict() for each in (*ranked, unattributed)]
        return sorted(rows, key=lambda row: (-row["bytes"], row["line"]))


class _Holder:
    """One line of the program, over all processes and all the packages that it called."""

    def __init__(self) -> None:
        self.figures: Counter[str] = Counter()
        self._sites: Counter[str] = Counter()
        self._processes: set[Hashable] = set()

    def add(self, site: str, process: Hashable, size: int, parts: Mapping[str, int]) -> None:
        self.figures.update(parts, bytes=size)
        self._sites[site] += size
        if size and process is not None:
            self._processes.add(process)

    def to_dict(self) -> dict[str, Any]:
        [(site, _)] = self._sites.most_common(1)
        return {
            "kind": _KINDS.get(site, "line"),
            **locate("" if site in _KINDS else site),
            **{name: self.figures[name] for name in ("bytes", "spilled", "estimated", "untouched")},
            "processes": len(self._processes),
        }
