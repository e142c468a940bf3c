"""A CUDA plugin of Tenure, which finds it by entry point. Importing it needs no driver."""

import importlib

# This file is installed under one name for each CUDA major.
driver = importlib.import_module(f"{__name__}._native")
