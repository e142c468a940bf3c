"""Word vectors that stay on disk: word2vec binary and text, fastText `.vec` and GloVe."""

from tenure import _pickles
from tenure.vectors._load import load
from tenure.vectors._vectors import Vectors

__all__ = ["Vectors", "load"]

_pickles.register(__name__)
