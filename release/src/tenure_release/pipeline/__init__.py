"""Chains the stages: from the source to audited wheels, and on to a signed candidate."""

from tenure_release.pipeline.candidates import CandidateOptions, find_reproducible, make_candidate
from tenure_release.pipeline.wheels import build_audited

__all__ = ["CandidateOptions", "build_audited", "find_reproducible", "make_candidate"]
