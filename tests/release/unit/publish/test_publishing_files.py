"""The project's own files that publishing depends on: descriptions, workflows and hashed pins."""

import re
import tomllib

import pytest
from markdown_it import MarkdownIt
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.release import ROOT
from tenure_release.settings.matrix import load_matrix
from tenure_release.settings.project import load_project

HASHED = ".github/publish-requirements.txt"
PROJECTS = ["pyproject.toml", "release/pyproject.toml"]
PROJECTS += sorted(str(each.relative_to(ROOT)) for each in ROOT.glob("packaging/*/pyproject.toml"))


def project_table(name):
    return tomllib.loads((ROOT / name).read_text())["project"]


def description(name):
    readme = project_table(name)["readme"]
    return (
        ((ROOT / name).parent / readme).read_text() if isinstance(readme, str) else readme["text"]
    )


def relative_links(markdown):
    targets = re.findall(r"""\b(?:href|src)=["']?([^"'\s>]*)""", MarkdownIt().render(markdown))
    return [each for each in targets if not each.startswith(("https://", "mailto:"))]


@pytest.mark.parametrize("name", PROJECTS)
def test_page_on_the_index_has_no_relative_link_or_image(name):
    assert relative_links(description(name)) == []


def test_every_project_is_checked():
    assert "packaging/cu13/pyproject.toml" in PROJECTS


def test_relative_links_are_found_in_each_notation():
    text = "[a](a.md) ![b](b.png) <img src='c.png'> [d] [e](https://example.org/)\n\n[d]: d.md"
    assert relative_links(text) == ["a.md", "b.png", "c.png", "d.md"]


def test_example_on_the_index_is_the_one_that_is_tested_in_the_readme():
    (example,) = re.findall(r"(?s)```python\n.*?```", description("pyproject.toml"))
    assert example in (ROOT / "README.md").read_text()


def jobs():
    for file in (ROOT / ".github/workflows").iterdir():
        text = re.sub(r"(?m)\s*#.*", "", file.read_text()).partition("\njobs:\n")[2]
        yield from (" ".join(job.split()) for job in re.split(r"\n(?=  \S)", text))


def test_job_that_may_upload_installs_only_hashed_wheels():
    (job,) = (each for each in jobs() if "id-token" in each)
    hashed = f"pip install --require-hashes --only-binary :all: --requirement {HASHED} - "
    assert hashed in job
    assert not re.search(r"install|nox|pipx|\buvx?\b", job.replace(hashed, ""))


def requirements(lines):
    parsed = (Requirement(text) for line in lines if (text := line.partition("#")[0].strip()))
    return [each for each in parsed if not each.marker or each.marker.evaluate(WORKFLOW)]


WORKFLOW = {"python_version": "3.11", "python_full_version": "3.11.0"}


def test_hashed_requirements_name_no_index_and_keep_step_with_the_pins():
    text = (ROOT / HASHED).read_text()
    assert "://" not in text
    locked = {}
    for line in re.sub(r"(?m)^#.*\n|\\\n", "", text).splitlines():
        name, version = re.fullmatch(r"(\S+)==(\S+)(?: +--hash=sha256:\w{64})+", line).groups()
        locked[name] = version
    needed = requirements(project_table("release/pyproject.toml")["dependencies"])
    assert {canonicalize_name(each.name) for each in needed} <= locked.keys()
    for pins in ("ci/constraints.txt", "packaging/toolchain.txt"):
        needed += requirements((ROOT / pins).read_text().splitlines())
    for each in needed:
        if version := locked.get(canonicalize_name(each.name)):
            assert version in each.specifier, f"run the command at the top of {HASHED}"


def test_workflow_and_manual_state_the_python_of_the_sanitizers():
    (job,) = (each for each in jobs() if "--shard" in each)
    (version,) = re.findall(r"PYTHON: python(\S+)", job)
    cells = load_matrix(load_project(ROOT)).profiles["release"].cells
    assert version in {cell.python for cell in cells}  # so the job has installed it
    assert {cell.python for cell in cells if cell.name.endswith("san")} <= {None, version}
    assert (
        f"The sanitizers run under Python {version}"
        in (ROOT / "docs/pipeline/workflows.md").read_text()
    )
