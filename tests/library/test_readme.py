import re
from pathlib import Path

from support.library import run_python


def test_example_prints_what_the_readme_says():
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    promised = re.findall(r"print\(.*\)  # (.*)", example)
    assert promised
    assert run_python(example).splitlines() == promised
