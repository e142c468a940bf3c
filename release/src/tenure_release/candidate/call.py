"""Writes the call to vote. It states the manifest's hash, so people vote on exact files."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from tenure_release.candidate.commands import Commands
from tenure_release.candidate.manifest import MANIFEST, Manifest
from tenure_release.candidate.shells import Posix, PowerShell
from tenure_release.candidate.summary import untested, without_real_gpu_pass
from tenure_release.output.console import counted
from tenure_release.output.messages import Choices, Draft, Facts, Part, Verbatim
from tenure_release.settings.policy import Policy
from tenure_release.system.files import digest

REHEARSAL_NOTICE = "This is a rehearsal. No one voted, and nothing is being released."

_MAX_GAPS = 12  # lines under "Not tested"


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
                "Files": f"the sdist and {counted(len(manifest.wheels), 'wheel')}",
                "Commit": manifest.commit or "unknown",
                "Manifest SHA-256": digest(self.folder / MANIFEST),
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
        yield Verbatim(self._not_tested())
        yield from self._on_linux_and_macos()
        yield from self._on_windows()
        gpus = dict.fromkeys(each.variant for each in without_real_gpu_pass(self.folder, manifest))
        if gpus:
            yield (
                f"No real GPU has tested {' or '.join(gpus)}. Voters who have one: please sign "
                "the report, and attach it and its signature to your reply."
            )
            yield Verbatim(["gpg --armor --detach-sign report.json"])

    def _not_tested(self) -> list[str]:
        gaps = untested(self.folder, self.manifest) or ["nothing: every cell of the matrix ran"]
        if len(gaps) > _MAX_GAPS:
            shown = _MAX_GAPS - 1
            page = f"{self.manifest.base_url}index.html"
            gaps[shown:] = [f"and {len(gaps) - shown} more, which are listed in {page}"]
        return gaps

    def _on_linux_and_macos(self) -> Iterator[Part]:
        manifest = self.manifest
        commands = Commands(self.folder, manifest, self.policy, Posix())
        tool = "Python 3.11 or later" if commands.tool else "tenure-release"
        yield (
            f"You need gpg and {tool}. Start in an empty folder. Take KEYS from the "
            "repository, never from the candidate. On Linux or macOS, to check it by hand:"
        )
        yield Verbatim([*commands.get_keys(), *commands.check_by_hand()])
        checks = ["audits the wheels"]
        if rebuilt := sum(each.reproducible for each in manifest.wheels):
            checks.append(f"rebuilds {'' if rebuilt == len(manifest.wheels) else 'some of '}them")
        checks += ["tests them"] if manifest.matrix else []
        more = f"{', '.join(checks[:-1])} and {checks[-1]}" if checks[1:] else checks[0]
        yield f"To verify it in full, which also {more} as far as your machine can:"
        yield Verbatim(commands.verify())
        if manifest.commit and not self.policy.git_url:
            yield "To compare the sdist with git too, clone the project and add --source CLONE."
        if installs := list(commands.install_each_variant()):
            yield "To try it, use a fresh environment, or pip would keep an earlier candidate:"
            yield Verbatim(installs)

    def _on_windows(self) -> Iterator[Part]:
        commands = Commands(self.folder, self.manifest, self.policy, PowerShell())
        yield "On Windows, do the same in PowerShell. Each comparison of hashes must print True."
        yield Verbatim([*commands.get_keys(), *commands.check_by_hand()])
        yield Verbatim(commands.verify())
        if installs := list(commands.install_each_variant()):
            yield Verbatim(installs)
