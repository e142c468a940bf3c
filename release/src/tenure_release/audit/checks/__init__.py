"""The audit's checks. Add a new one to `CHECKS`."""

from collections.abc import Callable, Iterable

from tenure_release.audit.checks import files, licences, metadata, native, platform, source
from tenure_release.audit.inputs import Inputs
from tenure_release.audit.problems import Problem

# Findings are reported in this order.
CHECKS: tuple[Callable[[Inputs], Iterable[Problem]], ...] = (
    platform.check_platform,
    native.check_loadable,
    native.check_binaries,
    native.check_abi3,
    metadata.check_record,
    metadata.check_metadata,
    metadata.check_twine,
    files.check_overlap,
    source.check_source,
    files.check_size,
    licences.check_licences,
    licences.check_sbom,
    platform.check_project_platform,
    native.check_gpu_architectures,
)
