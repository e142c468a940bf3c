"""Counts a release vote. A doubtful mail is listed for review, and counts only by a ruling.

`readers` turns an export into mails, and `text` finds the vote in one mail's words. `counting`
puts the steps together, and is the place to start reading. To add a source of votes, see
`readers/__init__.py`.
"""

from tenure_release.tally.counting import count
from tenure_release.tally.record import count_candidate, save_count
from tenure_release.tally.result import Outcome, Tally
from tenure_release.tally.result_mail import draft_result_mail
from tenure_release.tally.rulings import load_rulings

__all__ = [
    "Outcome",
    "Tally",
    "count",
    "count_candidate",
    "draft_result_mail",
    "load_rulings",
    "save_count",
]
