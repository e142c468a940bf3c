"""The arithmetic of a report, on samples that are made up."""

import random
import signal

import pytest

from _tenure_run.report import endings, holdings
from _tenure_run.report.holdings import Accountant, Heap, Layers, Site
from _tenure_run.report.peaks import Peaks, Timeline

MiB = 2**20
A, B, SPILLED = Site("a.py:1", False), Site("a.py:2", False), Site("a.py:2", True)


def heap(touched=None, small=None, cached=0, *, changed=True, still=True):
    touched, small = touched or {}, small or {}
    return Heap(touched | small, touched, small, cached, changed, still)


def layers_after(*steps):
    layers = Layers(inherited=0)
    for line, size in steps:
        for _ in range(2):  # the second sample finds that the growth has stopped
            layers.resize(size * MiB, line)
    return [(line, size // MiB) for line, size in layers.layers]


def test_fall_is_taken_from_the_line_that_grew_last():
    assert layers_after(("a", 500), ("b", 600), ("c", 560)) == [("a", 500), ("b", 60)]


def test_fall_of_one_lines_size_is_taken_from_that_line():
    assert layers_after(("a", 500), ("b", 600), ("c", 100)) == [("b", 100)]


def test_end_of_a_growth_is_not_blamed_on_the_next_line():
    layers = Layers(inherited=0)
    for line, size in ("build", 30), ("build", 60), ("sleep", 70):
        layers.resize(size, line)
    assert layers.layers == [("build", 70)]


def test_line_that_has_stopped_growing_gets_none_of_later_growth():
    accountant = Accountant(inherited=0)
    accountant.divide(50, heap(), "a.py:1")
    accountant.rest()
    assert accountant.divide(80, heap(), "a.py:2").layers == (("a.py:1", 50), ("a.py:2", 30))


def test_layers_are_bounded_and_keep_their_sum():
    found = layers_after(*((f"a.py:{each}", each) for each in range(1, 5000)))
    assert (len(found) <= 256, sum(size for _, size in found)) == (True, 4999)


def test_memory_that_is_being_given_back_is_not_growth():
    accountant = Accountant(inherited=0)
    accountant.divide(100, heap({A: 100}), "a.py:1")
    assert not accountant.divide(90, heap(still=False), "a.py:2").layers


def test_estimate_that_was_freed_is_not_added_to_blocks_that_keep_changing():
    accountant = Accountant(inherited=0)
    accountant.divide(180, heap(), "a.py:5")
    held = accountant.divide(200, heap({A: 190}, still=False), "a.py:7")
    assert (held.total, held.layers) == (200, (("a.py:5", 10),))
    # It may only have been a block that was freed while it was being measured.
    assert accountant.divide(180, heap(), "a.py:8").layers == (("a.py:5", 180),)


def test_cache_counts_only_as_far_as_it_is_in_ram():
    accountant = Accountant(inherited=0)
    accountant.divide(10, heap({A: 10}), "a.py:1")
    assert accountant.divide(10, heap(cached=100), "a.py:2").cache == 10
    later = accountant.divide(40, heap(cached=100, changed=False), "a.py:3")
    assert (later.cache, later.layers) == (10, (("a.py:3", 30),))


def test_blocks_that_were_not_measured_count_only_as_far_as_the_process_has_grown():
    assert Accountant(inherited=0).divide(30, heap(small={A: 1000}), "a.py:2").touched == {A: 30}


def test_growth_up_to_a_kill_goes_to_the_growing_line_and_not_to_an_idle_block():
    accountant = Accountant(inherited=0)
    held = accountant.divide(50, heap({A: 0}), "a.py:2")
    last = accountant.at_end(held, 30, {B: 10})
    assert (last.touched, last.layers) == ({A: 0, B: 10}, (("a.py:2", 50), ("a.py:2", 20)))


def test_line_keeps_the_blame_when_its_block_goes_to_the_cache():
    peaks, held = Peaks(), holdings.NOTHING._replace(touched={A: 995})
    peaks.add(0, {1: held}, 0, 995)
    peaks.add(1, {1: holdings.NOTHING._replace(cache=1000)}, 0, 1000)
    rows = [(row["kind"], row["bytes"]) for row in peaks.to_dict()["holders"]]
    assert rows == [("line", 995), ("unattributed", 5)]


def test_holders_add_up_to_the_peak_through_any_history(seed):
    rng, peaks, most = random.Random(seed), Peaks(), 0
    accountants = [Accountant(None), Accountant(inherited=20 * MiB)]

    def sizes():
        return {site: rng.randrange(50 * MiB) for site in rng.sample([A, B, SPILLED], 2)}

    for step in range(300):
        held, anonymous = {}, [rng.randrange((20 + step) * MiB) for _ in accountants]
        for accountant, size in zip(accountants, anonymous, strict=True):
            reading = heap(sizes(), sizes(), rng.randrange(MiB), still=rng.random() < 0.8)
            own = accountant.divide(size, reading, rng.choice(["a.py:1", "<import>", ""]))
            assert own.total - own.spilled <= size
            held[accountant] = own.raised(MiB, sizes()) if step % 7 == 0 else own
        peaks.add(step, held, MiB, sum(anonymous))
        most = max(most, sum(anonymous))
        tree = peaks.to_dict()
        peak, rows = tree["peak"], tree["holders"]
        assert peak["bytes"] == peak["anonymous"] + peak["spilled"]
        assert peak["bytes"] == sum(row["bytes"] for row in rows)
        assert peak["bytes"] >= tree["peak_anonymous"]["bytes"] >= max(most, peak["anonymous"])
        assert all(0 <= max(row["spilled"], row["estimated"]) <= row["bytes"] for row in rows)


def test_timeline_of_a_week_is_short_and_keeps_a_brief_peak():
    timeline = Timeline()
    for seconds in range(0, 7 * 86400, 100):
        timeline.add(seconds, 9 if seconds == 1000 else 2, 1)
    found = timeline.to_dict()
    assert 256 <= len(found["bytes"]) == len(found["anonymous"]) <= 512
    assert (found["bytes"][0], set(found["bytes"][1:]), set(found["anonymous"])) == (9, {2}, {1})


@pytest.mark.parametrize(
    ("kills", "status", "ending"),
    [
        (0, 3 << 8, "exited with status 3"),
        (0, signal.SIGKILL, "killed by SIGKILL"),
        (1, signal.SIGKILL, "killed for lack of memory"),
        (1, signal.SIGTERM, "killed by SIGTERM"),
        (1, None, "probably killed for lack of memory"),
        (0, None, "ended"),
    ],
)
def test_kill_for_memory_is_told_from_others_by_the_kernels_count(kills, status, ending, tmp_path):
    (tmp_path / "proc").mkdir()
    (tmp_path / "proc/vmstat").write_text("pgfault 1\noom_kill 7\n")
    found = endings.Endings(str(tmp_path))
    (tmp_path / "proc/vmstat").write_text(f"pgfault 2\noom_kill {7 + kills}\n")
    assert found.describe(status) == ending
