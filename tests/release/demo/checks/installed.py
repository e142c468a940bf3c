import ctypes
import os
import sysconfig
from pathlib import Path


def test_installed_library_answers():
    library = Path(sysconfig.get_path("platlib"), "demo/libanswer.so")
    assert ctypes.CDLL(library).answer(b"21") == 42


def test_source_is_out_of_reach():
    assert not Path("answer.c").exists()


def test_card_is_sound_if_there_is_one():
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    on_card = os.environ["MATRIX_VARIANT"] == "gpu" and not Path(folders[0], "demo-driver").exists()
    assert not (on_card and Path(folders[0], "demo-card").read_text() == "broken")
