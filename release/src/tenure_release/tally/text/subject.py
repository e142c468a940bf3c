"""Reads a subject line: its tags, whether it is a reply, and which candidate it is about."""

import re
from functools import lru_cache

_BRACKETS = re.compile(r"\[[^\[\]]*\]")
_STATUS = re.compile(r"(?i)\b(vote|result|cancel|discuss)(?:s|l?ed|ion)?\b")
_CANCEL_WORD = re.compile(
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
    """Which of VOTE, RESULT, CANCEL and DISCUSS appear in brackets, in any inflection."""
    return set(map(str.upper, _STATUS.findall(" ".join(_BRACKETS.findall(subject)))))


@lru_cache
def cancel_words(subject: str) -> set[str]:
    """The stems of the words that could end a vote, in brackets or not."""
    return set(map(str.lower, _CANCEL_WORD.findall(subject)))


def is_call(subject: str) -> bool:
    labels = subject.partition("[")[0] + "".join(_BRACKETS.findall(subject))
    is_reply = _REPLY.match(_BRACKETS.sub("", subject).strip())
    return tags(subject) == {"VOTE"} and not is_reply and not cancel_words(labels)


@lru_cache
def topic(subject: str) -> str:
    """The subject without tags and "Re:". A call, its replies and its result have one topic."""
    untagged = _BRACKETS.sub(lambda tag: " " if _STATUS.search(tag[0]) else tag[0], subject)
    return " ".join(_REPLY.sub(" ", untagged).casefold().split())


@lru_cache
def words(subject: str) -> set[str]:
    """The words and version numbers of the topic."""
    return set(re.findall(r"[^\W\d_]+|\d+(?:\.\d+)*", topic(subject)))


def names(subject: str) -> set[str]:
    """The words that name the project."""
    return {
        word for word in words(subject) - _FILLER if word.isalpha() and not _CANCEL_WORD.match(word)
    }


@lru_cache
def versions(text: str) -> set[str]:
    return {re.sub(r"(?:\.0)+$", "", version) for version in re.findall(_VERSION, text)}


def rc_numbers(text: str, of: set[str] | None = None) -> set[int]:
    """With `of`, skip the rc of any other version, such as Python's own in a pasted log."""
    return {int(rc) for version, rc in _RC.findall(text) if of is None or versions(version) <= of}


def differ(one: str, other: str) -> bool:
    """Whether two subjects state different versions, or different rc numbers."""
    return any(of(one) and of(other) and not of(one) & of(other) for of in (versions, rc_numbers))


def names_call(subject: str, call: str, of_vote: bool) -> bool:
    """Whether a subject refers to the call. If it is known to be about a vote (`of_vote`), it may
    shorten the project's name, or add a reason for ending the vote."""
    same_name, same_version = names(subject) & names(call), versions(subject) & versions(call)
    return not differ(subject, call) and bool(
        words(subject) >= words(call)
        or (rc_numbers(subject) & rc_numbers(call) and (same_version or same_name))
        or (of_vote and (names(subject) == same_name or (same_version and same_name)))
    )


def is_unchanged(subject: str, call: str) -> bool:
    """Whether a reply's subject is still the call's, whatever a mail program added to it."""
    added = words(subject) - words(call)
    return tags(subject) <= {"VOTE"} and words(subject) >= words(call) and "was" not in added


def contains(subject: str, text: str) -> bool:
    """Find `text` without splitting a number: rc1 is not in rc10, and 1.0 is not in 0.1.0."""
    text, whole = " ".join(text.casefold().split()), r"(?!(?<=\d)\.?\d|(?<=\d\.)\d)"
    return bool(re.search(whole + re.escape(text) + whole, subject.casefold()))
