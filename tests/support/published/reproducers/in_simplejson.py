import simplejson


def test_skipped_key():
    assert simplejson.dumps({(1, 2): 3, "a": 4}, skipkeys=True, sort_keys=True) == '{"a": 4}'
