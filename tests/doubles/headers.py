"""NVIDIA's real headers for a CUDA major. They come only inside wheels, gigabytes in all, so each
wheel is fetched once, its headers are kept in a cache, and the wheel is thrown away."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path

# Beside the libraries that the variant's settings name, at the versions of cuda-toolkit 12.9.1 and
# 13.0.3. The runtime's headers are already in a variant's toolchain.
WHEELS = {
    12: (
        "nvidia-cuda-nvcc-cu12==12.9.86",  # for crt/
        "nvidia-cuda-cccl-cu12==12.9.27",
        "nvidia-nvml-dev-cu12==12.9.79",
    ),
    13: (
        "nvidia-cuda-crt==13.0.88",
        "nvidia-cuda-cccl==13.0.85",
        "nvidia-nvml-dev==13.0.87",
    ),
}


def include_folders(major):
    """One folder for each wheel, fetched if it is not in the cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenure-headers"
    cache.mkdir(parents=True, exist_ok=True)
    settings = Path(__file__).resolve().parents[2] / f"packaging/cu{major}/variant.toml"
    components = tomllib.loads(settings.read_text())["component"]
    libraries = ("{package}=={version}".format(**each) for each in components if "version" in each)
    return [cached(pin, cache / pin.replace("==", "-")) for pin in (*WHEELS[major], *libraries)]


def cached(pin, folder):
    """A folder that exists is complete. The lock only saves a second build the download."""
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            scratch = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(scratch, ignore_errors=True)  # what a killed build left
            try:
                extract(download(pin, scratch), scratch / "include")
                (scratch / "include").rename(folder)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    return folder


def download(pin, folder):
    print(f"fetching the headers of {pin}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as environment:
        # A toolchain has no pip of its own.
        if not (pip := shutil.which("pip")):
            run([sys.executable, "-m", "venv", environment], pin)
            pip = Path(environment, "bin/pip")
        options = ("--no-deps", "--no-cache-dir", "--no-input", "--only-binary=:all:")
        run([pip, "download", "--disable-pip-version-check", *options, "-d", folder, pin], pin)
    (wheel,) = folder.glob("*.whl")
    return wheel


def run(command, pin):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        lines = (done.stdout + done.stderr).strip().splitlines()
        sys.exit(
            f"error: cannot download {pin}, whose headers the simulator is compiled against.\n"
            f"{lines[-1] if lines else f'pip ended with status {done.returncode}'}\n"
            "Check the network and the index in pip's configuration file, then run again."
        )


def extract(wheel, folder):
    """Keep what lies under the wheel's nvidia/NAME/include/."""
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            parts = member.filename.split("/")
            if parts[2:3] == ["include"] and not member.is_dir():
                member.filename = "/".join(parts[3:])
                archive.extract(member, folder)
