"""A file that only resembles word vectors is rejected with the cause, and never misread."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import random
import sqlite3
import tarfile
import zlib

import numpy as np
import pytest

import tenure as tn
from support.words import as_binary, as_text, vectors_for
from tenure.vectors import _cache, _formats, _load, _reader

WORDS = ["the", ",", "2", "1.5", *(f"w{number}" for number in range(60))]
MATRIX = vectors_for(WORDS, 4)
CLEAN = as_text(WORDS, MATRIX, header=False)


def table(row="{word} {numbers}", between=" ", matrix=MATRIX):
    numbers = (between.join(map(str, values)) for values in matrix)
    lines = (
        row.format(word=word, numbers=each, index=index) + "\n"
        for index, (word, each) in enumerate(zip(WORDS, numbers, strict=True))
    )
    return "".join(lines).encode()


def tar(mode, form=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=mode, format=form) as archive:
        member = tarfile.TarInfo("words.txt")
        member.size = len(CLEAN)
        archive.addfile(member, io.BytesIO(CLEAN))
    return data.getvalue()


def saved(save, *values):
    save(data := io.BytesIO(), *values)
    return data.getvalue()


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("create table magnitude (key)")
    data = connection.serialize()
    connection.close()
    return data


INTEGERS = (MATRIX * 20).astype(int)

# Each of these parses, if the numbers are just taken from the right.
MISREAD = {
    "comma and space": (table(between=", "), "commas between"),
    "comma and space, whole numbers": (table(between=", ", matrix=INTEGERS), "commas between"),
    "semicolon and space": (table(between="; "), "semicolons"),
    "bars": (table(between=" | "), "bars"),
    "slashes": (table(between=" / "), "line 1 has more than a word and 1 numbers"),
    "comma after the word": (table("{word},{numbers}"), "numbers where its words should be"),
    "colon and space": (table("{word}: {numbers}"), "':' after every word"),
    "quoted words": (table('"{word}" {numbers}'), "'\"' after every word"),
    "one quoted word": (CLEAN + b'"new york" 1.5 2.5 3.5 4.5\n', "line 65 has its word in quotes"),
    "row numbers": (table("{index} {word} {numbers}"), "row numbers before"),
    "no words": (saved(np.savetxt, MATRIX), "numbers where its words should be"),
    "no words, padded": (saved(np.savetxt, MATRIX, "%9.4f"), "numbers and no words"),
    "column numbers": (b" 0 1 2 3\n" + CLEAN, "header, such as column numbers"),
    "column numbers, tabs": (b"\t0\t1\t2\t3\n" + CLEAN.replace(b" ", b"\t"), "column numbers"),
    "labelled column numbers": (b"word 1 2 3 4\n" + CLEAN, "column numbers"),
    "years as columns": (b"word 1990 2000 2010 2020\n" + CLEAN, "column numbers"),
    "column numbers, whole rows": (
        b"word 0 1 2 3 4 5 6 7\n" + table(matrix=np.hstack([INTEGERS, INTEGERS])),
        "column numbers",
    ),
    "commented shape": (b"# 64 2\n" + table(matrix=MATRIX[:, :2]), "starts with a header"),
    "a number too many": (CLEAN + b"\nx 0.1 0.2 0.3 0.4 0.5\n", "line 66 has more than a word"),
    "a whole number too many": (b"2 2\na 1 2\nb 3 4 5\n", "line 3 has more than a word and 2"),
    "NaN too many": (CLEAN + b"x nan 0.2 0.3 0.4 0.5\n", "line 65 has more"),
    "lost newline": (CLEAN.replace(b"\nw50", b"w50"), "line 54 has more"),
    "two files joined": (CLEAN + table(matrix=np.hstack([MATRIX, MATRIX])), "line 65 has more"),
}

UNSUPPORTED = {
    "tar": (tar("w"), "a tar archive: unpack it"),
    "tar.gz": (tar("w:gz", tarfile.GNU_FORMAT), "a tar archive: unpack it"),
    "bzip2 -1": (bz2.compress(CLEAN, 1), "bzip2: unpack it"),
    "lzma": (lzma.compress(CLEAN, lzma.FORMAT_ALONE), "LZMA: unpack it"),
    "zlib": (zlib.compress(CLEAN, 3), "zlib"),
    "gzip twice": (gzip.compress(gzip.compress(CLEAN)), "gzipped twice"),
    "zstd": (b"\x28\xb5\x2f\xfd\x24\x08", "Zstandard"),
    "pickle": (pickle.dumps({"words": WORDS}, 2), "pickle, which Tenure never runs"),
    "old pickle": (pickle.dumps({"words": WORDS}, 0), "pickle"),
    "gensim": (b"\x80\x02cgensim.models.keyedvectors\nKeyedVectors\n", "save_word2vec_format"),
    "npz": (saved(np.savez, MATRIX), r"\.npz"),
    "SQLite": (database(), "SQLite"),
    "UTF-16 without a BOM": (CLEAN.decode().encode("utf-16-le"), "UTF-16"),
    "UTF-32": (CLEAN.decode().encode("utf-32"), "UTF-32"),
    "Git LFS": (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "lfs pull"),
    "web page": (b"<!DOCTYPE html>\n<title>Error 404\n", "web page"),
    "JSON": (json.dumps({"a": MATRIX[0].tolist()}, indent=1).encode(), "JSON"),
    "sparse": (b"2 3\nkiln 1:0.5 3:0.25\nglaze 2:0.5\n", "sparse format.* write every number"),
    "sparse, as long as binary": (b"1 1\na 0:25\n", "sparse"),
    "CSV": (table("{word},{numbers}", ","), "commas between"),
    "lists": (table("{word} [{numbers}]", ", "), "brackets"),
    "decimal commas": (table().replace(b".", b","), "decimal commas"),
    "typeset minus": (table().replace(b"-", "\N{MINUS SIGN}".encode()), r"U\+2212"),
    "column names": (b"word a b c d\n" + CLEAN, "starts with 'word a b c d'.* column names"),
}


@pytest.fixture
def load(tmp_path):
    def load(contents=None):
        if contents is not None:
            (tmp_path / "source").write_bytes(contents)
        return tn.vectors.load(tmp_path / "source", cache=tmp_path / "cache")

    return load


@pytest.mark.parametrize("name", [*MISREAD, *UNSUPPORTED])
def test_error_names_the_cause(name, load, tmp_path):
    contents, cause = (MISREAD | UNSUPPORTED)[name]
    with pytest.raises(ValueError, match=f"source.*{cause}"):
        load(contents)
    assert not list(tmp_path.glob("cache/*"))


@pytest.mark.parametrize(
    "words",
    [
        ["route 66", "web 2.0", "Boeing 737 800", "gpt-3.5", "f(x)", "1,000", '"', '""'],
        ["250.00", "401.9", "V58.61", "038.9"],
        ["0", "1", "2", "3"],
        ["<html>", "{", "PAR1", "x^2"],
        ["a(1)", "b(2)", "c:3", "d;4"],
    ],
)
def test_words_that_look_like_something_else_are_words(words, load):
    matrix = vectors_for(words)
    vectors = load(as_text(words, matrix, header=False))
    assert (list(vectors), vectors.matrix.tolist()) == (words, matrix.tolist())


@pytest.mark.parametrize("first", [b"<pad> 0 0 0 0", b"x 1 0 0 0", b"x 0.0 1.0 2.0 3.0"])
def test_first_row_of_round_numbers_is_a_row(first, load):
    assert len(load(first + b"\n" + CLEAN)) == len(WORDS) + 1


def test_tab_says_where_a_word_ends(load):
    vectors = load(b"item 1\t1\t2\nitem 2\t3\t4\ndose 0.5\t5 6\n")
    assert list(vectors) == ["item 1", "item 2", "dose 0.5"]
    assert vectors.matrix.tolist() == [[1, 2], [3, 4], [5, 6]]


def test_header_makes_unusual_rows_acceptable(load):
    assert list(load(b"2 2\n0.5 0 1\n0.25 0.5 0.5\n")) == ["0.5", "0.25"]


def test_extra_number_on_any_line_is_rejected(load, seed):
    rng, words = random.Random(seed), [f"w{number}" for number in range(9000)]
    for style in b"%.9g", b"%.4f", b"%.1f", b"%.3e", b"%d":
        header = rng.random() < 0.5
        lines = as_text(words, vectors_for(words, 3) * 9, header=header, style=style).split(b"\n")
        at = rng.randrange(1, len(words))
        lines[at] += b" " + style % 1.234
        with pytest.raises(ValueError, match=f"line {at + 1:,} has more than a word and 3"):
            load(b"\n".join(lines))


@pytest.fixture
def cache_as_first_released(load, tmp_path, monkeypatch):
    """Converts without the checks against misreading, and writes a header that names none."""

    def convert(contents):
        with monkeypatch.context() as patch:
            patch.setattr(_formats._unsupported, "by_rows", lambda lines: None)
            patch.setattr(_formats, "check_first_rows", lambda rows: None)
            patch.setattr(_reader, "check_word", lambda word, rest: None)
            patch.setattr(_formats, "_count_trailing_numbers", count_trailing_numbers)
            load(contents)
        (file,) = tmp_path.glob("cache/*")
        data = file.read_bytes()
        fields = json.loads(data[len(_cache.MAGIC) + 8 : 4096])
        del fields["checks"]
        text = json.dumps(fields).encode()
        header = b"tenure-vectors 1\n%08x%b" % (zlib.crc32(text), text)
        file.write_bytes(header.ljust(4096) + data[4096:])

    def count_trailing_numbers(line, count=_formats._count_trailing_numbers):
        return count(line.replace(b"\t", b" "))

    return convert


@pytest.mark.filterwarnings("ignore:.* has duplicate words")
@pytest.mark.parametrize("name", MISREAD)
def test_misread_cache_of_the_first_release_is_not_served(name, load, cache_as_first_released):
    contents, cause = MISREAD[name]
    cache_as_first_released(contents)
    with pytest.raises(ValueError, match=cause):
        load()


@pytest.mark.filterwarnings("ignore:.* has duplicate words")
def test_misread_cache_of_a_valid_file_is_rebuilt(load, cache_as_first_released):
    cache_as_first_released(b"item 1\t0.5\nitem 2\t1.5\n")
    assert list(load()) == ["item 1", "item 2"]


@pytest.mark.parametrize("contents", [CLEAN + b". . . 1 2 3 4\n", as_binary(WORDS, MATRIX)])
def test_valid_cache_of_the_first_release_opens_and_is_checked_once(
    contents, load, cache_as_first_released, monkeypatch
):
    cache_as_first_released(contents)
    monkeypatch.setattr(_load, "_convert", pytest.fail)
    np.testing.assert_array_equal(load().matrix[: len(WORDS)], MATRIX)
    monkeypatch.setattr(_load, "_passes_current_checks", pytest.fail)
    np.testing.assert_array_equal(load().matrix[: len(WORDS)], MATRIX)
