"""The reviewer's check of a candidate."""

from tenure_release.verify.checks import Scope, Verification, verify
from tenure_release.verify.download import download_candidate
from tenure_release.verify.report import Report

__all__ = ["Report", "Scope", "Verification", "download_candidate", "verify"]
