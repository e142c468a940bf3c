import json
import os
import random
import threading
import time
import tracemalloc
from html.parser import HTMLParser

import numpy as np
import pytest

import tenure as tn
from support.library import MiB, here, run_python


def by_line(trace, figure):
    """One figure of the report, by line and place, for this file's lines only."""
    rows = trace.to_dict()["lines"]
    own = [row for row in rows if row[figure] and row["line"].startswith(__file__)]
    return {(row["line"], row["place"]): row[figure] for row in own}


def test_holders_at_the_peak_and_at_the_end(place):
    early, before = tn.empty(MiB, "u1", device=place), here()
    with tn.trace() as trace:
        small, first = [tn.empty(10, "u1", device=place) for _ in range(3)], here()
        large, second = tn.empty(3 * MiB, "u1", device=place), here()
        del early, large
        late, third = tn.empty(2 * MiB, "u1", device=place), here()
    del small, late  # too late for the trace
    held = {(before, place): MiB, (first, place): 30, (second, place): 3 * MiB}
    assert by_line(trace, "at_peak") == held
    assert by_line(trace, "live") == {(first, place): 30, (third, place): 2 * MiB}
    assert by_line(trace, "allocations") == {
        (first, place): 3,
        (second, place): 1,
        (third, place): 1,
    }
    assert "large, second = tn.empty" in trace._repr_html_()


def test_figures_agree_with_the_ledger_through_any_history(seed):
    rng, arrays, peak = random.Random(seed), [np.empty(0, "u1")] * 8, 0
    makers = [lambda n: np.empty(n, "u1"), lambda n: np.zeros(n, "u1")]
    with tn.trace() as outer, tn.trace() as inner:
        for _ in range(2000):
            number, size = rng.randrange(8), rng.choice([8, 8, 5000, 300_000]) + rng.randrange(2)
            if rng.random() < 0.2 and tn.locate(arrays[number]):
                arrays[number].resize(size, refcheck=False)
                peak = max(peak, tn.stats().live)
            else:
                new = rng.choice(makers)(size)
                peak = max(peak, tn.stats().live)
                arrays[number] = new
    for report in outer.to_dict(), inner.to_dict():
        rows = [row for row in report["lines"] if row["place"] == "cpu"]
        assert report["places"]["cpu"]["peak"] == max(report["timeline"]["live"]["cpu"]) == peak
        assert sum(row["at_peak"] for row in rows) == peak
        assert sum(row["live"] for row in rows) == tn.stats().live
        assert sum(row["blocks"] for row in rows) == tn.stats().blocks


@pytest.mark.unguarded
def test_timeline_keeps_the_kinds_of_memory_apart(tmp_path):
    tn.trim()
    with tn.trace() as trace, tn.budget(20 * MiB, spill=tmp_path):
        arrays, line = [np.ones(size * MiB, "u1") for size in (16, 32)], here()
        time.sleep(0.01)
        arrays.pop(0)
        time.sleep(0.01)
    report = trace.to_dict()
    timeline = report["timeline"]
    assert by_line(trace, "spilled") == {(line, "file"): 32 * MiB}
    assert timeline["live"]["cpu"][-1] + 16 * MiB <= max(timeline["live"]["cpu"])
    assert timeline["cached"]["cpu"][0] + 16 * MiB <= timeline["cached"]["cpu"][-1]
    assert timeline["live"]["file"][-1] == 32 * MiB < timeline["resident_files"][-1]
    assert timeline["resident"][-1] >= timeline["resident_files"][-1] + 16 * MiB
    assert len(timeline["resident"]) == int(report["seconds"] / timeline["step"]) + 1
    assert "32 MiB file + 16 MiB cpu" in str(trace)


def test_resident_peak_between_two_samples_is_seen():
    output = run_python("""
        import mmap
        with tn.trace() as trace:
            with mmap.mmap(-1, 2**27) as scratch:
                scratch[::4096] = bytes(2**15)
        with tn.trace() as later:
            pass
        for report in trace.to_dict(), later.to_dict():
            print(max(report["timeline"]["resident"]) - report["resident"] > 2**26)
    """)
    assert output.split() == ["True", "False"]


@pytest.mark.parametrize("context", [tn.scope, tn.Workspace])
def test_escaped_exports_are_listed(context):
    with tn.trace() as trace, context():
        array = tn.ones(100)
        kept = array.numpy()
    escape = {"made": here(-2), "exported": here(-1), "bytes": kept.nbytes, "count": 1}
    assert trace.to_dict()["escaped"] == [escape]


def test_transfers_are_counted_by_line(gpu):
    with tn.trace() as trace:
        for _ in range(3):
            tn.array(np.ones(10), device=gpu).to("pinned")
    moves = {"line": here(-1), "bytes": 240, "count": 3}
    expected = [moves | {"from": "cpu", "to": gpu}, moves | {"from": gpu, "to": "pinned"}]
    assert trace.to_dict()["transfers"] == expected
    assert f"Live, {gpu}" in str(trace)


def test_package_is_traced_to_the_line_that_called_it():
    with tn.trace() as trace:
        kept = json.loads("[NaN]", parse_constant=np.array)
        thread = threading.Thread(target=tn.carry(np.ones), args=[999])
        thread.start()
        thread.join()
    rows = [row for row in trace.to_dict()["lines"] if row["allocated"]]
    found = {(row["line"].split(":")[0], row["via"].split(":")[0]) for row in rows}
    assert found == {(__file__, json.decoder.__file__), (threading.__file__, "")}, kept


@pytest.mark.slow
def test_trace_has_bounded_memory_and_exact_sums():
    output = run_python("""
        import time
        with tn.trace() as trace:
            kept = []
            exec("kept.append(np.empty(1, 'u1'))\\n" * 5000)
            time.sleep(2.1)  # 512 steps of 4 ms are used up
        report = trace.to_dict()
        print(len(report["lines"]), sum(row["live"] for row in report["lines"]))
        print(256 <= len(report["timeline"]["resident"]) <= 512, "unknown lines" in str(trace))
    """)
    assert output.split() == ["3073", "5000", "True", "True"]


def test_tracemalloc_still_sees_numpys_arrays():
    tracemalloc.start()
    try:
        with tn.trace():
            kept = np.empty(5 * MiB, "u1")
        assert kept.nbytes in [each.size for each in tracemalloc.take_snapshot().traces]
    finally:
        tracemalloc.stop()


def test_out_of_memory_is_in_the_report():
    with pytest.raises(MemoryError), tn.trace() as trace, tn.budget(100):
        np.ones(1000)
    assert "the budget of 100 B" in trace.to_dict()["error"]
    assert "the budget of 100 B" in trace._repr_html_()


def test_file_names_are_escaped(tmp_path):
    name = '<script>alert(1)</script>"&\x1b[2J' + os.fsdecode(b"\xff")
    code, names = compile("with tn.trace() as t: a = np.ones(9); np.ones(999)", name, "exec"), {}
    with pytest.raises(MemoryError), tn.budget(999):
        exec(code, globals(), names)
    trace, tags = names["t"], set()
    trace.save(tmp_path / "a.html"), trace.save(tmp_path / "a.json")
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.update([tag, *dict(attributes)])
    parser.feed(page := (tmp_path / "a.html").read_text())
    assert not tags & {"script", "link", "src", "href"}
    assert "&lt;script&gt;alert(1)&lt;/script&gt;&quot;&amp;\\x1b[2J\\udcff:1" in page
    assert str(trace).replace("\n", "").isprintable()
    assert json.loads((tmp_path / "a.json").read_text())["title"] == f"{name}:1"


@pytest.mark.parametrize("name", ["a.html", "a.JSON"])
def test_saving_replaces_a_report_and_no_other_file(name, tmp_path):
    with tn.trace() as trace:
        trace.save(tmp_path / name)
        first = (tmp_path / name).read_text()
        np.ones(9)
    trace.save(tmp_path / name)
    assert (tmp_path / name).read_text() != first
    (tmp_path / name).write_text("mine")
    for path, message in (
        (name, "never overwrites"),
        ("a.txt", ".html or .json"),
        ("b/a.html", "folder"),
    ):
        with pytest.raises(tn.TenureError, match=message):
            trace.save(tmp_path / path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    with pytest.raises(tn.TenureError, match="has not started"):
        tn.trace().to_dict()
