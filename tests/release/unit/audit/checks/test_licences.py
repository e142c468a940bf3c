"""A wheel needs the licences of what it bundles. The project's own must match its settings."""

import os

import pytest

from support.release import edit
from support.release.wheels import PLAIN, assert_only, findings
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


def test_bundled_library_that_no_licence_mentions(wheel, library):
    files = {"thing.libs/libwebpmux-0a1b2c3d.so.3": library(), "/licenses/LICENSE": "Ours."}
    valid = wheel(files | {"/licenses/LICENSE": "Ours.\n\nLIBWEBP\nTheirs."})
    assert_only("warning licence", "libwebpmux", broken=wheel(files), valid=[valid])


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


def test_licence_that_the_policy_forbids(own, demo):
    edit(demo / "release/policy.toml", ', "mit"', "")
    message = "does not allow the licence of Zed: MIT OR GPL-2.0-only"
    assert_only("error licence", message, broken=own(), project=load_project(demo))
