"""The order and the cost of an upload that has many wheels of one project."""

import collections
import re
import shutil

import pytest
import twine.auth

from support.release.indexes import CREDENTIALS, PASSWORD
from support.release.uploads import manifest_of, wheel
from tenure_release.errors import CheckFailed
from tenure_release.publish.index import Index
from tenure_release.publish.transfer import Transfer


@pytest.fixture
def transfer(tmp_path, index, monkeypatch):
    for name, value in CREDENTIALS.items():
        monkeypatch.setenv(name, value)

    def start(*wheels):
        pages = Index(f"{index.url}simple/", index.url)
        return Transfer(tmp_path, manifest_of(tmp_path, *wheels), pages, tmp_path / "record", 0)

    return start


def upload(transfer):
    transfer.carry_out(transfer.plan(), {})


@pytest.mark.parametrize("hashes", [True, False], ids=["with hashes", "without hashes"])
def test_resumed_upload_reads_the_page_twice_and_moves_each_file_once(
    tmp_path, index, transfer, hashes
):
    def count(request):
        requests[request.path.split("/")[1] or "uploads"] += 1
        status, body = request.forward()
        return status, body if hashes else re.sub(rb"#sha256=\w+", b"", body)

    wheels = [wheel(tmp_path, f"manylinux_2_{n}_x86_64") for n in range(100)]
    for each in wheels[:50]:
        shutil.copy(tmp_path / each.file, index.packages)
    index.meddle, requests = count, collections.Counter()
    upload(transfer(*wheels))
    assert requests == {"simple": 2, "uploads": 50, "packages": 100}
    assert index.held() == manifest_of(tmp_path, *wheels).files


def test_pure_wheel_goes_up_after_the_wheels_that_it_could_replace(tmp_path, transfer):
    pure, windows = wheel(tmp_path, "any"), wheel(tmp_path, "win32")
    plan = transfer(pure, windows).plan()
    assert (plan.files, plan.bases) == ([windows, pure], [])


def test_one_wheel_of_a_new_project_is_enough_to_precede_its_plugin(tmp_path, transfer):
    first, second = wheel(tmp_path, "win32"), wheel(tmp_path, "win_amd64")
    plugin = wheel(tmp_path, "win32", "plugin", kind="plugin", extends="thing")
    plan = transfer(first, second, plugin).plan()
    assert (plan.files, plan.bases) == ([first, plugin, second], [first])


def test_file_that_someone_adds_during_the_upload_is_found(tmp_path, index, transfer):
    def add(request):
        if request.is_upload:
            (index.packages / "thing-1.0-1-py3-none-win32.whl").write_text("theirs")
        return request.forward()

    index.meddle = add
    with pytest.raises(CheckFailed, match=r"thing-1.0-1-py3-none-win32.whl is there, and was not"):
        upload(transfer(wheel(tmp_path, "win32")))


def test_twine_looks_for_a_token_once_for_all_files(tmp_path, transfer, monkeypatch):
    """With trusted publishing, each look is an exchange with GitHub and with PyPI."""
    looks = []
    monkeypatch.delenv("TWINE_PASSWORD")
    monkeypatch.setattr(
        twine.auth.Resolver, "get_password_from_keyring", lambda _: looks.append(1) or PASSWORD
    )
    upload(transfer(wheel(tmp_path, "win32"), wheel(tmp_path, "win_amd64")))
    assert looks == [1]
