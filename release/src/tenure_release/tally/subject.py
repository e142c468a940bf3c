"""What a subject line says: its tags, whether it answers another, and what it is about."""

import re

_BRACKETS = re.compile(r"\[[^\[\]]*\]")
_STATUS = re.compile(r"(?i)\b(vote|result|cancel|discuss)(?:s|l?ed|ion)?\b")
_REPLY = re.compile(
    r"(?i)(?<!\w)(?:re|aw|sv|vs|antw|res|rif|odp|ynt|fwd?|wg|tr|rv|回复|回覆|答复|转发)"
    r"(?:\[\d+\])? ?[:\uff1a]"
)


def tags(subject: str) -> frozenset[str]:
    """Which of VOTE, RESULT, CANCEL and DISCUSS stand in brackets, however they are inflected."""
    return frozenset(map(str.upper, _STATUS.findall(" ".join(_BRACKETS.findall(subject)))))


def is_reply(subject: str) -> bool:
    return bool(_REPLY.match(_BRACKETS.sub("", subject).strip()))


def topic(subject: str) -> str:
    """What a call shares with its replies, its result and its cancellation."""
    untagged = _BRACKETS.sub(lambda tag: " " if _STATUS.search(tag[0]) else tag[0], subject)
    return " ".join(_REPLY.sub(" ", untagged).casefold().split())


def contains(subject: str, text: str) -> bool:
    """Whether `text` is there with its numbers whole: rc1 is not in rc10, nor 1.0 in 0.1.0."""
    text = " ".join(text.casefold().split())
    start = r"(?<!\d)(?<!\d\.)" if text[:1].isdigit() else ""
    end = r"(?!\.?\d)" if text[-1:].isdigit() else ""
    return bool(re.search(start + re.escape(text) + end, subject.casefold()))
