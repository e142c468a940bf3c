"""NumPy raises an error for the classes of tenure.tiled, and does not wrap them as objects."""

import numpy as np
import pytest

import tenure as tn

CALLS = [
    np.sum,
    np.asarray,
    np.negative,
    np.add.reduce,
    np.ndim,
    np.linalg.norm,
    tn.array,
    lambda each: np.array([each, each]),
    lambda each: np.ones(2) * each,
    lambda each: np.array_equal(each, each),
    lambda each: np.concatenate([np.ones(2), each]),
]
HINTS = {
    "Matrix": r"tn\.tiled\.map",
    "Tile": r"tn\.tiled\.Task",
    "Task": r"tn\.tiled\.Job",
    "Job": r"job\.plan",
    "Plan": r"plan\.run",
    "Result": "its output",
}


@pytest.fixture
def objects():
    matrix = tn.tiled.wrap(np.ones((4, 2)), 2)
    task = tn.tiled.Task(len, [matrix[0, 0]])
    plan = (job := tn.tiled.Job([task])).plan(99)
    found = matrix, matrix[0, 0], task, job, plan, plan.run()
    return dict(zip(HINTS, found, strict=True))


def test_every_public_class_is_covered():
    public = (getattr(tn.tiled, name) for name in tn.tiled.__all__)
    assert {each.__name__ for each in public if isinstance(each, type)} == set(HINTS)


@pytest.mark.parametrize("name", HINTS)
def test_numpy_raises_a_type_error_that_says_what_to_do(name, objects):
    for call in CALLS:
        with pytest.raises(TypeError, match=f"NumPy cannot use .* {HINTS[name]}"):
            call(objects[name])


def test_shape_and_type_of_a_matrix_can_still_be_asked(objects):
    matrix = objects["Matrix"]
    assert (np.shape(matrix), np.shape(objects["Tile"])) == ((4, 2), (2, 2))
    assert (np.result_type(matrix, "f"), np.iscomplexobj(matrix)) == (np.float64, False)


def test_array_of_objects_can_still_hold_them(objects):
    matrix, grid = objects["Matrix"], np.empty(2, object)
    grid[:] = [matrix, matrix]
    assert grid.tolist() == np.array([matrix, matrix], object).tolist() == [matrix, matrix]
    assert np.array([objects["Tile"]], object).tolist() == [[matrix, 0, 0]]


def test_word_vectors_are_their_words_to_numpy(tmp_path):
    (tmp_path / "words").write_text("a 1 0\nb 1 1\n")
    vectors = tn.vectors.load(tmp_path / "words", cache=tmp_path)
    assert np.isin(["a", "c"], vectors).tolist() == [True, False]
    with pytest.raises(TypeError):
        np.mean(vectors)
