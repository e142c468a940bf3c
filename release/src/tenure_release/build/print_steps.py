"""Prints, as JSON, the steps that cibuildwheel would take with the same arguments and variables.

cibuildwheel's command line does not say which images it will use, so this asks its own code. It is
a script for cibuildwheel's environment, and imports nothing of tenure-release.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from cibuildwheel.architecture import Architecture
from cibuildwheel.errors import FatalError
from cibuildwheel.options import CommandLineArguments, Options, OptionsReaderError
from cibuildwheel.platforms import ALL_PLATFORM_MODULES, linux, native_platform


def steps(package: str, config_file: str) -> Iterator[dict[str, object]]:
    arguments = CommandLineArguments.defaults()
    arguments.package_dir, arguments.config_file = Path(package), config_file
    modules = {str(name): (name, module) for name, module in ALL_PLATFORM_MODULES.items()}
    wanted = os.environ.get("CIBW_PLATFORM") or "auto"
    if wanted not in ("auto", *modules):
        sys.exit(f"CIBW_PLATFORM cannot be {wanted!r}")
    platform, module = modules[native_platform() if wanted == "auto" else wanted]
    options = Options(platform, arguments, os.environ)
    selected = options.globals.build_selector, options.globals.architectures
    if platform != "linux":
        if identifiers := [each.identifier for each in module.get_python_configurations(*selected)]:
            yield {"identifiers": identifiers}
        return
    for step in linux.get_build_steps(options, linux.get_python_configurations(*selected)):
        architecture = Architecture(step.platform_tag.partition("_")[2])
        oci_platform = linux.ARCHITECTURE_OCI_PLATFORM_MAP[architecture].value
        yield {
            "identifiers": [each.identifier for each in step.platform_configs],
            "container": {
                "image": {"name": step.container_image, "platform": oci_platform},
                "program": step.container_engine.name,
                "create_args": step.container_engine.create_args,
                "disable_host_mount": step.container_engine.disable_host_mount,
            },
        }


if __name__ == "__main__":
    try:
        print(json.dumps(list(steps(*sys.argv[1:]))))
    except (FatalError, OptionsReaderError, ValueError) as error:
        sys.exit(f"error: {error}")
