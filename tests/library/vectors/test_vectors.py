import codecs
import functools
import gzip
import os
import pathlib

import numpy as np
import pytest

import tenure as tn
from support.library import ledger
from support.words import as_binary, as_text, vectors_for
from tenure.vectors import _cache, _load

WORDS = ["2", "the", "München", "no\xa0break", "line\u2028end", "\x85", "1.5", "nan", "</s>"]
MATRIX = vectors_for(WORDS)
as_glove = functools.partial(as_text, header=False)

FORMATS = {
    "binary": as_binary,
    "binary without newlines": functools.partial(as_binary, end=b""),
    "binary with CRLF": functools.partial(as_binary, end=b"\r\n"),
    "text": as_text,
    "fastText": functools.partial(as_text, end=b" \n", style=b"%.8E"),
    "text with CRLF": functools.partial(as_text, end=b"\r\n"),
    "GloVe": as_glove,
    "GloVe with tabs": lambda *given: as_glove(*given).replace(b" ", b"\t"),
    "GloVe without a last newline": lambda *given: as_glove(*given)[:-1],
}
WRAPPINGS = {
    "plain": bytes,
    "gzip": gzip.compress,
    "BOM": lambda data: codecs.BOM_UTF8 + data,
    "blank last lines": lambda data: data + b"\n\r\n\n",
}


@pytest.fixture
def load(tmp_path):
    def load(contents=None, **options):
        if contents is not None:
            (tmp_path / "source").write_bytes(contents)
        return tn.vectors.load(tmp_path / "source", cache=tmp_path / "cache", **options)

    return load


@pytest.fixture
def conversions(monkeypatch):
    seen, convert = [], _load._convert
    monkeypatch.setattr(_load, "_convert", lambda *given: seen.append(1) or convert(*given))
    return seen


def assert_holds(vectors, words, matrix):
    assert (list(vectors), len(vectors)) == (words, len(words))
    np.testing.assert_array_equal(vectors.matrix, matrix, strict=True)
    assert [vectors.index(word) for word in words] == list(range(len(words)))


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_is_detected_from_its_content(form, wrapping, load):
    assert_holds(load(WRAPPINGS[wrapping](FORMATS[form](WORDS, MATRIX))), WORDS, MATRIX)


@pytest.mark.slow
@pytest.mark.parametrize("form", [as_binary, as_text, as_glove])
@pytest.mark.parametrize(("count", "dimensions"), [(1, 1), (20_000, 2), (3, 300), (10, 32_768)])
def test_rows_of_any_size_cross_the_buffers(count, dimensions, form, load):
    words = [f"{'w' * (number % 99)}x{number}" for number in range(count)]
    matrix = vectors_for(words, dimensions)
    assert_holds(load(form(words, matrix)), words, matrix)


@pytest.mark.parametrize("form", [as_text, as_glove])
def test_words_with_spaces_are_split_from_the_right(form, load):
    words = ["route 66", ". . .", "at name@example.org", " ", "a  b"]
    assert_holds(load(form(words, MATRIX[:5])), words, MATRIX[:5])


def test_first_row_of_two_whole_numbers_need_not_be_a_header(load):
    assert_holds(load(b"1 2\n3 4\n5 6\n"), ["1", "3", "5"], np.float32([[2], [4], [6]]))


def test_numbers_are_rounded_as_numpy_does(load, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=500) * 10.0 ** rng.integers(-46, 37, 500)
    fields = [f"{value:.{rng.integers(20)}{rng.choice([*'efg'])}}" for value in values]
    fields += ["-0", "+.5", "5.", "1E+2", "1e-999999999999", "1e999", "-inf", "NaN", "0" * 30 + "1"]
    found = load(" ".join(["word", *fields]).encode())["word"]
    assert found.tobytes() == np.float32(list(map(float, fields))).tobytes()


@pytest.mark.parametrize("form", [as_binary, as_text])
def test_broken_utf8_is_named_or_handled_as_asked(form, load):
    with pytest.raises(ValueError, match=r"record 2 is not UTF-8: b'ab\\xc3'"):
        load(form([b"ok", b"ab\xc3", b"\xa4"], MATRIX[:3]))
    for errors in "replace", "ignore", "surrogateescape":
        words = [word.decode(errors=errors) for word in (b"ok", b"ab\xc3", b"\xa4")]
        assert_holds(load(errors=errors), words, MATRIX[:3])


@pytest.mark.parametrize("form", [as_binary, as_glove])
def test_first_of_two_duplicates_wins_with_a_warning(form, load, conversions):
    for contents in form([*"abbcad"], MATRIX[:6]), None:
        with pytest.warns(UserWarning, match="such as 'b'.*2 dropped"):
            assert_holds(load(contents), [*"abcd"], MATRIX[[0, 1, 3, 5]])
    assert len(conversions) == 1


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (as_binary(WORDS, MATRIX)[:-3], "record 9 is cut short"),
        (as_binary(WORDS, MATRIX, claimed=10), "it has 9 rows, but the header gives 10"),
        (as_text(WORDS, MATRIX, claimed=10), "it has 9 rows, but the header gives 10"),
        (as_binary(WORDS, MATRIX, claimed=8), "goes on after the 8 rows"),
        (as_text(WORDS, MATRIX, claimed=8), "goes on after the 8 rows"),
        (as_binary(WORDS, MATRIX, claimed=10**15), "cannot hold 1,000,000,000,000,000 words"),
        (gzip.compress(as_text(WORDS, MATRIX, claimed=10**9)), "cannot hold"),
        (gzip.compress(as_text(WORDS, MATRIX))[:-9], "truncated or damaged gzip"),
        (b"2 2\na 1 2 3\nb 4 5 6\n", "gives 2 dimensions, but its rows have 3"),
        (b"2 2\na 1.0 2.0\n\nb 3.0\n", "line 4 needs a word and 2 numbers, but has 1"),
        (b"a 1 2\nb 0x1p3 2\n", "line 2 .* field 2 from its end is not a number: '0x1p3'"),
        (b"1 2\na 1.0 abc\n", "line 2 .* not a number"),  # as long as a binary row would be
        (b"a 1\n" + b"w" * 65_537 + b" 1\n", "line 2 has a word of more than 64 KiB"),
        (b"a 1\n" + b"w" * 2**21, "line 2 is longer than 1 MiB"),
        (b"1 1\n" + bytes(70_000), "record 1 has a word of more than"),
        (b"1 99999\n", "needs 1 to 32,768"),
        (b"3 0\n", "needs 1 to"),
        (b"", "no word vectors"),
        (b"Not found", "no word vectors"),
        ("a 1 2".encode("utf-16"), "UTF-16"),
        (b"PK\3\4", "zip archive"),
        (as_text(WORDS, MATRIX, end=b"\r"), "end with CR alone"),
        (b"2 1\ra 1\rb 2\r", "end with CR alone"),
        (as_glove(WORDS, MATRIX, end=b" \r"), "end with CR alone"),
        (b"1 2\na 0,1 0,25\n", "decimal commas"),  # these two are as long as a binary row too
        (b"1 2\na 0.1,0.25\n", "commas between"),
        (as_binary(["a", "new york", "b"], np.ones((3, 2), "f4")), "record 3 starts inside a row"),
        (as_binary(["new york", "b"], np.ones((2, 2), "f4")), "the word before it has a space"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file_is_explained_and_leaves_no_cache(contents, message, load, tmp_path):
    with pytest.raises(ValueError, match=message) as caught:
        load(contents)
    assert isinstance(caught.value, tn.TenureError)
    assert "source" in str(caught.value)
    assert not list(tmp_path.glob("cache/*"))


def test_file_of_no_words(load):
    vectors = load(b"0 3\n")
    assert (len(vectors), "a" in vectors, vectors.most_similar(np.ones(3))) == (0, False, [])


def test_most_similar_is_the_cosine_to_the_sum_of_unit_vectors(load):
    words = list(map(str, range(20_000)))
    matrix = vectors_for(words, 8)
    unit = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    query = unit[1] + unit[2] - unit[3]
    cosines = unit @ query / np.linalg.norm(query)
    matrix[7], matrix[8], cosines[[1, 2, 3, 7, 8]] = 0, np.nan, -2
    vectors, best = load(as_binary(words, matrix)), np.argsort(-cosines)[:10]
    found = vectors.most_similar(["1", "2"], negative="3")
    assert found == [(str(row), pytest.approx(cosines[row], abs=1e-6)) for row in best]
    assert vectors.most_similar(vectors["5"], topn=1) == [("5", pytest.approx(1))]
    assert vectors.most_similar("5", topn=0) == []
    assert len(vectors.most_similar("5", topn=np.uint8(255))) == 255
    everything = dict(vectors.most_similar("5", topn=10**9))
    assert (len(everything), everything["7"]) == (19_998, 0)


def test_bad_arguments_raise_tenures_errors(load):
    vectors = load(as_text(WORDS, MATRIX))
    assert ("The" in vectors, 2 in vectors, "\ud800" in vectors) == (False, False, False)
    for attempt, error in [
        (lambda: vectors["The"], KeyError),
        (lambda: vectors.most_similar(["the", "The"]), KeyError),
        (lambda: vectors.most_similar([]), ValueError),
        (lambda: vectors.most_similar("the", topn=-1), ValueError),
        (lambda: vectors.most_similar(np.ones(4)), TypeError),
        (lambda: load(errors="lax"), ValueError),
    ]:
        with pytest.raises(error) as caught:
            attempt()
        assert isinstance(caught.value, tn.TenureError)


def test_vectors_are_in_their_file_and_in_no_context(load, tmp_path):
    before = ledger()
    with tn.budget(0), tn.scope(strict=True):
        matrix = load(as_binary(WORDS, MATRIX)).matrix
    (file,) = tmp_path.glob("cache/*")
    where = tn.locate(matrix[1:])
    assert (where.place, where.path, where.offset, ledger()) == ("file", str(file), 4116, before)
    assert (matrix.ctypes.data % 4096, matrix.flags.writeable) == (0, False)
    load(as_binary(WORDS, -MATRIX))
    np.testing.assert_array_equal(matrix, MATRIX)


@pytest.mark.parametrize(
    ("setting", "folder"),
    [("{}/xdg", "xdg"), ("relative", "relative"), ("", "home/.cache"), (None, "home/.cache")],
)
def test_cache_is_the_users_by_default(setting, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    if setting is not None:
        monkeypatch.setenv("XDG_CACHE_HOME", setting.format(tmp_path))
    (tmp_path / "source").write_text("a 1")
    path = tn.locate(tn.vectors.load(tmp_path / "source").matrix).path
    assert pathlib.Path(path).parent == tmp_path / folder / "tenure/vectors"


def test_stale_cache_is_rebuilt_though_size_and_date_agree(load, tmp_path, conversions):
    load(as_binary(WORDS, MATRIX)), load()
    before = (tmp_path / "source").stat()
    (tmp_path / "source").write_bytes(as_binary(WORDS, -MATRIX))
    os.utime(tmp_path / "source", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_holds(load(), WORDS, -MATRIX)
    assert (len(conversions), len(list(tmp_path.glob("cache/*")))) == (2, 1)


@pytest.mark.parametrize("verified_size", [2**30, 0], ids=["small", "large"])
def test_damaged_cache_is_rebuilt(verified_size, load, tmp_path, conversions, monkeypatch):
    monkeypatch.setattr(_cache, "_ALWAYS_VERIFIED_SIZE", verified_size)
    spans = load(as_binary(WORDS, MATRIX))._cache.header.sections()
    (file,) = tmp_path.glob("cache/*")
    for at in 0, 15, 40, 4000, *(end - 1 for _, end in spans), None:
        data = bytearray(file.read_bytes())
        data[at or 0] ^= at is not None
        file.write_bytes(data[:-1] if at is None else data)
        assert_holds(load(), WORDS, MATRIX)
    file.touch()
    load()
    assert len(conversions) == 10


def test_large_cache_is_checked_once_after_a_restart(load, monkeypatch):
    monkeypatch.setattr(_cache, "_ALWAYS_VERIFIED_SIZE", 0)
    load(as_binary(WORDS, MATRIX))
    checks, checksum = [], _cache.Cache.checksum
    monkeypatch.setattr(_cache.Cache, "checksum", lambda self: checks.append(1) or checksum(self))
    load()
    assert not checks
    monkeypatch.setattr(_cache, "_stamp", "{} in another boot".format)
    load(), load()
    assert len(checks) == 1
