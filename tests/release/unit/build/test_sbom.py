import json
import zipfile

from support.release import edit, one, release


def test_sbom_has_the_versions_of_the_build(demo):
    with (demo / "packaging/cpu/variant.toml").open("a") as settings:
        settings.write('[[component]]\nname = "libc"\ndescription = "Headers."\n')
        settings.write('package = "ziglang"\nlicence = "mit"\n')
    release("build", "cpu", cwd=demo).assert_ok()
    with zipfile.ZipFile(one(demo, "dist/*.whl")) as wheel:
        sbom = json.loads(wheel.read("tenure_demo-1.0.dist-info/sboms/tenure-demo.cdx.json"))
    (component,) = sbom["components"]
    assert f"ziglang=={component['version']}\n" in (demo / "packaging/toolchain.txt").read_text()
    assert component["licenses"] == [{"expression": "MIT"}]
    edit(demo / "packaging/cpu/variant.toml", "ziglang", "absent")
    release("build", "cpu", cwd=demo).assert_refused(2, "libc: the build lacks absent")
