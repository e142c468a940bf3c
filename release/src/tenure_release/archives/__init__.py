"""Wheels and sdists as files: reading them safely, packing them reproducibly, comparing them."""
