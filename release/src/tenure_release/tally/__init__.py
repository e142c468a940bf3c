"""Count a release vote. What is doubtful goes to review, and is counted only by a ruling."""

from tenure_release.tally.announcement import result_letter
from tenure_release.tally.counting import count
from tenure_release.tally.recording import count_candidate, keep_count
from tenure_release.tally.result import Outcome, Tally

__all__ = ["Outcome", "Tally", "count", "count_candidate", "keep_count", "result_letter"]
