import os
import shutil
import signal
import socket
import subprocess
import time

import psutil
import pytest

from support.release import COMMAND, MACHINE, edit, git, one, read_json, release
from tenure_release.system.files import digest


def test_wheel_is_tagged_and_tied_to_the_sdist_and_the_commit(built):
    dist = built / "dist"
    wheel, sdist = one(dist, f"*demo-1.0-py3-none-manylinux_2_28_{MACHINE}.whl"), one(dist, "*.gz")
    evidence = read_json(dist / f"evidence/{digest(wheel)}.build.json")
    assert (evidence["schema"], evidence["engine"]) == (1, "host")
    assert evidence["sdist_sha256"] == digest(sdist)
    pins = (built / "packaging/toolchain.txt").read_text()
    assert f"ziglang=={evidence['toolchain']['ziglang']}\n" in pins
    source = read_json(one(dist, "evidence/*.sdist.json"))
    assert (source["commit"], source["dirty"]) == (git(built, "rev-parse", "HEAD").strip(), False)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [(["gpuu"], "Did you mean 'gpu'?"), (["--gpu", "cpu"], "The choices are: gpu.")],
)
def test_misspelt_variant_lists_the_right_ones(demo, arguments, expected):
    release("build", *arguments, cwd=demo).assert_refused(2, f"variant {arguments[-1]!r}", expected)


def test_missing_tool_is_named(demo, tmp_path):
    release("build", cwd=demo, PATH=tmp_path).assert_refused(
        2, "git is not installed", "install git"
    )


def test_unusable_folder_is_named_with_its_setting(demo):
    file = demo / "answer.c"
    release("build", "--dist", file / "dist", cwd=demo).assert_refused(2, str(file), "--dist")
    run = release("build", cwd=demo, TENURE_RELEASE_CACHE=file)
    run.assert_refused(2, str(file), "TENURE_RELEASE_CACHE")


def test_failed_download_says_so_and_leaves_no_cache_entry(demo, tmp_path):
    with socket.socket() as closed:  # bound but not listening, so every connection is refused
        closed.bind(("127.0.0.1", 0))
        offline = {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"http://127.0.0.1:{closed.getsockname()[1]}/simple",
            "PIP_EXTRA_INDEX_URL": "",
            "PIP_FIND_LINKS": "",
            "PIP_RETRIES": 0,
            "no_proxy": "*",
        }
        run = release("build", cwd=demo, TENURE_RELEASE_CACHE=tmp_path / "cache", **offline)
    run.assert_refused(2, "cannot download the toolchain", "Check the network")
    assert not list(tmp_path.glob("cache/**/complete"))


def test_compile_error_is_shown_and_nothing_reaches_dist(demo):
    edit(demo / "answer.c", "return 2", "return two")
    release("build", "cpu", cwd=demo).assert_refused(1, "cannot build cpu", "identifier 'two'")
    assert not (demo / "dist").exists()


def test_wheel_that_fails_its_audit_does_not_reach_dist(demo):
    edit(demo / "packaging/gpu/variant.toml", "[90]", "[90, 100]")
    release("build", "gpu", cwd=demo).assert_refused(1, "gpu-architectures", "sm_100")
    assert not (demo / "dist").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_interrupted_build_leaves_no_file_and_no_process(demo, tmp_path, stop):
    started, scratch = tmp_path / "started", tmp_path / "scratch"
    scratch.mkdir()
    with (demo / "CMakeLists.txt").open("a") as cmake:
        cmake.write(
            f'file(TOUCH "{started}")\nexecute_process(COMMAND {shutil.which("sleep")} 600)'
        )
    with subprocess.Popen(
        [*COMMAND, "build"],
        cwd=demo,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        text=True,
        # A shell's background job starts with SIGINT ignored.
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),  # noqa: PLW1509
    ) as build:
        while not started.exists():
            assert build.poll() is None, build.stderr.read()
            time.sleep(0.05)
        children = psutil.Process(build.pid).children(recursive=True)
        build.send_signal(stop)
        output = build.stderr.read()
    assert (build.returncode, "Traceback" in output) == (130, False)
    assert children
    assert not [child for child in children if is_alive(child)]
    assert not (demo / "dist").exists()
    assert not list(scratch.iterdir())


def is_alive(process):
    for _ in range(100):  # a kill takes a moment
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return False
        except psutil.NoSuchProcess:
            return False
        time.sleep(0.05)
    return True


def test_experimental_variant_is_left_out_unless_it_is_named(demo):
    def chosen(*arguments):
        return release(*arguments, cwd=demo).assert_ok().stdout.splitlines()

    edit(demo / "packaging/gpu/variant.toml", "extends", "experimental = true\nextends")
    assert chosen("plan") == ['targets=["cpu"]', 'shards=["1/1"]', "pythons=[]"]
    assert chosen("matrix", "--list") == ["cpu"]
    assert chosen("matrix", "--list", "gpu") == ["gpu-simulated", "gpu-real"]
    edit(demo / "release/policy.toml", "[vote]", 'experimental-variants = ["gpu"]\n[vote]')
    assert chosen("plan")[0] == 'targets=["cpu", "gpu"]'


def test_all_wrong_settings_are_named_at_once(demo):
    (demo / "packaging/toolchain.txt").unlink()
    (demo / "packaging/build.toml").write_text('platform = "linux"\n')
    (demo / "packaging/cpu/variant.toml").write_text('[[component]]\nname = "zlib"\n')
    (demo / "packaging/gpu/variant.toml").write_text("sorce = 1\nextend = 2\n")
    missing = (f"{key} is missing" for key in ("toolchain.txt", "tools", "source", "licence"))
    run = release("build", cwd=demo)
    run.assert_refused(2, *missing, "platform must be", "'sorce'", "'extend'")
    assert run.stderr.count("several things") == 1
