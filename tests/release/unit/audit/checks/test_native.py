"""Each check on native files gets a wheel that is broken in just that way, and one that passes."""

import pytest

from support.release.wheels import LOOP, PLAIN, assert_only, findings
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
