"""The rules of waiting, and what is read from a refusal. The voting suite tries them on servers."""

import html
import io
import json
import threading
from types import SimpleNamespace

import pytest
import requests
import urllib3

from tenure_release.network import responses, retry, web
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


def answer(body="", headers=(), password="unused"):
    request = requests.Request("GET", "http://127.0.0.1/", auth=("name", password)).prepare()
    content = io.BytesIO(body.encode())
    raw = urllib3.HTTPResponse(content, dict(headers), 429, reason="Slow", preload_content=False)
    return requests.adapters.HTTPAdapter().build_response(request, raw)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": " 120 "}, 120),
        ({"Retry-After": "Wed, 01 Jan 2020 00:01:30 GMT", "Date": "1 Jan 2020 00:00:00 GMT"}, 90),
        ({"Retry-After": "Wed, 01 Jan 2020 00:01:30 GMT"}, 0),
        ({"RateLimit": '"ip";r=2;t=900, "user";r=0;t=50'}, 50),
        *(({"Retry-After": text}, 0) for text in ("", "-5", "soon", "nan", "9" * 5000)),
    ],
)
def test_pause_is_read_in_each_of_its_forms(headers, seconds):
    assert responses.retry_after(answer(headers=headers)) == seconds


@pytest.mark.parametrize("spell", [str, html.escape, json.dumps, "\n".join])
@pytest.mark.parametrize("padding", [0, 970])
def test_password_in_a_body_is_hidden_however_it_is_spelt(spell, padding):
    password = 'qq<b>"&\u00e9zz'
    shown = responses.reason(answer(f"<p>{'.' * padding}Not {spell(password)}", password=password))
    assert ("***" in shown, "qq" in shown, "zz" in shown) == (True, False, False)


def test_long_reason_is_cut():
    assert len(responses.reason(answer("word " * 10**6))) == 1000


def test_bytes_count_as_progress_as_soon_as_they_arrive():
    class Trickle(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            buffer[:512] = bytes(512)
            return 512

    raw = urllib3.HTTPResponse(io.BufferedReader(Trickle()), preload_content=False)
    assert len(next(web.chunks(SimpleNamespace(raw=raw), 2**20))) == 512
