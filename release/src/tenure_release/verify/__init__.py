"""Checks a candidate for a voter: signatures, source, the audit, a rebuild and the tests."""

from tenure_release.verify.checks import Verification, VerifyOptions, verify
from tenure_release.verify.download import download_candidate
from tenure_release.verify.report import Report

__all__ = ["Report", "Verification", "VerifyOptions", "download_candidate", "verify"]
