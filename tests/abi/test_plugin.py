"""The shipped plugin binary, against NVIDIA's real headers and its cuobjdump."""

import ctypes
import importlib
import os
import re
import subprocess
from pathlib import Path

import pytest

from abi.machine import Companion, installed, major, plugin, plugin_section, simulator

pytestmark = pytest.mark.simulator

# The prefix of each library's symbols, its header, and its simulated stand-in.
LIBRARIES = [
    ("cu", "cuda.h", None),
    ("cublas", "cublas_api.h", "cublas"),
    ("cusolver", "cusolver*.h", "cusolver"),
    ("nccl", "nccl.h", "nccl"),
    ("nvml", "nvml.h", "nvidia-ml"),
]


def in_plugin(pattern):
    """The words that end a string. The linker keeps a name only as the end of a longer one."""
    return set(
        re.findall(rf"\b({pattern})\0", plugin_section(".rodata").decode("latin-1"), re.ASCII)
    )


def header_text(pattern):
    """From the folders that the simulator on the library path was built against."""
    folders = os.environ["LD_LIBRARY_PATH"].split(os.pathsep)
    lists = (Path(folder, f"headers-cu{major()}.txt") for folder in folders)
    listed = next((each for each in lists if each.exists()), None)
    assert listed, f"the simulator on LD_LIBRARY_PATH was not built for cu{major()}"
    headers = [h for folder in listed.read_text().splitlines() for h in Path(folder).glob(pattern)]
    text = "\n".join(header.read_text("latin-1") for header in headers)
    return re.sub(r"/\*.*?\*/|//[^\n]*", "", text, flags=re.DOTALL)


def declared(prefix, pattern):
    """The symbols that code compiled against the header binds to: cuMemAlloc_v2, not cuMemAlloc."""
    text, name = header_text(pattern), rf"{prefix}[A-Z]\w+"
    versioned = dict(
        re.findall(rf"#\s*define\s+({name})\s+(?:__CUDA_API_\w+\()?({name}_v\d)\b", text)
    )
    functions = re.findall(rf"\w[\s*]+({name})\s*\(", text)
    return {versioned.get(function, function) for function in functions}


@pytest.mark.parametrize(("prefix", "header", "companion"), LIBRARIES)
def test_every_symbol_is_nvidias_and_is_simulated(prefix, header, companion):
    wanted = in_plugin(rf"{prefix}[A-Z][a-z]\w*(?<!_t)")  # a message may name a type
    assert wanted
    assert wanted - declared(prefix, header) == set()
    library = Companion(companion).library if companion else simulator()
    assert {name for name in wanted if not hasattr(library, name)} == set()


def test_outdated_name_does_not_count_as_declared():
    assert declared("cu", "cuda.h") & {"cuMemAlloc", "cuMemAlloc_v2"} == {"cuMemAlloc_v2"}


def cuobjdump(option):
    program = installed("nvidia-cuda-cuobjdump", "bin/cuobjdump")
    return subprocess.check_output([program, option, plugin()], text=True)


def simulated_layout(kernel):
    """The offset and the size of each argument."""
    offset, size, layout = ctypes.c_size_t(), ctypes.c_size_t(), []
    ask = simulator().tenure_simulator_argument
    while ask(kernel.encode(), len(layout), ctypes.byref(offset), ctypes.byref(size)):
        layout.append((offset.value, size.value))
    return layout


def sections(pattern, text):
    """Splits `text` at each match, and names each part by the match's group."""
    parts = re.split(pattern, text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def cubin_layout(text):
    rows = re.findall(r"Ordinal\s*: (\w+)\s+Offset\s*: (\w+)\s+Size\s*: (\w+)", text)
    return [row[1:] for row in sorted(tuple(int(field, 16) for field in row) for row in rows)]


def test_each_cubin_has_the_arguments_that_the_simulator_reads():
    architectures = importlib.import_module(f"tenure_cu{major()}").driver.ARCHITECTURES.split()
    cubins = [text for text in cuobjdump("-elf").split("Fatbin ") if text.startswith("elf")]
    assert [re.search(r"arch = (\w+)", text)[1] for text in cubins] == architectures
    for text in cubins:
        kernels = {
            name.removeprefix(".nv.info."): cubin_layout(body)
            for name, body in sections(r"^(\.\S+)$", text).items()
            if name.startswith(".nv.info.")
        }
        assert set(kernels) >= in_plugin(r"tn_[a-z_]+") != set()
        assert kernels == {name: simulated_layout(name) for name in kernels}


def test_ptx_has_the_arguments_that_the_simulator_reads():
    entries = re.findall(r"\.entry (\w+)\((.*?)\)", cuobjdump("-ptx"), re.DOTALL)
    assert entries
    for name, parameters in entries:
        sizes = [int(bits) // 8 for bits in re.findall(r"\.param \.[a-z](\d+)", parameters)]
        assert sizes == [size for _, size in simulated_layout(name)], name
