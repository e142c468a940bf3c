"""How long a large tally takes, and a reviewer's quick check of Tenure's own candidate."""

import statistics
import tempfile
import textwrap
from pathlib import Path

from benchmarks.harness.report import Target, at_most
from benchmarks.pipeline.builds import timed
from support.release import COMMAND, ROOT
from support.release.mails import RC1, call, mail

MAILS = 10_000
CALL = (
    "The line of an earlier mail, about as long as a mail program would make it.\n" * 26
    + "It needs three +1, and more +1 than -1.\n[ ] +1 Release it\n[ ] -1 Do not release it\n"
)
QUOTED = textwrap.indent(CALL, "> ")
CHECKS = "I built it from the sdist on two machines, and ran the tests.\n" * 5


def exports(folder):
    """Mails of 3 kB, of which a hundred or all are in the vote."""
    ballots = [mail(f"guest{n}", f"+1\n\n{CHECKS}\n{QUOTED}") for n in range(MAILS - 1)]
    others = [
        mail(f"guest{n}", CHECKS + QUOTED, 2, Subject=f"Topic {n // 10}", In_Reply_To=None)
        for n in range(MAILS - 101)
    ]
    (folder / "archive.mbox").write_bytes(b"".join([call(body=CALL), *ballots[:100], *others]))
    (folder / "ballots.mbox").write_bytes(b"".join([call(body=CALL), *ballots]))
    (folder / "ballots").mkdir()
    for number, each in enumerate([call(body=CALL), *ballots]):
        (folder / f"ballots/{number}.eml").write_bytes(each)
    voter = (
        '[[voter]]\nid = "{0}"\nname = ""\naddresses = ["guest{0}@example.org"]\nbinding = true\n'
    )
    (folder / "voters.toml").write_text("".join(map(voter.format, range(50))))
    return "archive.mbox", "ballots.mbox", "ballots"


def run(rounds):
    def median(*arguments, cwd):
        return statistics.median(timed(*COMMAND, *arguments, cwd=cwd) for _ in range(rounds))

    with tempfile.TemporaryDirectory() as folder:
        options = ("--voters", "voters.toml", "--subject", RC1)
        targets = [
            at_most(
                f"A tally of {MAILS:,} mails in {name}",
                median("tally", name, *options, cwd=folder),
                10,
                " s",
            )
            for name in exports(Path(folder))
        ]
    if not (found := list(ROOT.glob("dist/rehearsal/*-rc1"))):
        return [*targets, Target("verify --quick", "run nox -s rehearse first", None)]
    seconds = median("verify", found[0], "--keys", "dist/rehearsal/KEYS", "--quick", cwd=ROOT)
    return [*targets, at_most("verify --quick", seconds, 10, " s")]
