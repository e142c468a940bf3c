"""When a request is retried, and for how long. The voting suite tests this against servers."""

import threading
from types import SimpleNamespace

import pytest

from tenure_release.network import retry
from tenure_release.network.retry import TransientError, Unreachable
from tenure_release.publish.run import PATIENCE_SECONDS


@pytest.fixture
def clock(monkeypatch):
    """Moves only when something sleeps on it."""
    clock = SimpleNamespace(now=1.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(retry, "time", clock)
    return clock


def test_time_in_failed_attempts_counts(clock):
    def slow_failure():
        clock.sleep(4)
        raise TransientError("no")

    with pytest.raises(TransientError):
        retry.retry("test", "url", 20, slow_failure)
    assert 20 <= clock.now - 1 <= 24


def test_default_patience_outlasts_a_page_that_is_stale_for_fifteen_minutes(clock):
    def page():
        if clock.now < 15 * 60:
            raise TransientError("not listed")
        return "listed"

    assert retry.retry("test", "url", PATIENCE_SECONDS, page) == "listed"


@pytest.mark.parametrize(("bytes_a_second", "attempts"), [(50_000, 2), (1, 1)])
def test_long_download_uses_up_the_patience_only_if_it_trickles(clock, bytes_a_second, attempts):
    def cut_after_an_hour():
        started.append(clock.now)
        if len(started) > 1:
            raise LookupError
        for _ in range(3600):
            clock.sleep(1)
            retry.count_progress(bytes_a_second)
        raise TransientError("cut")

    started = []
    with pytest.raises((LookupError, TransientError)):
        retry.retry("test", "url", 30, cut_after_an_hour)
    assert len(started) == attempts


def test_hang_is_given_up_and_tried_again(monkeypatch):
    def hang_once():
        if next(attempts):
            return "answer"
        return ended.wait(60)

    monkeypatch.setattr(retry, "MAX_STALL_SECONDS", 0.2)
    attempts, ended = iter(range(100)), threading.Event()
    assert retry.retry("test", "url", 600, hang_once) == "answer"
    ended.set()


@pytest.mark.parametrize(("first", "waited"), [(Unreachable, 7), (TransientError, 600)])
def test_address_that_never_answered_is_soon_given_up(clock, first, waited):
    def fail():
        raise (first if clock.now == 1 else Unreachable)("no")

    with pytest.raises(Unreachable):
        retry.retry("test", "url", 600, fail, first_contact=True)
    assert clock.now - 1 == waited
