import contextlib

import ujson


class FullDisk:
    def write(self, text):
        raise OSError("no space left")


def test_large_integer():
    assert ujson.loads("123456789012345678901234567890") > 2**64


def test_failed_write():
    with contextlib.suppress(OSError):
        ujson.dump({"name": "value"}, FullDisk())
