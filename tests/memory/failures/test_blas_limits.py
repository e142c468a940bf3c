"""OpenBLAS beside NumPy's, and under a limit on the process."""

import pytest

from support.library import run_python

pytestmark = pytest.mark.not_in("asan", "tsan", because="their shadow memory exceeds any limit")

UNDER_EACH_LIMIT = """
    import os, resource
    a = np.eye(300) * 4
    limit, field = {limit}
    def work():
        try:
            print(tn.linalg.inv(a)[0, 0] + tn.linalg.matmul(a, a)[0, 0], flush=True)
        except tn.OutOfMemory:
            print("failed", flush=True)
    for spare in range(0, 200, {step}):
        if os.fork() == 0:
            used = int(open("/proc/self/status").read().split(field)[1].split()[0]) * 1024
            resource.setrlimit(limit, (used + spare * 2**20 + 2**20, resource.RLIM_INFINITY))
            work()
            os._exit(0)
        assert os.wait()[1] == 0, spare
"""


@pytest.mark.parametrize("step", [33, pytest.param(5, marks=pytest.mark.thorough)])
@pytest.mark.parametrize("limit", ["RLIMIT_DATA, 'VmData:'", "RLIMIT_AS, 'VmSize:'"])
def test_any_limit_gives_the_answer_or_out_of_memory(limit, step):
    script = UNDER_EACH_LIMIT.format(limit=f"resource.{limit}", step=step)
    answers = run_python(script, PYTHONWARNINGS="ignore::DeprecationWarning").split()
    assert (answers[0], answers[-1], len(set(answers))) == ("failed", "16.25", 2)


@pytest.mark.parametrize("timeout", [None, "4"])
def test_loading_leaves_the_environment_unchanged_and_numpy_working(timeout):
    """A child process shows the environment that native code sees, which `os.environ` may not."""
    output = run_python(
        """
        import subprocess
        before = subprocess.check_output("env")
        a = np.ones((400, 400))
        print((a @ a)[0, 0], tn.linalg.matmul(a, a)[0, 0], (a @ a)[0, 0])
        print(subprocess.check_output("env") == before)
        """,
        OPENBLAS_THREAD_TIMEOUT=timeout,
    )
    assert output.split() == ["400.0"] * 3 + ["True"]


def test_loading_does_not_stop_or_restart_numpys_threads():
    output = run_python(
        """
        import os
        a = np.ones((400, 400))
        a @ a
        threads = set(os.listdir("/proc/self/task"))
        tn.linalg.matmul(a, a)
        print(threads - set(os.listdir("/proc/self/task")))
        """,
        OPENBLAS_THREAD_TIMEOUT=None,
        OPENBLAS_NUM_THREADS="2",
    )
    assert output == "set()\n"


def test_child_can_compute_though_another_thread_was_in_blas_at_the_fork():
    """Under a limit, callers take a lock, and the thread that holds it is not in the child."""
    output = run_python(
        """
        import os, resource, signal, threading
        from tenure._backends.blas import table
        resource.setrlimit(resource.RLIMIT_DATA, (2**34, resource.RLIM_INFINITY))
        holder = threading.Thread(target=table._Callers.lock.acquire)
        holder.start()
        holder.join()
        if os.fork() == 0:
            signal.alarm(60)
            print(tn.linalg.inv(np.eye(2) * 4)[0, 0], flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
        """,
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    assert output == "0.25\n"
