"""What a release manager could do to a candidate by hand."""

import json

from support.release import read_json
from tenure_release.candidate.assemble import sha512_line
from tenure_release.system.files import digest


def sign(file, keyring, fingerprint):
    file.with_name(f"{file.name}.asc").unlink()
    keyring.sign(file, fingerprint)


def edit_distribution(candidate, file, **fields):
    manifest = read_json(candidate / "manifest.json")
    next(each for each in manifest["distributions"] if each["file"] == file).update(fields)
    (candidate / "manifest.json").write_text(json.dumps(manifest))


def sign_again(candidate, manager):
    """Make the manifest, the signatures and the evidence fit the files as they are now."""
    manifest = read_json(candidate / "manifest.json")
    names = list(manifest["files"])
    for file in (candidate / name for name in names if name.endswith((".whl", ".tar.gz"))):
        old, new = manifest["files"][file.name], digest(file)
        if old and old != new:
            file.with_name(f"{file.name}.sha512").write_text(sha512_line(file))
            sign(file, *manager)
            for record in list(candidate.glob("evidence/*")):
                record.write_text(record.read_text().replace(old, new))
                record.rename(record.with_name(record.name.replace(old, new)))
            names = [name.replace(old, new) for name in names]
    present = (name for name in names if (candidate / name).exists())
    manifest["files"] = {name: digest(candidate / name) for name in present}
    (candidate / "manifest.json").write_text(json.dumps(manifest))
    sign(candidate / "manifest.json", *manager)
