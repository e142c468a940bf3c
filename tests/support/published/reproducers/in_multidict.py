from multidict import MultiDict, istr


def test_istr():
    assert istr("a") == "a"


def test_items_difference():
    assert len(MultiDict(a="1").items() - [("k", "v")]) == 1
