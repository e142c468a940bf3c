import json

import pytest

from support.release.uploads import attest, attestation, manifest_of, wheel
from tenure_release.errors import BadInput, CheckFailed
from tenure_release.publish.attestations import read_attestations

FIRST, SECOND = "thing-1.0-py3-none-win32.whl", "thing-1.0-py3-none-win_amd64.whl"


@pytest.fixture
def manifest(tmp_path):
    manifest = manifest_of(tmp_path, wheel(tmp_path, "win32"), wheel(tmp_path, "win_amd64"))
    attest(tmp_path, manifest.files)
    return manifest


def test_each_file_gets_all_of_its_own_attestations(tmp_path, manifest):
    attest(tmp_path, {FIRST: manifest.files[FIRST]}, "slsa")
    first, second = (attestation(*pair) for pair in manifest.files.items())
    assert read_attestations(tmp_path, manifest) == {FIRST: [first, first], SECOND: [second]}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_attestation_that_an_editor_saved_again_is_the_same(tmp_path, manifest, encoding):
    clean, path = read_attestations(tmp_path, manifest), tmp_path / f"{FIRST}.publish.attestation"
    path.write_text(json.dumps(clean[FIRST][0], indent=2), encoding, newline="\r\n")
    assert read_attestations(tmp_path, manifest) == clean


def test_every_mismatch_is_named_at_once(tmp_path, manifest):
    attest(tmp_path, {FIRST: "0" * 64}, "slsa")
    (tmp_path / f"{SECOND}.publish.attestation").replace(tmp_path / f"{FIRST}.publish.attestation")
    with pytest.raises(CheckFailed) as caught:
        read_attestations(tmp_path, manifest)
    assert str(caught.value).splitlines()[1:] == [
        f"{FIRST}.publish.attestation is about another file, '{SECOND}'",
        f"{FIRST}.slsa.attestation is about other bytes than the candidate's",
        f"{SECOND}.publish.attestation is missing",
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"envelope": {"statement": "e30=", "signature": ""}},  # {}
        {"envelope": {"statement": "not base64", "signature": ""}},
        {"verification_material": {"certificate": "", "transparency_entries": []}},
    ],
)
def test_file_that_is_no_attestation_is_named(tmp_path, manifest, change):
    text = json.dumps(attestation(FIRST, manifest.files[FIRST]) | change)
    (tmp_path / f"{FIRST}.publish.attestation").write_text(text)
    with pytest.raises(BadInput, match=f"{FIRST}.publish.attestation is not a PEP 740"):
        read_attestations(tmp_path, manifest)
