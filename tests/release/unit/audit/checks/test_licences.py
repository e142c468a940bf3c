"""A wheel needs the licences of what it bundles. The project's own must match its settings."""

import os
import tracemalloc

import pytest

from support.release import edit
from support.release.wheels import PLAIN, assert_findings, assert_only, calling, findings
from tenure_release.settings.project import load_project

BUNDLED = """
[[component]]
name = "Zed"
description = "A library."
package = "zed"
version = "2"
licence = "MIT OR GPL-2.0-only"
licence-file = "Zed.txt"
files = ["demo.libs/libzed*"]
"""


@pytest.mark.parametrize(
    ("bundled", "licence"),
    [
        ("thing.libs/libwebpmux-0a1b2c3d.so.3", {"/licenses/LICENSE": "Ours.\n\nLIBWEBP\nTheirs."}),
        ("thing.libs/libwebpdemux-0a1b2c3d.so.2", {"/LICENSE": "It bundles libwebp, under BSD."}),
        ("thing.libs/libsodium-0a1b2c3d.so.26", {"/licenses/LICENSE.libsodium.txt": "ISC."}),
        ("thing.libs/libbrotlicommon.so.1", {"thing/THIRD_PARTY.txt": "Brotli"}),
        ("thing/.dylibs/libavcodec.so", {"/licenses/LICENSE": "FFmpeg"}),
    ],
)
def test_bundled_library_that_no_licence_mentions(wheel, library, bundled, licence):
    files = {bundled: library(), "/licenses/LICENSE": "Ours."}
    assert_findings([wheel(files | licence)], [wheel(files), "warning licence: no licence file"])


def test_files_that_may_be_licences_are_not_all_kept_in_memory(wheel, library):
    texts = {f"third_party/{each}/LICENSE": bytes(2**20) for each in range(32)}
    large = wheel(texts | {"thing.libs/libzed.so": library()})
    findings([large])  # so that imports are not counted
    tracemalloc.start()
    assert list(*findings([large])) == ["warning licence"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * 2**20


def test_adopters_wheel_is_held_to_the_indexs_rules_but_not_to_tenures(wheel, library, adopter):
    untidy = {"thing.libs/libzed.so": library(PLAIN, "-Wl,-rpath,/opt/x")}
    unshown = "Description-Content-Type: text/x-rst\n\n`open\n"
    assert_findings(
        [wheel(untidy), "warning rpath: /opt/x", "warning licence: libzed.so"],
        [wheel({}, tag="any", metadata=unshown), "error metadata: cannot be rendered"],
        project=adopter,
    )


@pytest.fixture
def own(wheel, library, demo):
    """Makes the demo's main wheel, which bundles a library, with some files changed."""
    with (demo / "packaging/cpu/variant.toml").open("a") as settings:
        settings.write(BUNDLED)
    edit(demo / "release/policy.toml", "[vote]", 'licences = ["Apache-2.0", "mit"]\n[vote]')
    files = {
        "demo.libs/libzed.so": library(),
        "/licenses/Zed.txt": "Permission is granted.",
        "/sboms/tenure-demo.cdx.json": '{"components": [{"name": "Zed", "version": "2"}]}',
    }

    def make(change=None, licence="Apache-2.0", **options):
        chosen = {name: each for name, each in (files | (change or {})).items() if each is not None}
        return wheel(chosen, "tenure_demo", metadata=f"License-Expression: {licence}\n", **options)

    return make


def test_projects_wheel_is_held_to_its_settings(own, library, demo):
    cases = [
        (own(), None),
        (own({"/licenses/Zed.txt": None}), "licence"),
        (own({"demo.libs/libother.so": library()}), "licence"),
        (own({"demo.libs/libzed.so": None, "a.so": library()}), "licence"),
        (own(licence="Apache-2.0 AND LGPL-2.1-only"), "licence"),
        (own({"/sboms/tenure-demo.cdx.json": None}), "sbom"),
        (own({"/sboms/tenure-demo.cdx.json": '{"components": []}'}), "sbom"),
        (own({"a.so": library(PLAIN, "-Wl,-rpath,/opt/x")}), "rpath"),
        (own({"data": os.urandom(2**20)}), "size"),
        (own(tag="manylinux_2_34_x86_64"), "platform-tag"),
    ]
    found = findings([wheel for wheel, _ in cases], load_project(demo))
    assert list(map(list, found)) == [[f"error {check}"] if check else [] for _, check in cases]


def test_library_named_after_the_project_is_its_own(own, library, demo):
    def linking_to(name):
        file = f"lib{name}.so"
        linked = library(PLAIN, f"-Wl,-soname,{file}", name=file)
        extension = library(calling("get"), file, "-Wl,-rpath,$ORIGIN")
        return own({f"demo/{file}": linked, "demo/a.so": extension})

    found = findings([linking_to("tenure_demo_core"), linking_to("other")], load_project(demo))
    assert list(map(list, found)) == [[], ["error licence"]]


def test_licence_that_the_policy_forbids(own, demo):
    edit(demo / "release/policy.toml", ', "mit"', "")
    message = "does not allow the licence of Zed: MIT OR GPL-2.0-only"
    assert_only("error licence", message, broken=own(), project=load_project(demo))
