"""Compile the kernels for a variant's GPU architectures, and write the fatbin as a C array.

    make_fatbin.py KERNELS.cu VARIANT.toml LIBNVRTC LIBNVFATBIN OUT.c

NVRTC and nvFatbin stand in for nvcc, which the CUDA 12 wheels lack and which needs a C++ compiler.
"""

import ctypes
import sys
import sysconfig
import tomllib
from ctypes import byref, c_char_p, c_size_t, c_void_p
from pathlib import Path

# The program's name is stored in each cubin, so a fixed one keeps the bytes reproducible.
PROGRAM = b"tenure"


class Library:
    """One of NVIDIA's libraries, whose functions share a prefix and return a status."""

    def __init__(self, path: str, prefix: str) -> None:
        self._library = ctypes.CDLL(path)
        self._prefix = prefix

    def call(self, name: str, *arguments: object) -> None:
        if status := self._library[self._prefix + name](*arguments):
            explain = self._library[self._prefix + "GetErrorString"]
            explain.restype = c_char_p
            raise RuntimeError(f"{self._prefix}{name} failed: {explain(status).decode()}")

    def fetch(self, measure: str, copy: str, handle: c_void_p) -> bytes:
        size = c_size_t()
        self.call(measure, handle, byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        self.call(copy, handle, buffer)
        return buffer.raw


def compile_kernels(nvrtc: Library, source: bytes, target: str, output: str) -> bytes:
    """Return the "CUBIN" or the "PTX" for a target such as sm_90 or compute_90."""
    program = c_void_p()
    nvrtc.call("CreateProgram", byref(program), source, PROGRAM, 0, None, None)
    # To find its cache, NVRTC would start whatever driver is on the path.
    options = (c_char_p * 2)(f"-arch={target}".encode(), b"--no-cache")
    try:
        nvrtc.call("CompileProgram", program, len(options), options)
    except RuntimeError as error:
        log = nvrtc.fetch("GetProgramLogSize", "GetProgramLog", program).rstrip(b"\0").decode()
        sys.exit(f"error: cannot compile the kernels for {target}: {log or error}")
    code = nvrtc.fetch(f"Get{output}Size", f"Get{output}", program)
    nvrtc.call("DestroyProgram", byref(program))
    return code


def make_fatbin(nvrtc: Library, linker: Library, source: bytes, architectures: list[int]) -> bytes:
    """A cubin for each architecture, since a driver refuses PTX that is newer than itself; and
    PTX of the newest, for the GPUs that come after it."""
    fatbin = c_void_p()
    linker.call("Create", byref(fatbin), None, c_size_t(0))
    for architecture in architectures:
        cubin = compile_kernels(nvrtc, source, f"sm_{architecture}", "CUBIN")
        linker.call("AddCubin", fatbin, cubin, c_size_t(len(cubin)), b"%d" % architecture, PROGRAM)
    newest = max(architectures)
    ptx = compile_kernels(nvrtc, source, f"compute_{newest}", "PTX")
    linker.call("AddPTX", fatbin, ptx, c_size_t(len(ptx)), b"%d" % newest, PROGRAM, b"")
    return linker.fetch("Size", "Get", fatbin)


def as_c(fatbin: bytes, architectures: list[int]) -> str:
    names = " ".join(f"sm_{architecture}" for architecture in architectures)
    rows = (",".join(map(str, fatbin[at : at + 32])) for at in range(0, len(fatbin), 32))
    return (
        f'const char tn_fatbin_architectures[] = "{names}";\n'
        # This section is where cuobjdump and the audit look for GPU code.
        '__attribute__((section(".nv_fatbin"), aligned(8)))\n'
        "const unsigned char tn_fatbin[] = {\n" + ",\n".join(rows) + "};\n"
    )


def main() -> None:
    kernels, settings, nvrtc, nvfatbin, out = sys.argv[1:]
    variant = tomllib.loads(Path(settings).read_text("utf-8-sig"))
    machine = sysconfig.get_platform().removeprefix("linux-")  # in a cross-build, the wheel's
    extra = variant.get("extra-gpu-architectures", {}).get(machine, [])
    architectures = sorted([*variant["gpu-architectures"], *extra])
    fatbin = make_fatbin(
        Library(nvrtc, "nvrtc"),
        Library(nvfatbin, "nvFatbin"),
        Path(kernels).read_bytes(),
        architectures,
    )
    Path(out).write_text(as_c(fatbin, architectures))


if __name__ == "__main__":
    main()
