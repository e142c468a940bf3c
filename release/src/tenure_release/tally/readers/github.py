"""Reads a GitHub issue as a thread. Its body is the call, and each comment replies to the call."""

import json
import re
from datetime import datetime
from pathlib import Path

import msgspec

from tenure_release.errors import BadInput
from tenure_release.system.files import decode_text
from tenure_release.tally.mail import MAX_FIELD_CHARS, MAX_MAILS, MAX_TEXT_BYTES, Body, Mail, in_utc
from tenure_release.tally.text.subject import cancel_words, tags

_EXPORT_TIP = (
    "Export it with: gh issue view NUMBER --json author,body,closedAt,comments,createdAt,title,url"
)
_TAG = r"\[(?:cancel|cancell?ed|result|vote)\]"
_LEADING_TAGS = re.compile(rf"(?i)[\s#*_]{{0,20}}((?:{_TAG} ?){{1,3}})")
_HTML_COMMENT = re.compile(r"(?s)<!--(.*?)(?:-->|\Z)")


class _Author(msgspec.Struct):
    login: str


class _Post(msgspec.Struct, rename="camel", kw_only=True):
    author: _Author | None  # None once the account is deleted
    body: str
    created_at: datetime
    url: str = ""
    id: str = ""
    includes_created_edit: bool = False
    is_minimized: bool = False


class _Issue(_Post, kw_only=True):
    title: str
    comments: list[_Post]
    closed_at: datetime | None = None
    state: str = ""
    state_reason: str | None = None


def is_json(content: bytes) -> bool:
    return content.startswith((b"{", b"["))


def parse_issue(content: bytes, path: Path) -> list[Mail]:
    """Each mail's sender is `@login`, which no e-mail address can equal."""
    try:
        issue = msgspec.convert(json.loads(decode_text(content, errors="replace")), _Issue)
        if len(issue.comments) > MAX_MAILS:
            raise BadInput(f"{path} holds more than {MAX_MAILS:,} comments, the limit")
        return _mails(issue)
    except json.JSONDecodeError as error:
        problem = f"{path}: line {error.lineno} is not JSON: {error.msg}"
    except (msgspec.ValidationError, OverflowError, RecursionError, ValueError) as error:
        problem = f"{path} is not a GitHub issue: {error}"
    raise BadInput(problem, tip=_EXPORT_TIP)


def _mails(issue: _Issue) -> list[Mail]:
    title = " ".join(issue.title[:MAX_FIELD_CHARS].split())
    subject = f"[VOTE] {re.sub(f'(?i){_TAG}', '', title).strip()}"
    call = _mail(issue, "issue", subject, ())
    mails = [call]
    for number, comment in enumerate(issue.comments, 1):
        added = _LEADING_TAGS.match(comment.body)  # a comment has no subject to put them in
        about = f"{added[1] if added else ''} Re: {subject}".strip()
        mails.append(_mail(comment, f"comment-{number}", about, (call.id,)))
    # If the issue is closed or its title cancels the vote, add a mail that says so.
    # Without closedAt, the author's last comment is the only hint of when it was closed.
    dates = (each.date for each in reversed(mails[1:]) if each.sender == call.sender)
    closed = in_utc(issue.closed_at) if issue.closed_at else next(dates, None)
    is_closed = issue.closed_at or issue.state == "CLOSED" or issue.state_reason == "COMPLETED"
    tag, text = "Re:", "The vote is closed, by the issue's state. Its closedAt shows when."
    if "CANCEL" in tags(title):
        tag, closed = "[CANCEL]", None
    elif issue.state_reason in ("NOT_PLANNED", "DUPLICATE") or cancel_words(title):
        text, closed = "Vote withdrawn, by the issue's title or state?", None
    elif not is_closed or (not closed and "RESULT" in tags(title)):
        return mails
    # Whoever can retitle or close the issue acts for its author.
    about = f"{tag} {subject}"
    return [
        *mails,
        Mail(f"{call.id}#state", (call.id,), call.sender, about, closed, lambda: Body(text)),
    ]


def _mail(post: _Post, name: str, subject: str, parents: tuple[str, ...]) -> Mail:
    login = post.author.login.lower() if post.author else ""
    too_large = "its text is too large" if len(post.body) > MAX_TEXT_BYTES else ""
    text = "" if too_large else post.body
    edited = "it was edited, perhaps not by its author" if post.includes_created_edit else ""
    return Mail(
        id=post.url or post.id or name,
        parents=parents,
        sender=f"@{login}" if login else "",
        subject=subject,
        date=in_utc(post.created_at),
        read=lambda: Body(_HTML_COMMENT.sub("", text), _HTML_COMMENT.findall(text), too_large),
        doubt="it is hidden" if post.is_minimized else edited,
    )
