"""The commands with which a voter checks, verifies and installs a candidate."""

import importlib.metadata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tenure_release.candidate.manifest import MANIFEST, Distribution, Manifest
from tenure_release.candidate.shells import Shell, words
from tenure_release.candidate.summary import build_python
from tenure_release.evidence.artifacts import read_metadata, wheel_platforms
from tenure_release.settings.policy import Policy
from tenure_release.system.files import digest

_TOOL = "tenure-release"
_CURL_PATTERNS = str.maketrans({each: quote(each) for each in "{}[]"})


@dataclass(frozen=True)
class Commands:
    """Each method yields lines for `shell`, to be run in order in one folder."""

    folder: Path
    manifest: Manifest
    policy: Policy
    shell: Shell

    def get_keys(self) -> Iterator[str]:
        if url := self.policy.keys_url:
            yield f"{self.shell.curl} -fsSL -o KEYS {words(_for_curl(url))}"

    def check_by_hand(self) -> Iterator[str]:
        """Check the manifest and the sdist, in a keyring apart from the voter's own."""
        manifest, shell = self.manifest, self.shell
        sdist = next(each.file for each in manifest.distributions if each.kind == "sdist")
        sdist = quote(sdist, safe="!+")  # curl does not decode the name that it saves a file under
        names = (MANIFEST, f"{MANIFEST}.asc", sdist, f"{sdist}.asc", f"{sdist}.sha512")
        urls = f"{_for_curl(manifest.base_url)}{{{','.join(names)}}}"
        gpg = "gpg --homedir keyring --no-autostart"
        yield f"{shell.curl} -fsSL -O {words(urls)}"
        yield shell.private_folder("keyring")
        yield f"{gpg} --import KEYS"
        for name in (MANIFEST, sdist):
            yield f"{gpg} --verify {words(f'{name}.asc', name)}"
        yield from shell.check_sha256(MANIFEST, digest(self.folder / MANIFEST))
        yield from shell.check_sha512(sdist)

    def verify(self) -> Iterator[str]:
        manifest, shell = self.manifest, self.shell
        program = _TOOL
        if self.tool:
            rebuilds = any(each.reproducible for each in manifest.wheels)
            python = build_python(self.folder, manifest) if rebuilds else None
            yield shell.environment("verifier", python)
            yield f"{shell.program('verifier', 'pip')} install {words(self.tool)}"
            program = shell.program("verifier", _TOOL)
        options = ["--keys", "KEYS", "--expect", digest(self.folder / MANIFEST)]
        if self.policy.git_url and manifest.commit:
            yield f"git clone {words(self.policy.git_url)} source"
            yield f"git -C source checkout --detach {words(manifest.commit)}"
            yield "git -C source submodule update --init --recursive"
            options += ["--source", "source"]
        yield f"{program} verify {words(manifest.base_url, *options)} --report report.json"

    def install_each_variant(self) -> Iterator[str]:
        """Leave out the variants that have no wheel for this shell's systems."""
        variants = {
            each.variant: each
            for each in self.manifest.wheels
            if each.tested and any(map(self.shell.installs, wheel_platforms(each.file)))
        }
        for variant in variants.values():
            yield from self._install(variant)

    @property
    def tool(self) -> str | None:
        """What a voter gives pip to get tenure-release, if that is known."""
        manifest = self.manifest
        if own := next((each.file for each in manifest.wheels if each.name == _TOOL), None):
            return f"{manifest.base_url}{quote(own)}#sha256={manifest.files[own]}"
        if self.policy.tool_url:
            return self.policy.tool_url
        # A copy from a checkout or a URL may not be on any index, where a stranger's might be.
        ours = importlib.metadata.distribution(_TOOL)
        return None if ours.read_text("direct_url.json") else f"{_TOOL}=={ours.version}"

    def _install(self, variant: Distribution) -> Iterator[str]:
        """Install the candidate's wheels with no index, and only then their other dependencies."""
        shell, environment = self.shell, f"try-{variant.variant}"
        names, needs_index = self._installed_with(variant)
        pins = [f"{name}=={self.manifest.version}" for name in names]
        pip = f"{shell.program(environment, 'pip')} install"
        # --isolated, since the voter's own find-links may hold an earlier candidate.
        only = "--isolated --no-index --no-deps --only-binary :all:"
        wheels = f"{pip} {only} {words(*_find_links(self.manifest.base_url), *pins)}"
        yield shell.environment(environment)
        if not needs_index:
            yield wheels
            return
        base = self.manifest.installed_with(variant)[0]
        if variant.variant in read_metadata(self.folder / base.file).get_all("Provides-Extra", []):
            pins[0] = f"{base.name}[{variant.variant}]=={self.manifest.version}"
        yield from shell.chain(wheels, f"{pip} {words(*pins)}")

    def _installed_with(self, variant: Distribution) -> tuple[list[str], bool]:
        """Return the names of the candidate's distributions that a variant needs on any system,
        and whether it needs any from elsewhere."""
        wheels, extra = self.manifest.wheels, f'extra == "{variant.variant}"'
        names = list(dict.fromkeys(each.name for each in self.manifest.installed_with(variant)))
        own, needs_index = {each.name for each in wheels}, False
        for name in names:  # which grows as the loop finds more
            files = (self.folder / each.file for each in wheels if each.name == name)
            lines = {line for f in files for line in read_metadata(f).get_all("Requires-Dist", [])}
            for requirement in map(Requirement, sorted(lines)):
                needed, marker = canonicalize_name(requirement.name), str(requirement.marker)
                if "extra ==" in marker and extra not in marker:
                    continue
                needs_index |= needed not in own or bool(requirement.extras)
                if needed in own and needed not in names:
                    names.append(needed)
        return names, needs_index


def _find_links(base_url: str) -> Iterator[str]:
    """Subversion lists a folder, but does not serve its pages as HTML. A storage bucket serves the
    pages, but lists nothing. So name both the folder and its page."""
    url = urlsplit(base_url)
    yield from ("-f", base_url)
    if url.scheme != "file":
        yield from ("-f", f"{base_url}index.html")
    if url.scheme == "http":
        yield from ("--trusted-host", url.netloc)


def _for_curl(url: str) -> str:
    """curl reads brackets and braces in a URL's path as patterns."""
    path = urlsplit(url).path
    return url.removesuffix(path) + path.translate(_CURL_PATTERNS)
