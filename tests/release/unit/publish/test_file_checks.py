import pytest

from support.release.uploads import manifest_of
from tenure_release.candidate.manifest import Distribution
from tenure_release.publish.file_checks import file_problems


def problems(folder, file, *, for_pypi, size=1):
    (folder / file).write_bytes(bytes(size))
    kind = "variant" if file.endswith(".whl") else "sdist"
    manifest = manifest_of(folder, Distribution(file, "a-b", kind, "a-b", None, False, size))
    return list(file_problems(folder, manifest, 10, for_pypi=for_pypi))


@pytest.mark.parametrize(
    ("file", "size", "cause"),
    [
        ("a_b-1.0-py3-none-any.whl", 11, "over the limit"),
        ("a_b-1.0-py3-none-linux_x86_64.whl", 1, "bare linux tag"),
        ("a_b-1.0+cu13-py3-none-any.whl", 1, "local version"),
        ("a_b-1.0rc1-py3-none-any.whl", 1, "is not of version 1.0"),
        ("a_b.whl", 1, "not the name of a wheel"),
    ],
)
def test_file_that_an_index_would_refuse_is_found(tmp_path, file, size, cause):
    (problem,) = problems(tmp_path, file, for_pypi=False, size=size)
    assert cause in problem


@pytest.mark.parametrize(
    "file", ["A_B-1.0-py3-none-any.whl", "a.b-1.0-py3-none-any.whl", "a-b-1.0.tar.gz"]
)
def test_name_that_is_not_normalized_is_refused_only_for_pypi(tmp_path, file):
    assert problems(tmp_path, file, for_pypi=False) == []
    (problem,) = problems(tmp_path, file, for_pypi=True)
    assert "normalized name a_b-1.0" in problem


@pytest.mark.parametrize("file", ["a_b-1.0-1-cp311-abi3-win_arm64.whl", "a_b-1.0.tar.gz"])
def test_normalized_name_passes_for_pypi(tmp_path, file):
    assert problems(tmp_path, file, for_pypi=True) == []
