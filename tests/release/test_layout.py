"""The pipeline's shape: no stage imports a later one, and none imports the library."""

import ast
from pathlib import Path

import tenure_release

ORDER = ["sdist", "build", "audit", "matrix", "candidate", "verify", "tally", "publish"]
ABOVE = ["pipeline", "rehearsal", "commands", "cli", "__main__"]
PACKAGE = Path(tenure_release.__file__).parent


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def rank(name):
    """Helpers come before every stage."""
    return [*ORDER, *ABOVE].index(name) if name in ORDER + ABOVE else -1


def test_imports_point_to_earlier_stages_only():
    edges = [
        (file.relative_to(PACKAGE).parts[0].removesuffix(".py"), *name.split(".")[:2])
        for file in PACKAGE.rglob("*.py")
        for name in imports(file)
        if name.split(".")[0] in ("tenure", "tenure_release")
    ]
    assert ("publish", "tenure_release", "verify") in edges
    assert [edge for edge in edges if edge[1] == "tenure" or rank(edge[2]) > rank(edge[0])] == []
