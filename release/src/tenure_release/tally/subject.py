"""What a subject line says: its tags, whether it answers another, and what it is about."""

import re
from functools import lru_cache

_BRACKETS = re.compile(r"\[[^\[\]]*\]")
_STATUS = re.compile(r"(?i)\b(vote|result|cancel|discuss)(?:s|l?ed|ion)?\b")
_STOP = re.compile(
    r"(?i)\b(?:cancel|withdr[ae]w|abort|abandon|retract|supersed|called off)"
    r"|(?:^|(?<=\[)|(?<=vote ))fail|fail(?=ed\W*$)"
)
_FILLER = frozenset({"apache", "candidate", "for", "of", "rc", "release", "the", "this", "vote"})
_REPLY = re.compile(
    r"(?i)(?<!\w)(?:re|aw|sv|vs|antw|res|rif|odp|ynt|fwd?|wg|tr|rv|回复|回覆|答复|转发)"
    r"(?:\[\d+\])? ?[:\uff1a]"
)


@lru_cache(1024)  # a thread repeats its subject
def tags(subject: str) -> frozenset[str]:
    """Which of VOTE, RESULT, CANCEL and DISCUSS stand in brackets, however they are inflected."""
    return frozenset(map(str.upper, _STATUS.findall(" ".join(_BRACKETS.findall(subject)))))


def stop_words(subject: str) -> frozenset[str]:
    """The stems of the words that could end a vote, in brackets or not."""
    return frozenset(map(str.lower, _STOP.findall(subject)))


def is_call(subject: str) -> bool:
    labels = subject.partition("[")[0] + "".join(_BRACKETS.findall(subject))
    is_reply = _REPLY.match(_BRACKETS.sub("", subject).strip())
    return tags(subject) == {"VOTE"} and not is_reply and not stop_words(labels)


@lru_cache(1024)
def topic(subject: str) -> str:
    """What a call shares with its replies, its result and its cancellation."""
    untagged = _BRACKETS.sub(lambda tag: " " if _STATUS.search(tag[0]) else tag[0], subject)
    return " ".join(_REPLY.sub(" ", untagged).casefold().split())


def words(subject: str) -> frozenset[str]:
    """The topic, whatever its punctuation and order."""
    return frozenset(re.findall(r"[^\W\d_]+|\d+(?:\.\d+)*", topic(subject)))


@lru_cache(1024)
def names(subject: str) -> frozenset[str]:
    """The words that say whose release it is."""
    return frozenset(w for w in words(subject) - _FILLER if w.isalpha() and not _STOP.match(w))


def contains(subject: str, text: str) -> bool:
    """Whether `text` is there with its numbers whole: rc1 is not in rc10, nor 1.0 in 0.1.0."""
    text = " ".join(text.casefold().split())
    start = r"(?<!\d)(?<!\d\.)" if text[:1].isdigit() else ""
    end = r"(?!\.?\d)" if text[-1:].isdigit() else ""
    return bool(re.search(start + re.escape(text) + end, subject.casefold()))
