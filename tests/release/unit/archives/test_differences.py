from support.release import release, wheels
from tenure_release.archives.packing import repack_wheel
from tenure_release.environments.toolchain import toolchain_for
from tenure_release.settings.project import load_project


def test_difference_is_given_by_member_and_place(tmp_path, fresh_demo):
    project = load_project(fresh_demo)
    variables = toolchain_for(project.packaging, project.packaging.main).variables

    def build(name, files):
        (tmp_path / name).mkdir()
        source = f'const char *when(void) {{ return "on {name}day"; }}'
        files = {"a.so": wheels.compile_library(tmp_path, variables, source)} | files
        wheel = wheels.pack(tmp_path / name, files | {"a.py": f"same\nday = '{name}'\n"})
        return repack_wheel(wheel, tmp_path / name / "out", metadata={})

    first, second = build("Mon", {"extra": ""}), build("Sun", {})
    run = release("diff", first, second)
    assert run.status == 1
    extra, text, native = run.stdout.splitlines()
    assert extra == "extra: only in the first"
    assert text == """a.py: line 2 has "day = 'Mon'", then "day = 'Sun'\""""
    assert native.startswith(r"a.so: in section .rodata, byte 3 starts b'Monday\x00', then b'Sun")
    release("diff", first, first).assert_ok()

    release("diff", first.parent, first.parent).assert_ok()
    (first.parent / "zed.whl").touch()
    run = release("diff", first.parent, second.parent)
    lines = run.stdout.splitlines()
    assert (run.status, lines[0]) == (1, f"{first.name}: {extra}")
    assert lines[3:] == [f"zed.whl is not in {second.parent}"]
