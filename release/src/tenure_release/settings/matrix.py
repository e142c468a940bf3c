"""ci/matrix.toml: which tests run on which installed wheel."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Literal

from tenure_release.settings.project import Project
from tenure_release.settings.table import Table

Device = Literal["real", "simulated"]

_KEYS = {"requires", "pins", "copy", "probe", "simulator", "timeout-seconds", "cell"}


@dataclass(frozen=True)
class Cell:
    name: str
    variant: str
    device: Device
    pytest: tuple[str, ...]
    requires: tuple[str, ...]


@dataclass(frozen=True)
class Matrix:
    requires: tuple[str, ...]
    pins: PurePosixPath
    copy: tuple[PurePosixPath, ...]
    probe: PurePosixPath
    simulator: PurePosixPath | None
    timeout: int
    cells: tuple[Cell, ...]


def load_matrix(project: Project) -> Matrix:
    root = project.root
    settings = Table.load(root / "ci/matrix.toml", _KEYS)
    cells: dict[str, Cell] = {}
    for entry in settings.tables("cell", {"name", "variant", "device", "pytest", "requires"}):
        variant = project.target(entry.choice("variant", [each.name for each in project.variants]))
        simulated = entry.choice("device", ("real", "simulated")) == "simulated"
        if simulated and not (variant.gpu_architectures and "simulator" in settings):
            raise entry.error("a simulated cell needs a GPU variant and the `simulator` setting")
        name = entry.name("name")
        if name in cells:
            raise entry.error(f"the name {name!r} is used twice")
        device: Device = "simulated" if simulated else "real"
        requires = entry.requirements("requires") if "requires" in entry else ()
        cells[name] = Cell(name, variant.name, device, entry.texts("pytest"), requires)
    for variant in project.variants:
        if not any(cell.variant == variant.name for cell in cells.values()):
            raise settings.error(f"no cell tests {variant.name}", tip="Add a [[cell]] for it.")
    return Matrix(
        requires=settings.requirements("requires"),
        pins=settings.path("pins", root),
        copy=settings.paths("copy", root),
        probe=settings.path("probe", root),
        simulator=settings.path("simulator", root) if "simulator" in settings else None,
        timeout=settings.number("timeout-seconds", least=1, most=7 * 24 * 3600),
        cells=tuple(cells.values()),
    )
