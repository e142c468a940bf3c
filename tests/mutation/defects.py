"""Each defect is one edit of the real source, with the cell that must fail and what it must say."""

import re
from typing import NamedTuple

CORE = "src/native/core"


class Defect(NamedTuple):
    file: str
    original: str
    mutated: str
    cell: str
    symptom: str  # a pattern for the cell's log or verdict, so that a chance failure does not count
    profile: str = "quick"

    @property
    def build_arguments(self):
        """Build only the wheels that the cell installs."""
        arguments = list({"cpu", self.cell.partition("-")[0]})
        arguments += ["--platform=aarch64"] * ("-aarch64" in self.cell)
        if free_threaded := re.search(r"-py3\.(\d+t)", self.cell):
            arguments.append(f"--abi=cp3{free_threaded[1]}")
        return arguments

    def plant(self, root):
        text = (root / self.file).read_text()
        if text.count(self.original) != 1:
            raise ValueError(f"{self.file} must have this exactly once:\n{self.original}")
        (root / self.file).write_text(text.replace(self.original, self.mutated))


DEFECTS = {
    "a free skipped on an error path": Defect(
        f"{CORE}/allocator/file_source.c",
        "    free(new);\n    if (range) {",
        "    if (range) {",
        "cpu",
        r"(?s)LeakError.*bytes from malloc.*sweep_failures: step \d+ failed",
    ),
    "a leaked reference": Defect(
        f"{CORE}/python/numpy_hook.c",
        "    Py_XDECREF(token);\n    return previous;",
        "    return previous;",
        "cpu",
        r"(?s)LeakError.*Python objects",
    ),
    "64 bytes leaked every 100th call": Defect(
        f"{CORE}/python/numpy_hook.c",
        "    Py_IncRef(dtype);",
        """    static unsigned calls;
    void *volatile lost = ++calls % 100 ? NULL : __builtin_malloc(64);
    (void)lost;
    Py_IncRef(dtype);""",
        "cpu",
        r"LeakError.* leaks 0\.\d+ bytes per call",
    ),
    "a leaked descriptor": Defect(
        f"{CORE}/os/disk.c",
        "(void)close(checked(file));",
        "",
        "cpu",
        r"LeakError.* leaks descriptors",
    ),
    "an untouched mapping": Defect(
        f"{CORE}/os/pages.c",
        "(void)munmap((void *)start, *base - start);",
        "",
        "cpu",
        r"(?s)LeakError.*bytes of mappings",
    ),
    "a one-byte overrun": Defect(
        f"{CORE}/allocator/allocator.c",
        "memset((void *)allocation.address, 0, dirty);",
        "memset((void *)allocation.address, 0, dirty + 1);",
        "cpu-guard",
        r"an array of (\d+) bytes, .* was written past its end, at byte \1",
    ),
    "a one-byte read past the end": Defect(
        "src/native/blas/products.c",
        "    int64_t info = BY_TYPE(POTRF, 0, 0);\n",
        "    int64_t info = BY_TYPE(POTRF, 0, 0);\n"
        "    (void)*(volatile char *)tn_item_at(call, a, 0, a.columns);\n",
        "cpu-asan",
        r"(?s)AddressSanitizer: use-after-poison.*READ of size 1.* in potrf",
        "release",
    ),
    "a signed overflow": Defect(
        f"{CORE}/heap/slab.c",
        "UINT32_MAX / width + 1,",
        "UINT32_MAX / width + 1 + (uint32_t)(((int)width * INT32_MAX + 1) % 2 == 0),",
        "cpu-asan",
        r"runtime error: signed integer overflow",
        "release",
    ),
    "reuse under a lease": Defect(
        "src/tenure/_array/leases.py",
        "        self._data = data\n",
        "",
        "cpu",
        # With some seeds, the model's test comes first to such a view, whose pages are gone.
        r"FAILED \S+::test_view_keeps_its_values_after_scope_exit|line \d+ in contents_agree",
    ),
    "a missing lock": Defect(
        f"{CORE}/allocator/recent.h",
        "    tn_recent_bin *own = tn_recent_try_bin();\n",
        "    tn_recent_bin *own = tn_recent_own_bin();\n",
        "cpu-tsan",
        r"(?s)ThreadSanitizer: (data race|SEGV).*allocator/recent\.[ch]| was freed twice",
        "release",
    ),
    "a missing lock on the member list": Defect(
        f"{CORE}/python/handle_type.c",
        "    tn_lock_unless_gil(handle->lock);\n",
        "",
        "cpu-tsan-py3.14t",
        r"(?s)ThreadSanitizer: data race.* move \S*handle_type\.c",
        "release",
    ),
    "a missing stream wait": Defect(
        "src/tenure/_storage/cuda/device_memory.py",
        "self._pool_stream.wait_for(stream)",
        "pass",
        "cu13-simulated",
        r"FAILED \S+::test_streams_churn_without_corruption",
    ),
    "a leaked CUDA event": Defect(
        "src/native/cuda/work.c",
        "tn_leave(tn_cu.EventDestroy(PyCapsule_GetPointer(capsule, EVENT_CAPSULE)));",
        "tn_leave(CUDA_SUCCESS);",
        "cu12-simulated",
        r"the driver's events|FAILED \S+::test_every_call_can_fail",
    ),
    "leaked LAPACK scratch": Defect(
        "src/native/blas/module.c",
        "    while (work.held > 0) {",
        "    work.held -= result != Py_None && work.held == 3; /* a singular matrix's pivots */\n"
        "    while (work.held > 0) {",
        "cpu",
        r"(?s)the ledger \(bytes, blocks\) went from.*FAILED \S+test_leaks",
    ),
    "a scratch file left behind": Defect(
        f"{CORE}/os/disk.c",
        "open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);",
        "mkostemp(name, O_CLOEXEC);",
        "cpu",
        r"tenure-\w{6}",
    ),
    "a fixed page size": Defect(
        f"{CORE}/os/platform.h",
        "return (size_t)getpagesize();",
        "return 4096;",
        "cpu-aarch64-16k",
        r"FAILED \S+::test_trim_keeps_the_neighbours_of_freed_arrays",
        "release",
    ),
    # A whole file that is built for one never gets past the audit.
    "one instruction for a newer CPU": Defect(
        f"{CORE}/python/numpy_hook.c",
        "    Py_IncRef(dtype);",
        '    __asm__ volatile("vzeroupper");\n    Py_IncRef(dtype);',
        "cpu-no-avx",
        r"Illegal instruction",
        "release",
    ),
}
