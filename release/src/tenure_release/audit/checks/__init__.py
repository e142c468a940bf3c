"""The audit's checks. Add a new one to `CHECKS`."""

from collections.abc import Callable, Iterable

from tenure_release.audit.checks import (
    contents,
    files,
    libraries,
    licences,
    metadata,
    native,
    platform,
    python,
    source,
)
from tenure_release.audit.inputs import Inputs
from tenure_release.audit.problems import Problem

# Findings are reported in this order.
CHECKS: tuple[Callable[[Inputs], Iterable[Problem]], ...] = (
    platform.check_tags,
    platform.check_architecture,
    platform.check_oldest_system,
    libraries.check_libraries,
    libraries.check_symbols,
    native.check_loadable,
    native.check_binaries,
    native.check_build_machine_paths,
    python.check_modules,
    python.check_abi3,
    contents.check_contents,
    contents.check_scripts,
    metadata.check_record,
    metadata.check_metadata,
    files.check_overlap,
    source.check_source,
    source.check_same_metadata,
    source.check_same_modules,
    files.check_size,
    files.check_file_names,
    licences.check_licences,
    licences.check_sbom,
    platform.check_project_platform,
    native.check_gpu_architectures,
)
