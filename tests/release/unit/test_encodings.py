"""Python's default encoding is not UTF-8 on Windows, so tenure-release never relies on it."""

import ast

from support.release import ROOT


def names_no_encoding(call):
    method = getattr(call.func, "attr", None)
    keywords = {each.arg for each in call.keywords}
    return method in ("read_text", "write_text") and not (
        "encoding" in keywords or len(call.args) > (method == "write_text")
    )


def test_every_text_file_is_read_and_written_with_an_encoding():
    found = [
        f"{file.relative_to(ROOT)}:{node.lineno}"
        for file in (ROOT / "release/src").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call) and names_no_encoding(node)
    ]
    assert not found, "\n".join(found)
