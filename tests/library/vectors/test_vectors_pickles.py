"""A pickle of `Vectors` names its cache, and gives the same vectors or an error."""

import copy
import multiprocessing
import operator
import os
import pickle
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import tenure as tn
from support.words import as_binary, vectors_for
from tenure.vectors import _load

WORDS = [f"w{number}" for number in range(3000)]
MATRIX = vectors_for(WORDS, 20)


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "source").write_bytes(as_binary(WORDS, MATRIX))
    return tmp_path / "source"


def load():
    return tn.vectors.load("source", cache="cache")


def cache_of(vectors):
    return Path(tn.locate(vectors.matrix).path)


def assert_whole(vectors):
    assert (list(vectors), vectors.index("w7")) == (WORDS, 7)
    np.testing.assert_array_equal(vectors.matrix, MATRIX, strict=True)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickle_is_small_and_needs_only_the_cache(protocol, source, monkeypatch):
    vectors = load()
    stored = pickle.dumps(vectors, protocol)
    source.unlink()
    monkeypatch.chdir("/")
    again = pickle.loads(pickle.dumps(pickle.loads(stored), protocol))
    assert_whole(again)
    assert (cache_of(again), again.matrix.flags.writeable) == (cache_of(vectors), False)
    assert len(stored) < 2000
    assert b"._" not in stored


@pytest.mark.slow
def test_spawned_worker_maps_the_same_file():
    vectors, context = load(), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, operator.truth, (vectors,)) as pool:  # which keeps them
        assert pool.submit(operator.getitem, vectors, "w7").result().tolist() == MATRIX[7].tolist()
        mapped = psutil.Process(pool.submit(os.getpid).result()).memory_maps()
    (ours,) = (each for each in mapped if each.path == str(cache_of(vectors)))
    assert ours.anonymous == 0 < ours.rss


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: os.truncate(path, 5000)])
def test_lost_cache_is_rebuilt_from_a_source_with_the_same_contents(harm, source):
    cache, stored = cache_of(load()), pickle.dumps(load())
    harm(cache)
    os.utime(source, (0, 0))
    assert_whole(pickle.loads(stored))
    source.unlink()
    assert cache_of(pickle.loads(stored)) == cache  # the rebuilt one will do


def test_default_folder_is_that_of_whoever_unpickles(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "here"))
    stored = pickle.dumps(tn.vectors.load("source"))
    shutil.rmtree("here")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "there"))
    assert cache_of(pickle.loads(stored)).is_relative_to(tmp_path / "there")


def in_the_middle(items, new):
    return [*items[:1500], new, *items[1501:]]


CHANGES = {
    "a word": as_binary(in_the_middle(WORDS, "W1500"), MATRIX),
    "a row": as_binary(WORDS, np.array(in_the_middle(MATRIX, MATRIX[0]))),
    "the signs of a row": as_binary(WORDS, np.array(in_the_middle(MATRIX, -MATRIX[1500]))),
    "the order in a row": as_binary(WORDS, np.array(in_the_middle(MATRIX, MATRIX[1500, ::-1]))),
    "every sign": as_binary(WORDS, -MATRIX),
    "the order of the columns": as_binary(WORDS, MATRIX[:, ::-1]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_changed_source_never_gives_other_vectors(change, source):
    stored = pickle.dumps(load())
    source.write_bytes(CHANGES[change])
    os.utime(source, (0, 0))
    assert_whole(pickle.loads(stored))
    load()  # replaces the cache
    with pytest.raises(ValueError, match=r"(?s)source has changed.*pickle vectors\.copy\(\)"):
        pickle.loads(stored)


def test_error_names_both_files_and_says_what_to_do(source):
    cache, stored = cache_of(load()), pickle.dumps(load())
    cache.unlink()
    source.write_bytes(b"")
    message = rf"(?s){cache.name} is missing.*/source cannot be loaded.*pickle vectors\.copy\(\)"
    with pytest.raises(ValueError, match=message):
        pickle.loads(stored)
    source.unlink()
    with pytest.raises(FileNotFoundError, match=message):
        pickle.loads(stored)


def test_pickle_holds_the_vectors_of_a_copy_and_of_a_cache_that_is_gone(source):
    vectors = load()
    of_a_copy = pickle.dumps(vectors.copy())
    shutil.rmtree("cache")
    of_an_orphan = pickle.dumps(vectors)
    source.unlink()
    for stored in of_a_copy, of_an_orphan:
        assert_whole(pickle.loads(pickle.dumps(pickle.loads(stored))))


def test_copy_module_shares_the_mapping_even_of_a_deleted_cache():
    vectors = load()
    shutil.rmtree("cache")
    for each in copy.copy(vectors), copy.deepcopy(vectors):
        assert np.shares_memory(each.matrix, vectors.matrix)
    assert not np.shares_memory(vectors.copy().matrix, vectors.matrix)


def test_matrix_is_read_only_for_the_first_pickle(monkeypatch):
    vectors = load()
    stored = pickle.dumps(vectors)
    monkeypatch.delattr("tenure.vectors._cache.Cache.digest")
    assert pickle.dumps(vectors) == stored
    assert_whole(pickle.loads(pickle.dumps(pickle.loads(stored))))


def test_pickle_of_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_load, "_PICKLE_VERSION", 2)
        stored = pickle.dumps(load())
    with pytest.raises(ValueError, match="later version of Tenure"):
        pickle.loads(stored)
