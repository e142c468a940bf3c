import ctypes
import sysconfig
from pathlib import Path


def test_installed_library_answers():
    library = Path(sysconfig.get_path("platlib"), "demo/libanswer.so")
    assert ctypes.CDLL(library).answer(b"21") == 42


def test_source_is_out_of_reach():
    assert not Path("answer.c").exists()
