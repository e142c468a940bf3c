"""The mail that calls the vote. It carries the manifest's hash, so the vote is about bytes."""

import shlex
from email.message import EmailMessage
from email.policy import default
from pathlib import Path
from urllib.parse import quote

from tenure_release.candidate.manifest import MANIFEST, Distribution, Manifest
from tenure_release.candidate.summary import untested
from tenure_release.files import digest
from tenure_release.settings.policy import VoteRules

REHEARSAL_NOTICE = "This is a rehearsal. No one voted, and nothing is being released."


def vote_call(folder: Path, manifest: Manifest, fingerprint: str, rules: VoteRules) -> EmailMessage:
    """A draft: the release manager's mail program adds the sender, the list and the date."""
    sha256 = digest(folder / MANIFEST)
    gaps = "".join(f"  {gap}\n" for gap in untested(folder, manifest))
    installs = "".join(_install(manifest, each) for each in manifest.distributions if each.tested)
    notice = f"{REHEARSAL_NOTICE}\n\n" if manifest.rehearsal else ""

    # Long lines stay whole, so that the hash and the commands can be copied from the raw mail.
    mail = EmailMessage(default.clone(max_line_length=998))
    label = "[REHEARSAL] " if manifest.rehearsal else ""
    mail["Subject"] = f"{label}[VOTE] Release {manifest.title}"
    mail.set_content(f"""\
{notice}Please vote on releasing {manifest.title}.

Candidate: {manifest.base_url}
Commit: {manifest.commit}
Manifest SHA-256: {sha256}
Signing key: {fingerprint}

Check it with the tool and the keys in your clone of the repository, never with copies
from the candidate's own site:

  pip install ./release
  tenure-release verify {shlex.quote(manifest.base_url)} --keys release/KEYS --expect {sha256}

Try a variant, each in a fresh environment:

{installs}
Not tested:
{gaps or "  nothing: every cell of the matrix ran"}
The vote is open for at least {rules.hours} hours from this mail. It needs {rules.quorum} binding
approvals, and more binding votes for than against.

[ ] +1 Release it
[ ] +0 No opinion
[ ] -1 Do not release it, because...
""")
    return mail


def _install(manifest: Manifest, variant: Distribution) -> str:
    urls = (
        f"{manifest.base_url}{quote(each.file)}#sha256={manifest.files[each.file]}"
        for each in manifest.installed_with(variant)
    )
    return f"  {variant.variant}:\n  pip install {shlex.join(urls)}\n"
