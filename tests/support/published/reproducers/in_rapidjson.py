import contextlib

import rapidjson


def test_rejected_argument():
    with contextlib.suppress(TypeError):
        rapidjson.RawJSON(1)
