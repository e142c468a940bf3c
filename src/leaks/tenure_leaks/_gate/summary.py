"""What the terminal shows: a mark for each test as it is checked, and then the findings."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

import pytest

from .._engine import Counter, Kind, process_counters, sees_malloc
from .._messages import CLEAN, KNOWN, LEAK, NOT_CHECKED, Result

_MARKS = {CLEAN: ".", LEAK: "L", KNOWN: "k", NOT_CHECKED: "?"}
_COLOURS = {CLEAN: "green", LEAK: "red", KNOWN: "yellow", NOT_CHECKED: "yellow"}
_MAX_LISTED = 5  # tests under one heading, without -v
_MAX_REASONS = 10


class Progress:
    def __init__(self, config: pytest.Config, total: int) -> None:
        self._terminal: Any = config.pluginmanager.get_plugin("terminalreporter")
        self._verbose = config.getoption("verbose", 0) > 0
        self._width = max(config.get_terminal_writer().fullwidth - 8, 1) if self._terminal else 1
        self._total, self._done = total, 0
        if self._terminal:
            self._terminal.write("\n")
            self._terminal.write_sep("-", f"checking {_count(self._total, 'test')} for leaks")
            self._terminal.flush()

    def show(self, result: Result) -> None:
        self._done += 1
        if not self._terminal:
            return
        write, colour = self._terminal.write, {_COLOURS[result.verdict]: True}
        percent = f" [{100 * self._done // self._total:3}%]"
        more = self._done < self._total
        if self._verbose:
            write(f"{result.id} ")
            write(result.verdict.upper(), **colour)
            write(percent + "\n" * more)
        else:
            write(_MARKS[result.verdict], **colour)
            if not (more and self._done % self._width):
                write(" " * (-self._done % self._width) + percent + "\n" * more)
        self._terminal.flush()


def missing_counters() -> list[str]:
    counters = dict(process_counters())
    if (malloc := Counter(Kind.MALLOC)) in counters and not sees_malloc(counters[malloc]):
        del counters[malloc]
    wanted = map(Counter, (Kind.MALLOC, Kind.MAPPED, Kind.DESCRIPTORS))
    return [str(each) for each in wanted if each not in counters]


def write(terminal: Any, results: Sequence[Result], stale: list[str], notes: list[str]) -> None:
    verbose = terminal.config.getoption("verbose", 0) > 0
    line = terminal.write_line

    def list_some(entries: Sequence[str], limit: int = _MAX_LISTED) -> None:
        shown = entries if verbose else entries[:limit]
        for each in shown:
            line(f"    {each}")
        if len(shown) < len(entries):
            line(f"    and {len(entries) - len(shown):,} more, which -v lists")

    terminal.write_sep("=", "leaks")
    findings = _group(results, LEAK, lambda result: result.place or result.id)
    for tests in findings:
        line(f"LEAK in {_count(len(tests), 'test')}: {tests[0].place or tests[0].id}", red=True)
        for each in tests[0].where:
            line(f"  {each}")
        line("  Tests:")
        list_some([f"{each.id}: {each.reason}" for each in tests])
        line("")
    reasons = _group(results, NOT_CHECKED, lambda result: result.reason)
    for tests in reasons if verbose else reasons[:_MAX_REASONS]:
        line(f"NOT CHECKED, {_count(len(tests), 'test')}: {tests[0].reason}", yellow=True)
        list_some([each.id for each in tests], limit=2)
    if not verbose and len(reasons) > _MAX_REASONS:
        line(f"NOT CHECKED for {len(reasons) - _MAX_REASONS:,} more reasons, which -v lists")
    if stale:
        line("These known leaks no longer leak. --leaks-accept removes them:", yellow=True)
        list_some(stale, limit=len(stale))
    if missing := missing_counters():
        line(f"On this system, --leaks cannot count {' or '.join(missing)}.", yellow=True)
    for note in notes:
        line(note)
    counts = collections.Counter(result.verdict for result in results)
    parts = [f"{counts[each]:,} {each}" for each in (CLEAN, KNOWN, NOT_CHECKED) if counts[each]]
    leaks = f"{_count(counts[LEAK], 'leaking test')} at {_count(len(findings), 'place')}"
    checked = len(results) > counts[NOT_CHECKED]
    verdict = leaks if findings else "no new leak" if checked else "no test was checked"
    colour = "red" if findings else "green" if checked else "yellow"
    line(f"leaks: {', '.join([verdict, *parts])}", bold=True, **{colour: True})


def _group(
    results: Sequence[Result], verdict: str, key: Callable[[Result], str]
) -> list[list[Result]]:
    """Group the results with that verdict. The largest group comes first."""
    groups = collections.defaultdict(list)
    for result in results:
        if result.verdict == verdict:
            groups[key(result)].append(result)
    return sorted(groups.values(), key=len, reverse=True)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
