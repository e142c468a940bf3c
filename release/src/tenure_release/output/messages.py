"""The messages of a vote. Each is written once, and rendered as a mail or as Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from email.message import EmailMessage
from email.policy import default
from textwrap import fill

from tenure_release.output.console import one_line

_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")
_MARKUP = re.compile(r"[\\`*_<>\[\]&@#~|!]")


class Verbatim:
    """Lines that are neither wrapped nor read as markup: commands, and other people's words."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.lines = [one_line(line) for line in lines]


class Facts(dict[str, str]):
    """Lines of `label: value`. They are never wrapped, so that a value can be copied."""


class Choices(list[str]):
    """Options to vote for, each with an empty check box."""


Part = str | Verbatim | Facts | Choices  # a str is a paragraph


@dataclass(frozen=True)
class Draft:
    subject: str
    parts: Sequence[Part]
    answers: str = ""  # the Message-ID of the mail that this one replies to

    def as_mail(self) -> bytes:
        """The sender's mail program adds the sender, the list and the date."""
        # Long lines stay whole, so that hashes and commands can be copied from the raw mail.
        mail = EmailMessage(default.clone(max_line_length=998))
        mail["Subject"] = _without_encoded_words(one_line(self.subject))
        if _MESSAGE_ID.fullmatch(self.answers) and "=?" not in self.answers:
            mail["In-Reply-To"] = mail["References"] = self.answers
        mail["X-Unsent"] = "1"  # so that it opens ready to send
        mail.set_content(_joined(map(_plain, self.parts)))
        return mail.as_bytes()

    def as_markdown(self) -> bytes:
        """Return the body only. The subject becomes the issue's title."""
        return _joined(map(_markdown, self.parts)).encode()


def _without_encoded_words(header: str) -> str:
    """In a header, `=?` starts an encoded word (RFC 2047), which can decode to anything."""
    return header.replace("=?", "= ?")


def _joined(parts: Iterable[Iterable[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in parts) + "\n"


def _plain(part: Part) -> Iterator[str]:
    if isinstance(part, Verbatim):
        yield from (f"  {line}" for line in part.lines)
    elif isinstance(part, Facts):
        yield from (f"{label}: {one_line(value)}" for label, value in part.items())
    elif isinstance(part, Choices):
        yield from (f"[ ] {choice}" for choice in part)
    else:
        yield fill(one_line(part), 78, break_long_words=False, break_on_hyphens=False)


def _markdown(part: Part) -> Iterator[str]:
    if isinstance(part, Verbatim):
        fence = _ticks("\n".join(part.lines), minimum=3)
        yield from (fence, *part.lines, fence)
    elif isinstance(part, Facts):
        for label, value in part.items():
            ticks = _ticks(value, minimum=1)
            pad = " " if len(ticks) > 1 else ""
            yield f"{label}: {ticks}{pad}{one_line(value)}{pad}{ticks}"
    elif isinstance(part, Choices):
        yield from _markdown(Verbatim(_plain(part)))  # a task list would invite a click
    else:
        yield _MARKUP.sub(r"\\\g<0>", one_line(part))


def _ticks(text: str, minimum: int) -> str:
    """Return a run of backticks that is longer than any in `text`."""
    return "`" * max([minimum, *(len(run) + 1 for run in re.findall("`+", text))])
