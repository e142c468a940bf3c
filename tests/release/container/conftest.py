"""The real cibuildwheel on real Docker, in an image that is made here: `nox -s container`."""

import subprocess
import sys

import pytest

from support.release import release
from support.release.image import PYTHONS, require_image


@pytest.fixture(scope="session")
def image():
    return require_image("{}.{}".format(*sys.version_info))


@pytest.fixture(scope="session")
def in_docker(image):
    """The options for a build in the image. With these, nothing can be pulled."""
    return "--engine=docker", f"--image={image}", "--pull-timeout=0"


@pytest.fixture(scope="session")
def offline(tmp_path_factory):
    """cibuildwheel's variables for a container that has a folder of wheels and no network."""
    wheels = tmp_path_factory.mktemp("wheels")
    download = [sys.executable, "-m", "pip", "download", "--quiet", f"--dest={wheels}"]
    subprocess.run([*download, "setuptools", "setuptools-scm"], check=True)
    installers = "PIP_NO_INDEX=1", "PIP_FIND_LINKS=/wheels", "UV_OFFLINE=1", "UV_FIND_LINKS=/wheels"
    arguments = " ".join(f"--env={each}" for each in installers)
    return {
        "CIBW_BUILD": " ".join(f"cp{each.replace('.', '')}-manylinux*" for each in PYTHONS),
        "CIBW_ARCHS": "x86_64",
        "CIBW_CONTAINER_ENGINE": "docker; disable_host_mount: true; "
        f"create_args: --network=none '--volume={wheels}:/wheels:ro' {arguments}",
    }


@pytest.fixture
def build_offline(image, offline):
    """Builds a project without packaging/ with the default engine, which never pulls."""

    def build(root, **variables):
        settings = offline | {"TENURE_RELEASE_ENGINE": "auto"} | variables
        return release("build", f"--image={image}", cwd=root, **settings)

    return build
