"""A release candidate: one folder whose signed manifest ties every byte to its evidence."""
