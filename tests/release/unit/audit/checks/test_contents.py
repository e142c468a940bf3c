"""A wheel that lacks its code, or that installs its repository's tests, is found."""

from support.release.wheels import assert_findings


def test_wheel_with_neither_files_nor_dependencies(wheel):
    nothing = {"thing/py.typed": None}
    assert_findings(
        [wheel(nothing, tag="any"), "error contents: it installs no file"],
        [wheel(nothing, tag="any", metadata="Requires-Dist: numpy\n")],
    )


def test_script_whose_module_is_absent(wheel):
    def script(*names, needs=None):
        files = dict.fromkeys(names, "") | {"/entry_points.txt": "[console_scripts]\r\nx = a.cli:f"}
        return wheel(files, tag="any", metadata=f"Requires-Dist: {needs}\n" if needs else "")

    error = "error contents: the script x runs the module a.cli, which the wheel lacks"
    assert_findings(
        [script("a/cli.py")],
        [script("thing-1.0.data/purelib/a/cli/__init__.py")],
        [script(), error],
        [script("a/__init__.py", needs="click"), error],
        [script(needs="click"), "warning contents: a dependency may have it"],
        [script(needs="a-core")],
    )


def test_stray_top_level_package(wheel):
    assert_findings(
        [wheel({"tests/__init__.py": ""}, tag="any"), "warning contents: a top-level tests"],
        [wheel({"thing/tests/__init__.py": ""}, tag="any")],
        [wheel({"build/__init__.py": ""}, "build", tag="any")],
    )
