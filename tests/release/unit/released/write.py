"""Writes `v1`. It is a test in the voting suite of the commit that README.md names."""

import os
import shutil
from pathlib import Path

from support.voting import WAIVE, hold_vote, publish
from tenure_release.gpg import private_keyring

from support.release import release

RULING = """[[ruling]]
message-id = "{}"
means = "+1"
by = "rehearsal-1"
reason = "A sample ruling."
"""


def test_write(built, candidate, keys, index, tmp_path):
    out, record = Path(os.environ["OUT"]), candidate.with_name("1.0-rc1.record")
    report = tmp_path / "report.json"
    release("verify", candidate, "--keys", keys, "--no-rebuild", "--report", report).assert_ok()
    with private_keyring() as keyring:
        voter = keyring.generate("Rehearsal placeholder 2 <voter-2@rehearsal.example>")
        keyring.sign(report, voter)
        keys.write_text(keys.read_text() + keyring.export(voter))

    thread = hold_vote(candidate)
    before, _, after = thread.read_text().rpartition("\n+1\n")
    thread.write_text(f"{before}\nLooks fine to me\n{after}")
    last_id = before.rpartition("Message-ID:")[2].split()[0]
    (record / "rulings.toml").write_text(RULING.format(last_id))
    publish(candidate, index.url, *WAIVE, "--report", report, thread=thread).assert_ok()

    for folder in candidate, record:
        shutil.copytree(folder, out / folder.name)
    for name in "ci", "packaging", "release":
        shutil.copytree(built / name, out / "project" / name)
    shutil.copy(built / "pyproject.toml", out / "project")
