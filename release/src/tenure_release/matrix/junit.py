"""A run as JUnit XML: a suite for each cell, with its tests and one more for its verdict."""

from collections.abc import Sequence
from xml.etree import ElementTree

from tenure_release.evidence.results import CellResult
from tenure_release.matrix.run import Case, CaseOutcome, Run
from tenure_release.output.console import printable

_VERDICT = "cell"


def junit(run: Run) -> bytes:
    title = printable(f"{run.project} {run.version}: {run.profile}")
    root = ElementTree.Element("testsuites", name=title)
    for label, cell in run.labelled().items():
        properties = {"device": cell.device, "mode": cell.mode, "seed": str(cell.seed)}
        properties |= {"python": cell.python, "rebuilt": str(cell.rebuilt).lower()}
        properties["emulated"] = str(cell.emulated).lower()
        _add_suite(root, label, [*run.cases.get(label, ()), _verdict(cell)], properties)
    for name in run.missing:
        outcome: CaseOutcome = "error" if run.merged else "skipped"
        _add_suite(root, name, [Case("", _VERDICT, 0, outcome, "not in this run")], {})
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _verdict(cell: CellResult) -> Case:
    """Return an extra test for the cell's result, since a crash or a hang fails no real test."""
    if cell.status == "failed":
        return Case("", _VERDICT, 0, "failure", f"{cell.detail}\nTo repeat it: {cell.repeat}")
    return Case("", _VERDICT, 0, "passed" if cell.status == "passed" else "skipped", cell.detail)


def _add_suite(
    root: ElementTree.Element, name: str, cases: Sequence[Case], properties: dict[str, str]
) -> None:
    def count(outcome: str) -> str:
        return str(sum(case.outcome == outcome for case in cases))

    def add(parent: ElementTree.Element, tag: str, **values: str) -> ElementTree.Element:
        # XML cannot hold control characters, not even escaped.
        return ElementTree.SubElement(
            parent, tag, {key: printable(text) for key, text in values.items()}
        )

    suite = add(
        root,
        "testsuite",
        name=name,
        tests=str(len(cases)),
        failures=count("failure"),
        errors=count("error"),
        skipped=count("skipped"),
        time=f"{sum(case.seconds for case in cases):.3f}",
    )
    listed = add(suite, "properties")
    for key, value in properties.items():
        add(listed, "property", name=key, value=value)
    for case in cases:
        where = ".".join(filter(None, [name, case.module]))
        element = add(suite, "testcase", classname=where, name=case.name, time=str(case.seconds))
        if case.outcome != "passed":
            add(element, case.outcome, message=case.message)
