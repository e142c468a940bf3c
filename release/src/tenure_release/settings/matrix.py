"""ci/matrix.toml: which tests run on which installed wheel, and how."""

import fnmatch
import itertools
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal, get_args

from tenure_release.errors import suggest
from tenure_release.settings.project import Project
from tenure_release.settings.table import Table

Device = Literal["real", "simulated"]
ProfileName = Literal["quick", "release", "soak"]

PROFILES: tuple[ProfileName, ...] = get_args(ProfileName)
MATRIX_FILE = PurePosixPath("ci/matrix.toml")
PLAIN = "plain"
COMMAND = "tenure-release matrix"
MAX_CELLS = 1000

_KEYS = {
    "requires",
    "pins",
    "copy",
    "probe",
    "simulator",
    "command",
    "timeout-seconds",
    "memory-mib",
    "fetch-pythons",
}
_TABLES = {"dependencies", "mode", "profile", "cell"}
_AXES = {"mode", "python", "dependencies"}
_CELL_KEYS = {"name", "variant", "device", "tests", "pytest", "requires", "environment", *_AXES}


@dataclass(frozen=True)
class Mode:
    name: str
    environment: Mapping[str, str] = field(default_factory=dict)
    # Variables to rebuild the wheel with. If there are none, the cell tests the wheel itself.
    rebuild: Mapping[str, str] = field(default_factory=dict)
    prepare: PurePosixPath | None = None
    pytest: tuple[str, ...] = ()
    architecture: str | None = None  # of the wheels that it tests; None for the machine's own


@dataclass(frozen=True)
class Cell:
    name: str
    family: str  # the name of its [[cell]]
    variant: str
    device: Device
    mode: Mode
    python: str | None = None  # None for the one that runs the matrix
    dependencies: str | None = None  # None for the pinned ones
    pytest: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    wheel: Path | None = None  # without ci/matrix.toml, each wheel has a cell of its own
    tests: tuple[str, ...] = ()  # replaces the profile's
    environment: Mapping[str, str] = field(default_factory=dict)  # overrides the mode's


@dataclass(frozen=True)
class Profile:
    name: ProfileName
    cells: tuple[Cell, ...]
    pytest: tuple[str, ...]
    on_request: tuple[Cell, ...] = ()  # cells of unreleased variants, which run only if named
    tests: tuple[str, ...] = ()

    @property
    def all_cells(self) -> tuple[Cell, ...]:
        return (*self.cells, *self.on_request)


@dataclass(frozen=True)
class Matrix:
    requires: tuple[str, ...]
    pins: PurePosixPath
    copy: tuple[PurePosixPath, ...]
    probe: PurePosixPath
    simulator: PurePosixPath | None
    command: str
    timeout: int
    memory_mib: int
    dependencies: Mapping[str, tuple[str, ...]]
    profiles: Mapping[str, Profile]
    fetch_pythons: bool = False


def has_matrix(project: Project) -> bool:
    return (project.root / MATRIX_FILE).is_file()


def load_matrix(project: Project) -> Matrix:
    root = project.root
    settings = Table.load(root / MATRIX_FILE, _KEYS | _TABLES)
    sets = settings.open_table("dependencies")
    dependencies = {name: sets.requirements(name) for name in sets.names()}
    modes = {PLAIN: Mode(PLAIN)} | dict(_modes(settings.open_table("mode"), root))

    cells: dict[str, Cell] = {}
    for entry in settings.tables("cell", _CELL_KEYS):
        for cell in _expand(entry, project, modes, dependencies, "simulator" in settings):
            if cell.name in cells:
                raise entry.error(f"the name {cell.name!r} is used twice")
            if len(cells) == MAX_CELLS:
                raise entry.error(f"there are more than {MAX_CELLS} cells, which is the limit")
            cells[cell.name] = cell

    chosen = settings.table("profile", PROFILES, optional=True)
    return Matrix(
        requires=settings.requirements("requires"),
        pins=settings.path("pins", root),
        copy=settings.paths("copy", root),
        probe=settings.path("probe", root),
        simulator=settings.path("simulator", root) if "simulator" in settings else None,
        command=settings.text("command", COMMAND),
        timeout=settings.number("timeout-seconds", minimum=1, maximum=7 * 24 * 3600),
        memory_mib=settings.number("memory-mib", 8192, minimum=1, maximum=2**24),
        dependencies=dependencies,
        profiles={name: _profile(chosen, name, cells, project) for name in PROFILES},
        fetch_pythons="fetch-pythons" in settings and settings.flag("fetch-pythons"),
    )


def _modes(tables: Table, root: Path) -> Iterator[tuple[str, Mode]]:
    for name in tables.names():
        if name == PLAIN:
            raise tables.error(f"{PLAIN} is the wheel as users run it, and takes no settings")
        mode = tables.table(name, {"environment", "rebuild", "prepare", "pytest", "architecture"})
        prepare = mode.path("prepare", root) if "prepare" in mode else None
        variables = mode.text_table("environment"), mode.text_table("rebuild")
        architecture = mode.name("architecture") if "architecture" in mode else None
        yield name, Mode(name, *variables, prepare, mode.texts("pytest", ()), architecture)


def _expand(
    entry: Table,
    project: Project,
    modes: Mapping[str, Mode],
    dependencies: Collection[str],
    has_simulator: bool,
) -> Iterator[Cell]:
    """Yield one cell for each combination of the entry's axes."""
    variant = project.target(entry.choice("variant", [each.name for each in project.variants]))
    simulated = entry.choice("device", ("real", "simulated")) == "simulated"
    if simulated and not (variant.gpu_architectures and has_simulator):
        raise entry.error("a simulated cell needs a GPU variant and the `simulator` setting")
    for version in entry.texts("python", ()):
        if not re.fullmatch(r"3\.[1-9][0-9]?t?", version):
            raise entry.error(
                f'python must hold versions such as "3.12" or "3.14t", not {version!r}'
            )

    family = entry.name("name")
    for mode, python, chosen in itertools.product(
        entry.choices("mode", modes) or [PLAIN],
        entry.texts("python", ()) or [None],
        entry.choices("dependencies", dependencies) or [None],
    ):
        parts = family, None if mode == PLAIN else mode, python and f"py{python}", chosen
        yield Cell(
            "-".join(filter(None, parts)),
            family,
            variant.name,
            "simulated" if simulated else "real",
            modes[mode],
            python,
            chosen,
            entry.texts("pytest"),
            entry.requirements("requires") if "requires" in entry else (),
            tests=entry.texts("tests", ()),
            environment=entry.text_table("environment"),
        )


def _profile(
    tables: Table, name: ProfileName, cells: Mapping[str, Cell], project: Project
) -> Profile:
    """Read a profile. Its cells start in the order of the patterns that select them."""
    profile = tables.table(name, {"cells", "tests", "pytest"}, optional=True)
    chosen: dict[str, Cell] = {}
    for pattern in profile.texts("cells", ("*",)):
        matches = [each for each in cells if fnmatch.fnmatchcase(each, pattern)]
        if cells and not matches:
            raise profile.error(f"no cell is named {pattern!r}", tip=suggest(pattern, cells))
        chosen |= {each: cells[each] for each in matches}
    for variant in project.released_variants:
        if not any(
            cell.variant == variant.name and not cell.mode.rebuild for cell in chosen.values()
        ):
            raise profile.error(
                f"no cell tests {variant.name}", tip="Add a [[cell]] for its wheel."
            )
    released = tuple(cell for cell in chosen.values() if project.target(cell.variant).released)
    others = tuple(cell for cell in chosen.values() if cell not in released)
    return Profile(name, released, profile.texts("pytest", ()), others, profile.texts("tests", ()))
