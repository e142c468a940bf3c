"""What pip and uv make of the wheels, in fresh environments."""

import itertools
import os
import subprocess
import sys
import venv
import zipfile

import pytest

from support.release import ROOT, one, release
from tenure_release.archives.packing import repack_wheel
from tenure_release.environments.venvs import cached_downloads

PINS = ROOT / "ci/constraints.txt"
PLUGINS = ("cu12", "cu13", "mkl")

# Every installed file is as its RECORD says.
WHOLE = """
import base64, hashlib, importlib.metadata
for each in importlib.metadata.distributions():
    for file in each.files if each.name.startswith("tenure") else ():
        if file.hash:
            found = base64.urlsafe_b64encode(hashlib.sha256(file.read_binary()).digest())
            assert found.decode().rstrip("=") == file.hash.value, file
"""
SOLVE = "import tenure as tn; print(tn.linalg.solve([[2.0]], [3.0])[0]); tn.show_config()"


class Place:
    """An environment that gets files only from `folders`, so no index is asked for our names."""

    def __init__(self, installer, folder, folders):
        venv.create(folder, symlinks=True)
        self.folder, self.installer, self.python = folder, installer, folder / "bin/python"
        self.sources = ["--no-index", *(f"--find-links={each}" for each in folders)]

    def manage(self, action, *arguments):
        pip = ["pip", "--isolated", "--python", self.python, action]
        pip += {"install": ["--no-compile"], "uninstall": ["--yes"]}[action]
        uv = ["uv", "--offline", "--no-config", "pip", action, "--python", self.python]
        command = [sys.executable, "-m", *(pip if self.installer == "pip" else uv)]
        command += [*(self.sources if action == "install" else ()), *arguments]
        env = {"PATH": os.environ["PATH"], "UV_CACHE_DIR": str(self.folder.parent / "uv")}
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    def run(self, code, **variables):
        done = subprocess.run(
            [self.python, "-c", code], env=variables, capture_output=True, text=True, check=False
        )
        return done.stdout + done.stderr

    def assert_works(self, *plugins):
        assert self.run(WHOLE) == ""
        assert self.run(SOLVE).startswith("1.5\n")
        for name in plugins:
            output = self.run(SOLVE, **{"TENURE_BLAS" if name == "mkl" else "TENURE_CUDA": name})
            assert output.startswith("1.5\n")
            assert ("Math Kernel Library" in output) == (name == "mkl")
            assert self.run(f"import tenure_{name}") == ""


@pytest.fixture(params=["pip", "uv"])
def fresh(request, tmp_path, dist):
    """Given what else must be there to be found."""

    def make(*requirements):
        others = cached_downloads("the wheels' dependencies", ["numpy", *requirements], PINS)
        return Place(request.param, tmp_path / "environment", [dist, others])

    return make


@pytest.mark.parametrize("pair", list(itertools.combinations(PLUGINS, 2)), ids="-".join)
def test_plugins_install_alone_and_together_and_leave_each_other_whole(fresh, pair):
    environment = fresh("mkl>=2026,<2027")
    environment.manage("install", "tenure")
    environment.assert_works()
    for stays, goes in pair, pair[::-1]:
        environment.manage("install", f"tenure-{stays}", f"tenure-{goes}")
        environment.assert_works(*pair)
        environment.manage("uninstall", f"tenure-{goes}")
        environment.assert_works(stays)
        assert "ModuleNotFoundError" in environment.run(f"import tenure_{goes}")
    environment.manage("uninstall", f"tenure-{pair[1]}")
    environment.assert_works()


@pytest.mark.parametrize("plugin", ["cu13", "mkl"])
def test_stale_plugin_is_refused_with_the_command_that_mends_it(fresh, dist, tmp_path, plugin):
    current = one(dist, f"tenure_{plugin}-*.whl")
    version = current.name.split("-")[1]
    old = tmp_path / current.name.replace(version, "0.0.1")
    with zipfile.ZipFile(current) as source, zipfile.ZipFile(old, "w") as archive:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("METADATA"):
                content = content.replace(version.encode(), b"0.0.1")
            archive.writestr(name.replace(version, "0.0.1"), content)
    environment = fresh()
    environment.manage("install", "tenure")
    environment.manage("install", "--no-deps", repack_wheel(old, tmp_path / "old", metadata={}))

    blas = {"TENURE_BLAS": "mkl"} if plugin == "mkl" else {}
    output = environment.run("import tenure; tenure.show_config()", **blas)
    assert f"tenure-{plugin} 0.0.1 does not match tenure {version}" in output
    mend = ["--force-reinstall", "--no-deps", f"tenure-{plugin}=={version}"]
    assert 'Run: pip install {} {} "{}"'.format(*mend) in output
    environment.manage("install", *mend)
    assert "does not match" not in environment.run("import tenure; tenure.show_config()", **blas)


@pytest.mark.parametrize("major", [12, 13])
def test_extra_resolves_to_the_plugin_cupy_and_nvidias_libraries(fresh, major):
    environment = fresh(f"cupy-cuda{major}x[ctk]", f"nvidia-nccl-cu{major}")
    output = environment.manage("install", "--dry-run", f"tenure[cu{major}]")
    chosen = output.rpartition("Would install")[2].replace("_", "-")
    for name in f"tenure-cu{major}", f"cupy-cuda{major}x", "cublas", "cusolver", f"nccl-cu{major}":
        assert name in chosen


def test_mkl_passes_the_linear_algebra_tests(dist):
    run = release("matrix", "mkl", cwd=dist.parent).assert_ok()
    assert "1 passed, 0 failed, 0 not run" in run.stdout
