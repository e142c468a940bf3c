"""Files to upload that need no build, and attestations that no one has signed."""

import base64
import email
import json

from support.release.wheels import pack
from tenure_release.candidate.manifest import Distribution, Manifest
from tenure_release.system.files import digest


def manifest_of(folder, *distributions):
    files = {each.file: digest(folder / each.file) for each in distributions}
    return Manifest(
        "thing", "1.0", 1, None, False, "https://example.org/", None, distributions, files
    )


def wheel(folder, tag, name="thing", *, kind="variant", extends=None, gpu=False):
    file = pack(folder, {}, name, tag)
    return Distribution(file.name, name, kind, name, extends, gpu, file.stat().st_size)


def attestation(name, sha256):
    """It has the form that PEP 740 gives, but its certificate and signature are placeholders."""
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": name, "digest": {"sha256": sha256}}],
        "predicateType": "https://docs.pypi.org/attestations/publish/v1",
        "predicate": None,
    }

    def encoded(text):
        return base64.b64encode(text.encode()).decode()

    material = {"certificate": encoded("none"), "transparency_entries": [{"logIndex": "1"}]}
    envelope = {"statement": encoded(json.dumps(statement)), "signature": encoded("none")}
    return {"version": 1, "verification_material": material, "envelope": envelope}


def attest(folder, hashes, kind="publish"):
    folder.mkdir(exist_ok=True)
    for name, sha256 in hashes.items():
        (folder / f"{name}.{kind}.attestation").write_text(json.dumps(attestation(name, sha256)))
    return folder


def form_of(request):
    """The fields of an upload that reached a Relay, by name."""
    header = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    parts = email.message_from_bytes(header + request.body).get_payload()
    return {part.get_param("name", header="Content-Disposition"): part for part in parts}
