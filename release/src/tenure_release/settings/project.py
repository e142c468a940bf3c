"""A project: its name and version, its policy, and the distributions that it releases."""

from dataclasses import dataclass
from email.parser import HeaderParser
from pathlib import Path, PurePosixPath

from packaging.utils import InvalidSdistFilename, canonicalize_name, parse_sdist_filename
from packaging.version import InvalidVersion, Version

from tenure_release.errors import BadInput, suggest
from tenure_release.settings.packaging import BUILD_SETTINGS, Packaging, Target, load_packaging
from tenure_release.settings.policy import Policy, policy_of
from tenure_release.settings.table import MAX_MIB, Table, read_toml
from tenure_release.system.files import read_text

KEYS_FILE = PurePosixPath("release/KEYS")


@dataclass(frozen=True)
class Project:
    root: Path  # a checkout, or an unpacked sdist
    name: str
    version: str
    policy: Policy
    packaging: Packaging | None  # None if its own backend and cibuildwheel settings build it

    @property
    def targets(self) -> tuple[Target, ...]:
        """Without `packaging/` there is one variant, which has the project's name."""
        if self.packaging:
            return self.packaging.targets
        return (Target(self.name, self.name, PurePosixPath(), (), native=True),)

    @property
    def variants(self) -> tuple[Target, ...]:
        return tuple(target for target in self.targets if target.native)

    @property
    def released(self) -> tuple[Target, ...]:
        """The targets that a candidate includes."""
        return tuple(target for target in self.targets if target.released)

    @property
    def released_variants(self) -> tuple[Target, ...]:
        return tuple(target for target in self.variants if target.released)

    def require_packaging(self) -> Packaging:
        if not self.packaging:
            raise BadInput(
                f"{self.root} has no {BUILD_SETTINGS}, so it has no pinned toolchain",
                tip="Run this in the project's top folder, or name that with --project.",
            )
        return self.packaging

    def target(self, name: str) -> Target:
        return select(self.targets, [name])[0]

    def installed_with(self, variant: Target) -> tuple[Target, ...]:
        """Return the targets that a user of `variant` installs. A plugin comes after its base."""
        return (self.target(variant.extends), variant) if variant.extends else (variant,)


def select(
    targets: tuple[Target, ...], names: list[str], kind: str = "variant"
) -> tuple[Target, ...]:
    """Return the named targets. With no names, return all that are released."""
    known = [target.name for target in targets]
    for name in names:
        if name not in known:
            raise BadInput(f"unknown {kind} {name!r}", tip=suggest(name, known))
    return tuple(
        target for target in targets if (target.name in names if names else target.released)
    )


def load_project(root: Path, sdist: Path | None = None, policy: Policy | None = None) -> Project:
    """Read the project whose source is in `root`.

    Only its backend knows a dynamic name or version, so such a project needs the `sdist` that was
    made from it. Pass `policy` if `root` is an unpacked sdist, which need not hold one.
    """
    policy = policy or policy_of(root)
    packaging = load_packaging(root, policy)
    if not (identity := sdist_identity(sdist) if sdist else declared_identity(root)):
        require_source(root)
        raise BadInput(
            f"{root / 'pyproject.toml'} does not state the project's name and version",
            tip="They are then read from the sdist. Make it with: tenure-release sdist",
        )
    return Project(root, *identity, policy, packaging)


def is_source(root: Path) -> bool:
    return any((root / name).is_file() for name in ("pyproject.toml", "setup.py"))


def require_source(root: Path) -> None:
    if not is_source(root):
        raise BadInput(
            f"{root} has neither pyproject.toml nor setup.py",
            tip="Run this in the project's top folder, or name that with --project.",
        )


def sdist_identity(sdist: Path) -> tuple[str, str]:
    """Return the normalized name and version in an sdist's file name."""
    try:
        name, version = parse_sdist_filename(sdist.name)
    except InvalidSdistFilename as error:
        raise BadInput(f"{sdist} is not named as an sdist: {error}") from None
    return name, str(version)


def declared_identity(root: Path) -> tuple[str, str] | None:
    """Return the normalized name and version, if they can be read without running a backend."""
    if (root / "pyproject.toml").is_file():
        document, location = read_toml(root / "pyproject.toml")
        values = document.get("project")
        if isinstance(values, dict) and "version" in values:
            table = Table(values, location.table("project"), values)
            return _normalized(table.text("name"), table.text("version"), table.where())
    if (root / "PKG-INFO").is_file() and not (root / ".git").exists():
        fields = HeaderParser().parsestr(read_text(root / "PKG-INFO", MAX_MIB, errors="replace"))
        return _normalized(fields.get("Name", ""), fields.get("Version", ""), root / "PKG-INFO")
    return None


def _normalized(name: str, version: str, where: object) -> tuple[str, str]:
    try:
        return canonicalize_name(name), str(Version(version))
    except InvalidVersion:
        raise BadInput(f"{where}: {version!r} is not a valid version") from None
