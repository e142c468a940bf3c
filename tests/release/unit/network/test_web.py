import io
from types import SimpleNamespace

import urllib3

from tenure_release.network import web


def test_bytes_count_as_progress_as_soon_as_they_arrive():
    class Trickle(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            buffer[:512] = bytes(512)
            return 512

    raw = urllib3.HTTPResponse(io.BufferedReader(Trickle()), preload_content=False)
    assert len(next(web.chunks(SimpleNamespace(raw=raw), 2**20))) == 512
