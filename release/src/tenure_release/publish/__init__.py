"""Uploads a candidate whose vote has passed, and checks that the index serves those files."""

from tenure_release.publish.run import PATIENCE_SECONDS, Publication, PublishRequest, publish

__all__ = ["PATIENCE_SECONDS", "Publication", "PublishRequest", "publish"]
