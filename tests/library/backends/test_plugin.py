"""Choosing a plugin. The plugins here are metadata only, so loading one fails the test."""

import importlib.metadata

import pytest

import tenure as tn
from tenure._backends.cuda import runtime


@pytest.fixture
def install(tmp_path, monkeypatch):
    def entry_points(group):
        found = importlib.metadata.distributions(path=[str(tmp_path)])
        return [entry for each in found for entry in each.entry_points.select(group=group)]

    def add(variant, version=tn.__version__):
        folder = tmp_path / f"tenure_{variant}-{version}.dist-info"
        folder.mkdir()
        (folder / "METADATA").write_text(f"Name: tenure-{variant}\nVersion: {version}\n")
        (folder / "entry_points.txt").write_text(f"[tenure.cuda]\n{variant} = absent_{variant}\n")

    monkeypatch.setattr(importlib.metadata, "entry_points", entry_points)
    monkeypatch.setattr(runtime, "_runtime", None)
    monkeypatch.delenv("TENURE_CUDA", raising=False)
    return add


def test_without_a_plugin_there_are_no_devices_and_asking_gives_the_command(install, capsys):
    assert tn.cuda.devices() == []
    with pytest.raises(tn.TenureError, match=r'pip install "tenure\[cu13\]"'):
        tn.zeros(1, device="cuda:0")
    tn.show_config()
    assert "not usable: no CUDA plugin" in capsys.readouterr().out


def test_stale_plugin_is_refused_before_its_code_loads(install):
    install("cu13", "0.0.1")
    with pytest.raises(tn.TenureError, match=r"tenure-cu13 0\.0\.1 does not match") as caught:
        tn.cuda.devices()
    assert f'"tenure-cu13=={tn.__version__}"' in str(caught.value)


def test_two_plugins_need_a_choice(install):
    install("cu12")
    install("cu13")
    with pytest.raises(tn.TenureError, match="TENURE_CUDA=cu12 or TENURE_CUDA=cu13"):
        tn.cuda.devices()


@pytest.mark.parametrize("choice", ["cu12", "12", "CU12"])
def test_variable_picks_the_plugin(choice, install, monkeypatch):
    install("cu12")
    install("cu13")
    monkeypatch.setenv("TENURE_CUDA", choice)
    with pytest.raises(tn.TenureError, match="tenure-cu12 cannot be loaded"):
        tn.cuda.devices()


def test_choice_of_a_missing_plugin_lists_the_installed_ones(install, monkeypatch):
    install("cu13")
    monkeypatch.setenv("TENURE_CUDA", "cu11")
    with pytest.raises(tn.TenureError, match="installed: cu13"):
        tn.cuda.devices()
