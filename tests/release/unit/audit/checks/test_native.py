"""Each check on native files gets a wheel that is broken in just that way, and one that passes."""

import struct

import pytest

from support.release.wheels import (
    BARE,
    LINUX,
    LINUX_ARM,
    LOOP,
    MAC_ARM,
    PLAIN,
    assert_findings,
    assert_only,
    findings,
)
from tenure_release.settings.project import load_project


def test_executable_stack(wheel, library):
    read_write = b"\x51\xe5\x74\x64\x06\x00\x00\x00"  # a PT_GNU_STACK header's type and flags
    binary = library().replace(read_write, b"\x51\xe5\x74\x64\x07\x00\x00\x00")
    assert_only("error executable-stack", "a.so", broken=wheel({"a.so": binary}))


@pytest.mark.parametrize("name", ["libcuda.so.1", "libcuda-0a1b2c3d.so.580.65", "renamed.so"])
def test_bundled_driver(wheel, library, name):
    driver = library(PLAIN, "-Wl,-soname,libcuda.so.1") if name == "renamed.so" else library()
    files = {name: driver, "libcudart.so.13": library()}
    found = findings([wheel(files)])
    assert found == [{"error bundled-driver": f"{name} would hide the user's own CUDA driver"}]


def test_code_for_the_builders_own_cpu(wheel, library):
    native = library(LOOP, "-mcpu=haswell")
    chosen = f"""
        __attribute__((target("avx2"))) {LOOP}
        int ask(int n) {{ __asm__("cpuid" : "+a"(n) :: "ebx", "ecx", "edx"); return n; }}
    """
    others = {"baseline.so": library(LOOP), "asks.so": library(chosen), "libfor_avx2.so": native}
    assert_only(
        "error cpu-baseline",
        "-march=native",
        broken=wheel({"snowflake_fmath.so": native}),
        valid=[wheel(others)],
    )


def test_blas_symbols_without_a_prefix(wheel, library):
    prefixed = "void scipy_dgemm_(void) {}\nvoid scipy_cblas_dgemm(void) {}\n"
    files = {
        "all.so": library("void dgemm_(void) {}"),
        "one.so": library(f"{prefixed}void dlaqz0_(void) {{}}"),
        "none.so": library(prefixed),
        "user.so": library("void dgemm_(void);\nvoid done_(void) { dgemm_(); }"),
    }
    (found,) = findings([wheel(files)])
    assert list(found) == ["warning blas-symbols"]
    assert [name for name in files if name in found["warning blas-symbols"]] == ["all.so", "one.so"]


def test_build_path(wheel, library, tmp_path):
    source = "const char *where(void) { return __FILE__; }"
    mapped = library(source, f"-ffile-prefix-map={tmp_path}=.")
    assert_only(
        "warning build-path",
        f"{tmp_path}/source.c",
        broken=wheel({"a.so": library(source)}),
        valid=[wheel({"a.so": mapped})],
    )


def test_declared_gpu_architecture_that_is_missing(wheel, library, fresh_demo):
    def plugin(source):
        files = {"a.so": library(source), "/sboms/tenure-demo-gpu.cdx.json": '{"components": []}'}
        return wheel(files, "tenure_demo_gpu")

    sm_90 = (fresh_demo / "answer.c").read_text()
    assert_only(
        "error gpu-architectures",
        "sm_90",
        broken=plugin(sm_90.replace("0, 90,", "0, 80,")),
        valid=[plugin(sm_90)],
        project=load_project(fresh_demo),
    )


def test_misaligned_segment(wheel, library):
    damaged = bytearray(library())
    start, size, count = struct.unpack_from("<32xQ14xHH", damaged)
    loads = [at for at in range(start, start + size * count, size) if damaged[at] == 1]
    damaged[loads[1] + 8] ^= 8  # its offset in the file
    assert_findings([wheel({"a.so": damaged}), "error unloadable: a.so has a misaligned segment"])


def test_arm_library_must_load_with_large_pages(wheel, library):
    def linked_for(size):
        files = {"a.so": library(BARE, f"-Wl,-z,max-page-size={size}", target=LINUX_ARM)}
        return wheel(files, tag="manylinux_2_28_aarch64")

    assert_findings([linked_for(65536)], [linked_for(4096), "error unloadable: pages are 64 KiB"])


def test_android_library_is_not_held_to_the_page_size_of_linux(wheel, library):
    files = {"a.so": library(BARE, "-Wl,-z,max-page-size=16384", target=LINUX_ARM)}
    assert_findings([wheel(files, tag="android_24_arm64_v8a"), "not checked platform-tag: android"])


def test_unsigned_library_for_an_arm_mac(wheel, library):
    signature, other = struct.pack("<II", 0x1D, 16), struct.pack("<II", 0x1E, 16)
    files = {"a.dylib": library(BARE, target=MAC_ARM).replace(signature, other)}
    assert_findings([wheel(files, tag="macosx_11_0_arm64"), "error unloadable: has no signature"])


X86_FLUSH = "__builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);"


@pytest.mark.parametrize(
    ("target", "tag", "flush"),
    [
        (LINUX, "manylinux_2_28_x86_64", X86_FLUSH),
        ("x86-linux-gnu.2.28", "manylinux_2_28_i686", X86_FLUSH),
        (LINUX_ARM, "manylinux_2_28_aarch64", '__asm__ volatile("msr fpcr, %0" :: "r"(1L << 24));'),
    ],
)
def test_library_that_turns_subnormal_numbers_off_as_it_loads(wheel, library, target, tag, flush):
    """These constructors are like those of GCC's crtfastmath.o, which zig does not link in."""
    start = "__attribute__((constructor)) static void start(void)"
    on_load, on_request = (
        wheel({"a.so": library(source, target=target)}, tag=tag)
        for source in (
            f"{start} {{ {flush} }}",
            f"volatile int n;\n{start} {{ n = 1; }}\nvoid be_fast(void) {{ {flush} }}",
        )
    )
    assert_findings([on_load, "error fast-math: a.so turns subnormal numbers off"], [on_request])


def test_library_that_is_marked_for_a_newer_cpu(wheel, library):
    def marked(level):
        note = f"4, 16, 5, 0x554e47, 0xc0008002, 4, {1 << (level - 1)}, 0"
        # The linker would drop a note of the right name, so it is renamed afterwards.
        source = f'__attribute__((section(".note.gnu.propertX"))) const int n[] = {{{note}}};'
        return wheel({"a.so": library(source).replace(b"propertX", b"property")})

    assert_findings([marked(1)], [marked(3), "error cpu-baseline: needing an x86-64-v3 CPU"])
