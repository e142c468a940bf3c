"""Finds what would break a wheel for its users. Never runs or imports what it audits."""

from tenure_release.audit.checks import audit

__all__ = ["audit"]
