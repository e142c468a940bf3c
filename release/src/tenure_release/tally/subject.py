"""What a subject line says: its tags, whether it answers another, and what it is about."""

import re
from functools import lru_cache

_BRACKETS = re.compile(r"\[[^\[\]]*\]")
_STATUS = re.compile(r"(?i)\b(vote|result|cancel|discuss)(?:s|l?ed|ion)?\b")
_STOP = re.compile(
    r"(?i)\b(?:cancel|withdr[ae]w|abort|abandon|retract|supersed|called off)"
    r"|(?:^|(?<=\[)|(?<=vote ))fail|fail(?=ed\W*$)"
)
_FILLER = {"apache", "candidate", "for", "of", "rc", "release", "the", "this", "vote"}
_VERSION = r"(?<![\d.])\d{1,9}(?:\.\d{1,9}){1,4}"
_RC = re.compile(
    rf"(?i)(?=[\dr])(?:({_VERSION})[-. ]?|\b)(?:rc|release candidate)[- ]?(\d{{1,4}})\b"
)
_REPLY = re.compile(
    r"(?i)(?<!\w)(?:re|aw|sv|vs|antw|res|rif|odp|ynt|fwd?|wg|tr|rv|回复|回覆|答复|转发)"
    r"(?:\[\d+\])? ?[:\uff1a]"
)


@lru_cache  # a thread repeats its subject
def tags(subject: str) -> set[str]:
    """Which of VOTE, RESULT, CANCEL and DISCUSS stand in brackets, however they are inflected."""
    return set(map(str.upper, _STATUS.findall(" ".join(_BRACKETS.findall(subject)))))


@lru_cache
def stop_words(subject: str) -> set[str]:
    """The stems of the words that could end a vote, in brackets or not."""
    return set(map(str.lower, _STOP.findall(subject)))


def is_call(subject: str) -> bool:
    labels = subject.partition("[")[0] + "".join(_BRACKETS.findall(subject))
    is_reply = _REPLY.match(_BRACKETS.sub("", subject).strip())
    return tags(subject) == {"VOTE"} and not is_reply and not stop_words(labels)


@lru_cache
def topic(subject: str) -> str:
    """What a call shares with its replies, its result and its cancellation."""
    untagged = _BRACKETS.sub(lambda tag: " " if _STATUS.search(tag[0]) else tag[0], subject)
    return " ".join(_REPLY.sub(" ", untagged).casefold().split())


@lru_cache
def words(subject: str) -> set[str]:
    """The topic, whatever its punctuation and order."""
    return set(re.findall(r"[^\W\d_]+|\d+(?:\.\d+)*", topic(subject)))


def names(subject: str) -> set[str]:
    """The words that say whose release it is."""
    return {word for word in words(subject) - _FILLER if word.isalpha() and not _STOP.match(word)}


@lru_cache
def versions(text: str) -> set[str]:
    return {re.sub(r"(?:\.0)+$", "", version) for version in re.findall(_VERSION, text)}


def rcs(text: str, of: set[str] | None = None) -> set[int]:
    """The rc of a version that is not in `of`, such as a Python's in a log, is left out."""
    return {int(rc) for version, rc in _RC.findall(text) if of is None or versions(version) <= of}


def differ(one: str, other: str) -> bool:
    """Whether they name two candidates. Only what both of them state can tell them apart."""
    return any(of(one) and of(other) and not of(one) & of(other) for of in (versions, rcs))


def names_call(subject: str, call: str, of_vote: bool) -> bool:
    """A subject that is about a vote may shorten the name, or add the reason for ending it."""
    same_name, same_version = names(subject) & names(call), versions(subject) & versions(call)
    return not differ(subject, call) and bool(
        words(subject) >= words(call)
        or (rcs(subject) & rcs(call) and (same_version or same_name))
        or (of_vote and (names(subject) == same_name or (same_version and same_name)))
    )


def keeps(subject: str, call: str) -> bool:
    """Whether a reply's subject is still the call's, whatever a mail program added to it."""
    added = words(subject) - words(call)
    return tags(subject) <= {"VOTE"} and words(subject) >= words(call) and "was" not in added


def contains(subject: str, text: str) -> bool:
    """Whether `text` is there with its numbers whole: rc1 is not in rc10, nor 1.0 in 0.1.0."""
    text, whole = " ".join(text.casefold().split()), r"(?!(?<=\d)\.?\d|(?<=\d\.)\d)"
    return bool(re.search(whole + re.escape(text) + whole, subject.casefold()))
