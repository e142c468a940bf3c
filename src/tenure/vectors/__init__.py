"""Memory-mapped word vectors, from word2vec binary and text, fastText `.vec` and GloVe files."""

from tenure import _pickles
from tenure.vectors._load import load
from tenure.vectors._vectors import Vectors

__all__ = ["Vectors", "load"]

_pickles.register(__name__)
