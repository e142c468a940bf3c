import pytest

from support.examples import ON_A_GPU, WITH_DASK, WITH_SCIPY, check_examples, pages
from support.gpu import is_simulated

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("page", sorted({*pages()} - {*ON_A_GPU, *WITH_DASK, *WITH_SCIPY}))
def test_examples_print_what_the_page_says(page, tmp_path):
    check_examples(page, tmp_path)


@pytest.mark.parametrize("page", ON_A_GPU)
def test_examples_on_a_gpu(page, gpu, tmp_path):
    double = "from doubles import cupy_kernels; cupy_kernels.install()"
    check_examples(page, tmp_path, double if is_simulated() else "")
