"""The last stage: uploads the bytes that were voted on, and no others."""

from tenure_release.publish.run import Order, Publication, publish

__all__ = ["Order", "Publication", "publish"]
