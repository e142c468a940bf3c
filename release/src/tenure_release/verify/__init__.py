"""The reviewer's check of a candidate."""

from tenure_release.verify.checks import require_candidate, verify
from tenure_release.verify.download import download_candidate

__all__ = ["download_candidate", "require_candidate", "verify"]
