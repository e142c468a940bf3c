"""A wheel's CycloneDX SBOM (PEP 770). It has no time and no serial number, and names no engine, so
that it is the same in every build."""

import json
from collections.abc import Mapping
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tenure_release.errors import BadInput
from tenure_release.settings.components import Component
from tenure_release.settings.packaging import Target
from tenure_release.settings.project import Project

_Json = dict[str, Any]


def sbom_files(project: Project, target: Target, versions: Mapping[str, str]) -> dict[str, bytes]:
    """Return the files to add to the .dist-info folder. `versions` are the toolchain's."""
    own = _package(target.distribution, project.version, "library")
    components = [_component(target, each, versions) for each in target.components]
    requirements = (
        *(project.require_packaging().tools if target.native else ()),
        *target.build_requires,
    )
    tools = sorted({canonicalize_name(Requirement(each).name) for each in requirements})
    sbom = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "component": own | {"bom-ref": target.distribution},
            "tools": {
                "components": [
                    _package(name, versions[name], "application")
                    for name in tools
                    if name in versions
                ]
            },
        },
        "components": components,
        "dependencies": [
            {"ref": target.distribution, "dependsOn": [each["bom-ref"] for each in components]}
        ],
    }
    return {f"sboms/{target.distribution}.cdx.json": json.dumps(sbom, indent=2).encode() + b"\n"}


def _package(name: str, version: str, kind: str) -> _Json:
    return {"type": kind, "name": name, "version": version, "purl": f"pkg:pypi/{name}@{version}"}


def _component(target: Target, component: Component, versions: Mapping[str, str]) -> _Json:
    version = versions.get(component.package) or component.version
    if version is None or component.version not in (None, version):
        found = f"has {component.package} {version}" if version else f"lacks {component.package}"
        raise BadInput(
            f"packaging/{target.name}/variant.toml: {component.name}: the build {found}",
            tip="Give a `version` only for a package that is not among the build's requirements.",
        )
    return _package(component.package, version, "library") | {
        "bom-ref": f"component:{component.name}",
        "name": component.name,
        "description": component.description,
        "licenses": [{"expression": component.licence}],
        "properties": [{"name": "bundled", "value": json.dumps(component.bundled)}],
    }
