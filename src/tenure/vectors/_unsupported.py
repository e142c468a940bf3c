"""Recognizes files that are mistaken for word vectors, and says how to convert each kind."""

import re

_UNPACK = "unpack it, and give the file of vectors inside"
_WRITE = "write a line for each word, with the word and its numbers separated by spaces"
_FROM_GENSIM = "and call save_word2vec_format on its vectors"
TO_CSV = (
    'to_csv(path, sep="\\t", header=False, quoting=csv.QUOTE_NONE), with the words as the index'
)

# No file of vectors starts with any of these.
_SIGNATURES = {
    rb".{257}ustar(?:\x0000|  \0)": f"a tar archive: {_UNPACK}",
    rb"PK\x03\x04.{26}[^\0]{1,99}\.npy": f"a NumPy .npz file: load it with NumPy, and {_WRITE}",
    rb"PK\x03\x04.{26}[^\0]{0,99}data\.pkl": f"a PyTorch file: load it with PyTorch, and {_WRITE}",
    rb"PK(?:\x03\x04|\x05\x06|\x07\x08)": f"a zip archive: {_UNPACK}",
    rb"7z\xbc\xaf\x27\x1c": f"a 7-Zip archive: {_UNPACK}",
    rb"Rar!\x1a\x07": f"a RAR archive: {_UNPACK}",
    rb"BZh[1-9]1AY&SY": "compressed with bzip2: unpack it",
    rb"\xfd7zXZ\0": "compressed with xz: unpack it",
    rb"\x5d\0\0": "compressed with LZMA: unpack it",
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "compressed with Zstandard: unpack it",
    rb"\x04\x22\x4d\x18": "compressed with LZ4: unpack it",
    rb"\x1f\x9d": "a .Z file from compress: unpack it",
    rb"\x1f\x8b": "gzipped twice: unpack it",
    rb"x[\x01\x9c]|x[\x5e\xda](?=[^\n]*[\0-\x08])": "compressed with zlib, as by joblib: unpack it",
    rb"\x80[\x02-\x05].{0,30}gensim\.": f"a model that gensim saved: load it, {_FROM_GENSIM}",
    rb"\x80[\x02-\x05]|\([dl]p\d+\n|ccopy_reg\n": (
        f"a Python pickle, which Tenure never runs: if you trust it, load it, and {_WRITE}"
    ),
    rb"\xba\x16\x4f\x2f": (
        "a fastText model: give its .vec file, or load it with gensim's load_facebook_model, "
        f"{_FROM_GENSIM}"
    ),
    rb"FiFu\0": "a finalfusion file: convert it to word2vec's format",
    rb"\x93NUMPY": f"a .npy file, which has no words: {_WRITE}",
    rb"\x89HDF\r\n": f"an HDF5 file: read it with h5py or pandas, and {_WRITE}",
    rb"MATLAB \d\.\d MAT-file": f"a MATLAB file: read it with scipy.io, and {_WRITE}",
    rb"PAR1\x15": f"a Parquet file: read it with pandas, and call {TO_CSV}",
    rb"ARROW1\0": f"an Arrow or Feather file: read it with pandas, and call {TO_CSV}",
    rb"SQLite format 3\0": f"an SQLite database, as a .magnitude file is: query it, and {_WRITE}",
    rb".{4}\0{4}\{\"": f"a safetensors file: load it with its tokenizer's words, and {_WRITE}",
    rb"GGUF.\0": f"a GGUF model: read its words and their embeddings, and {_WRITE}",
    rb"(?:RDX[23]\n)?X\n\0\0\0": f"an R data file: read it with R, and {_WRITE}",
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "in UTF-32: convert it to UTF-8",
    rb"\xff\xfe|\xfe\xff|\0?(?:[\t-~]\0){4}": "in UTF-16: convert it to UTF-8",
    rb"version https://git-lfs\.": "a Git LFS pointer, not the file itself: run `git lfs pull`",
}

# Matched against text whose first line is not a row of vectors.
_FIRST_LINES = {
    rb"\s*<(?:!doctype|html|head|body|table|\?xml)": "a web page or XML: check the download",
    rb'\s*(?:\{\s*"|\[\s*[\[{"])': f"JSON: {_WRITE}",
}

# A table is rejected if at least half of its sampled lines match one of these patterns in full.
_NUMBER = rb"[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
_SEPARATE = "separate the word and its numbers with spaces or tabs alone"
_ROWS = {
    rb"\S+(?:\s+\d+:%b)+" % _NUMBER: (
        "is in a sparse format, of index:value pairs: write every number of each row, zeros too"
    ),
    rb'[^\[(]*[\[(].*\d[\s.]*[\])]+"?': f"has its numbers in brackets: {_SEPARATE}",
    rb"[^;]*(?:;\s*[-+]?\d[-+.,\de]*)+;?": f"has semicolons between its fields: {_SEPARATE}",
    rb"[^|]*(?:\|\s*%b\s*)+" % _NUMBER: f"has bars between its fields: {_SEPARATE}",
    rb"\S+(?=\s.*\d,\d)(?:\s+[-+]?\d+(?:,\d+)?(?:e[-+]?\d+)?)+": (
        "has decimal commas: write its numbers with decimal points"
    ),
    rb".*\s\xe2\x88\x92\d.*": "writes minus as U+2212: replace that with a hyphen",
    rb"[^,]*(?:,\s*%b\s*)+,?" % _NUMBER: f"has commas between its fields: {_SEPARATE}",
}


def by_signature(head: bytes) -> str | None:
    """Describe a file that starts with `head`, if it cannot hold word vectors."""
    return next(
        (kind for pattern, kind in _SIGNATURES.items() if re.match(pattern, head, re.S)), None
    )


def by_first_line(text: bytes) -> str | None:
    return next(
        (kind for pattern, kind in _FIRST_LINES.items() if re.match(pattern, text, re.I)), None
    )


def by_rows(lines: list[bytes]) -> str | None:
    """Describe a table whose rows use an unsupported syntax."""
    for pattern, problem in _ROWS.items():
        if 2 * sum(bool(re.fullmatch(pattern, line, re.I)) for line in lines) >= len(lines) > 0:
            return problem
    return None
