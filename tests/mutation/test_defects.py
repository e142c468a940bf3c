"""The self-test is slow, so that its defects still fit the source is checked here."""

import shutil

import pytest

from mutation.defects import DEFECTS
from support.release import ROOT
from tenure_release.settings.matrix import load_matrix
from tenure_release.settings.project import load_project


@pytest.mark.parametrize("name", DEFECTS)
def test_defect_can_be_planted_and_has_a_cell(name, tmp_path):
    defect = DEFECTS[name]
    (tmp_path / defect.file).parent.mkdir(parents=True)
    shutil.copy(ROOT / defect.file, tmp_path / defect.file)
    defect.plant(tmp_path)
    assert (tmp_path / defect.file).read_text() != (ROOT / defect.file).read_text()
    profile = load_matrix(load_project(ROOT)).profiles[defect.profile]
    assert defect.cell in [cell.name for cell in profile.cells]
