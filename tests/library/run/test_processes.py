"""What the supervisor concludes from a process's record."""

import os
import types

import pytest

from _tenure_run.report.processes import Process
from _tenure_run.report.structs import Record
from _tenure_run.report.watch import Watch


@pytest.mark.parametrize("is_newer", [False, True])
def test_reading_in_the_record_is_a_missed_peak_only_if_it_is_newer_than_the_sample(is_newer):
    process, record = Process(os.getpid(), 0.0), Record()
    process.begin(record)
    record.tracer.last.resident = 2**40
    assert process.sample(may_share=False)
    record.tracer.last.resident += is_newer
    process.end()
    assert (process.missed_peak is not None) == is_newer


def test_process_whose_record_appears_as_it_ends_is_counted_once(monkeypatch):
    ended = 2**22 + 1  # no process can have that id
    arrivals = iter([[], [(0, ended, Record())]])
    records = types.SimpleNamespace(new=lambda: next(arrivals, []), release=id)
    monkeypatch.setattr("resource.setrlimit", lambda *_: None)
    watch = Watch(records, os.getpid(), 0.0)
    for pids in [ended], []:
        watch.sample(pids, 0, 0)
    assert [each["pid"] for each in watch.report("job")["tree"]["processes"]] == [
        os.getpid(),
        ended,
    ]
