import msgspec


def test_copy_of_raw():
    raw = msgspec.msgpack.decode(b"\xa5hello", type=msgspec.Raw)
    assert bytes(raw.copy()) == b"\xa5hello"


def test_pattern():
    assert msgspec.Meta(pattern="[a-z]+").pattern == "[a-z]+"


def test_extension():
    assert msgspec.msgpack.decode(b"\xd6\x01data").data == b"data"
