import re
from pathlib import Path

import pytest

from support.library import run_python


@pytest.mark.parametrize("page", ["README.md", "docs/blocks.md", "docs/testing.md"])
def test_examples_print_what_the_page_says(page):
    text = (Path(__file__).parents[2] / page).read_text()
    examples = "".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    promised = re.findall(r"print\(.*\)  # (.*)", examples)
    assert promised
    assert run_python(examples).splitlines() == promised
