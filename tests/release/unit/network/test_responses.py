"""What is read from a server's error: its reason, without secrets, and when to retry."""

import html
import io
import json

import pytest
import requests
import urllib3

from tenure_release.network import responses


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
