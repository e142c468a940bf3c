"""Writes the call to vote. It states the manifest's hash, so people vote on exact files."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import quote, urlsplit

from tenure_release.candidate.manifest import MANIFEST, Distribution, Manifest
from tenure_release.candidate.summary import build_python, untested, without_real_gpu_pass
from tenure_release.evidence.artifacts import read_metadata
from tenure_release.output.messages import Choices, Draft, Facts, Part, Verbatim
from tenure_release.settings.policy import Policy
from tenure_release.system.files import digest

REHEARSAL_NOTICE = "This is a rehearsal. No one voted, and nothing is being released."

_TOOL = "tenure-release"


@dataclass(frozen=True)
class Call:
    folder: Path
    manifest: Manifest
    fingerprint: str
    policy: Policy

    def draft(self, now: datetime) -> Draft:
        label = "[REHEARSAL] " if self.manifest.rehearsal else ""
        return Draft(f"{label}[VOTE] Release {self.manifest.title}", list(self._parts(now)))

    def _parts(self, now: datetime) -> Iterator[Part]:
        manifest, rules, keys_url = self.manifest, self.policy.vote, self.policy.keys_url
        if manifest.rehearsal:
            yield REHEARSAL_NOTICE
        yield f"Please vote on releasing {manifest.title}."
        yield Facts(
            {
                "Candidate": manifest.base_url,
                "Commit": manifest.commit or "unknown",
                "Manifest SHA-256": self._sha256,
                "Signing key": self.fingerprint,
                "KEYS": keys_url or "release/KEYS in the project's repository",
                "Closes": f"{now + rules.duration:%Y-%m-%d %H:%M} UTC at the earliest",
            }
        )
        yield (
            f"The vote is open for at least {rules.hours} hours from this call. It needs "
            f"{rules.quorum} binding approvals, and more binding votes for than against."
        )
        yield Choices(["+1 Release it", "+0 No opinion", "-1 Do not release it, because..."])
        yield "Not tested:"
        yield Verbatim(untested(self.folder, manifest) or ["nothing: every cell of the matrix ran"])

        yield "Start in an empty folder. Take KEYS from the repository, never from the candidate."
        if keys_url:
            yield Verbatim([_download("KEYS", keys_url)])
        yield "To check it by hand:"
        yield Verbatim(self._by_hand())
        yield "To verify it in full, with a rebuild and the memory matrix on your own hardware:"
        yield Verbatim(self._in_full())
        if wanted := [each.variant for each in without_real_gpu_pass(self.folder, manifest)]:
            yield (
                f"No real GPU has tested {' or '.join(wanted)}. Voters who have one: please sign "
                "the report, and attach it and its signature to your reply."
            )
            yield Verbatim(["gpg --armor --detach-sign report.json"])
        yield "To try a variant, use a fresh environment, or pip would keep an earlier candidate:"
        for each in manifest.distributions:
            if each.tested:
                yield Verbatim(self._install(each))

    @property
    def _sha256(self) -> str:
        return digest(self.folder / MANIFEST)

    def _url(self, name: str) -> str:
        return self.manifest.base_url + quote(name)

    def _by_hand(self) -> Iterator[str]:
        """Commands that check the manifest and the sdist, in a separate keyring."""
        sdist = next(each.file for each in self.manifest.distributions if each.kind == "sdist")
        for name in (MANIFEST, f"{MANIFEST}.asc", sdist, f"{sdist}.asc", f"{sdist}.sha512"):
            yield _download(name, self._url(name))
        gpg = "gpg --homedir keyring --no-autostart"
        yield f"mkdir -m 700 keyring && {gpg} --import KEYS"
        for name in (MANIFEST, sdist):
            yield f"{gpg} --verify {shlex.join([f'{name}.asc', name])}"
        yield f"echo '{self._sha256}  {MANIFEST}' | sha256sum --check"
        yield f"sha512sum --check {shlex.quote(f'{sdist}.sha512')}"

    def _in_full(self) -> Iterator[str]:
        manifest, tool = self.manifest, _TOOL
        if own := next((each.file for each in manifest.wheels if each.name == _TOOL), None):
            pinned = f"{self._url(own)}#sha256={manifest.files[own]}"
            yield f"python{build_python(self.folder, manifest)} -m venv --clear verifier"
            yield f"verifier/bin/pip install {shlex.quote(pinned)}"
            tool = f"verifier/bin/{_TOOL}"
        options = f"--keys KEYS --expect {self._sha256} --report report.json"
        yield f"{tool} verify {shlex.quote(manifest.base_url)} {options}"

    def _install(self, variant: Distribution) -> Iterator[str]:
        """Install in two steps, so that pip asks no other index for the candidate's own wheels."""
        manifest, environment = self.manifest, f"try-{variant.variant}"
        wheels, url = manifest.installed_with(variant), urlsplit(manifest.base_url)
        pins = [f"{each.name}=={manifest.version}" for each in wheels]
        index = ["--no-deps", "--index-url", f"{manifest.base_url}simple/"]
        index += ["--trusted-host", url.netloc] if url.scheme == "http" else []
        extras = read_metadata(self.folder / wheels[0].file).get_all("Provides-Extra", [])
        with_extra = f"{wheels[0].name}[{variant.variant}]=={manifest.version}"
        wanted = with_extra if variant.variant in extras else pins[-1]
        yield f"python3 -m venv --clear {environment}"
        yield f"{environment}/bin/pip install {shlex.join([*index, *pins])}"
        yield f"{environment}/bin/pip install {shlex.quote(wanted)}"


def _download(name: str, url: str) -> str:
    return f"curl -fsSL -o {shlex.join([name, url])}"
