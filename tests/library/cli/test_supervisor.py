"""Under --memory and --report a supervisor stands between the shell and the program."""

import itertools
import os
import pty
import signal
import subprocess
import sys
import termios
from pathlib import Path

import psutil
import pytest

from _tenure_run.options import Options, parse, parser
from _tenure_run.program import environment
from _tenure_run.program.interpreter import options

pytestmark = pytest.mark.slow

TENURE = [sys.executable, str(Path(sys.executable).with_name("tenure"))]

# Prints the signals that reach it, one at a time, until SIGUSR2.
LISTENER = """import os, signal
wanted = signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2, signal.SIGRTMAX
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGUSR2:
    print(number.name, flush=True)
"""

SURROUNDINGS = """import os, signal, sys
print(sys.flags, sys.warnoptions, sys._xoptions, sys.stdout.write_through, sys.argv, sys.path[0])
print(sorted(os.listdir("/proc/self/fd")), os.getpgrp() == os.getpgid(os.getppid()))
print(signal.pthread_sigmask(signal.SIG_BLOCK, []), list(map(signal.getsignal, range(1, 32))))
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def start(script, tenure=TENURE, **how):
        (tmp_path / "job.py").write_text(script)
        command = [*tenure, "run", "--memory=8GiB", "job.py"]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        how = {**pipes, "cwd": tmp_path, "text": True, **how}
        started.append(subprocess.Popen(command, **how))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def heard_after(supervisor):
    """What else the listener prints. Signals are passed on in the order of their numbers."""
    supervisor.send_signal(signal.SIGRTMAX)
    lines = list(itertools.takewhile("SIGRTMAX\n".__ne__, supervisor.stdout))
    supervisor.send_signal(signal.SIGUSR2)
    assert supervisor.wait(60) == 0
    return lines


@pytest.mark.parametrize("tenure", [TENURE, [sys.executable, "-m", "tenure"]])
def test_signal_arrives_once_whether_sent_to_the_supervisor_or_to_the_group(tenure, start):
    supervisor = start(LISTENER, tenure, process_group=0)
    supervisor.stdout.readline()
    supervisor.send_signal(signal.SIGHUP)
    assert supervisor.stdout.readline() == "SIGHUP\n"
    for send in os.killpg, os.kill, os.killpg:
        # Held back until the program has taken its own copy, so that a second could not merge.
        supervisor.send_signal(signal.SIGSTOP if send is os.killpg else 0)
        send(supervisor.pid, signal.SIGTERM)
        assert supervisor.stdout.readline() == "SIGTERM\n"
        supervisor.send_signal(signal.SIGCONT)
        supervisor.send_signal(signal.SIGRTMAX)
        assert supervisor.stdout.readline() == "SIGRTMAX\n"
    assert heard_after(supervisor) == []


def test_program_reads_the_terminal_and_gets_ctrl_c_once(start):
    keyboard, terminal = pty.openpty()
    control = termios.tcgetattr(terminal)[6][termios.VINTR]
    script = f"print(input(), flush=True)\n{LISTENER}"
    supervisor = start(script, ["setsid", "--ctty", *TENURE], stdin=terminal)
    os.write(keyboard, b"typed\n")
    assert supervisor.stdout.readline() == "typed\n"
    supervisor.stdout.readline()
    supervisor.send_signal(signal.SIGSTOP)
    os.write(keyboard, control)
    assert supervisor.stdout.readline() == "SIGINT\n"
    supervisor.send_signal(signal.SIGCONT)
    assert heard_after(supervisor) == []
    os.close(keyboard)
    os.close(terminal)


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_ctrl_z_stops_the_job_and_it_can_be_resumed(send, start):
    supervisor = start(LISTENER, process_group=0)
    program = psutil.Process(int(supervisor.stdout.readline()))
    supervisor.send_signal(signal.SIGHUP)
    supervisor.stdout.readline()  # so the supervisor is fully up
    send(supervisor.pid, signal.SIGTSTP)
    status = os.waitpid(supervisor.pid, os.WUNTRACED)[1]
    assert (os.WSTOPSIG(status), program.status()) == (signal.SIGTSTP, psutil.STATUS_STOPPED)
    send(supervisor.pid, signal.SIGCONT)
    assert heard_after(supervisor) == []


def test_signal_sent_to_tenure_by_name_cannot_be_taken_for_one_to_the_group(start):
    supervisor = start(LISTENER)
    program = int(supervisor.stdout.readline())
    for _ in range(2):  # after the first, the witness has surely started
        family = psutil.Process(supervisor.pid).children()
        supervisor.send_signal(signal.SIGHUP)
        assert supervisor.stdout.readline() == "SIGHUP\n"
    [witness] = [each for each in family if each.pid != program]
    assert (witness.name(), witness.cmdline()[0]) == ("signal-witness",) * 2
    assert heard_after(supervisor) == []


def test_killing_the_supervisor_leaves_no_process(start):
    supervisor = start("import time; print(flush=True); time.sleep(600)")
    supervisor.stdout.readline()
    supervisor.kill()
    assert supervisor.communicate(timeout=60) == ("", "")  # each of them has these pipes open


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        ("os._exit(3)", 3),
        ("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        ("os.kill(os.getpid(), signal.SIGTERM)", -signal.SIGTERM),
        ("raise KeyboardInterrupt", -signal.SIGINT),
    ],
)
def test_command_ends_as_the_program_did_and_sums_it_up(ending, status, start):
    supervisor = start(f"import os, signal; {ending}")
    last = supervisor.communicate(timeout=60)[1].splitlines()[-1]
    assert (supervisor.returncode, "of a limit of 8 GiB" in last) == (status, True)


@pytest.mark.parametrize(
    ("part", "error", "complaint"),
    [
        ("_thread.start_new_thread", "RuntimeError", "spilled pages"),
        ("_tenure_run.tree.Tree.measure", "ValueError", "cannot measure"),
        ("_tenure_run.report.watch.Watch", "MemoryError", "no report was written"),
    ],
)
def test_program_goes_on_when_a_part_of_the_supervisor_fails(part, error, complaint, tmp_path):
    (tmp_path / "job.py").write_text("import time; time.sleep(0.1); raise SystemExit(5)")
    code = (
        "from unittest.mock import Mock, patch\n"
        "patch('_tenure_run.write_back.cgroups', Mock()).start()\n"
        "patch('_thread.start_new_thread').start()\n"
        f"patch({part!r}, side_effect={error}).start()\n"
        "from _tenure_run.cli import main; main()"
    )
    arguments = ["run", "--memory=8GiB", "--spill=.", "--report=r.json", "job.py"]
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.count(complaint)) == (5, 1)


def test_reader_sees_the_end_when_the_program_closes_its_output(start):
    supervisor = start("import os; os.close(1); os.read(0, 1)")
    assert (supervisor.stdout.read(), supervisor.poll()) == ("", None)


def test_program_inherits_what_it_would_from_a_shell(tmp_path):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.close(0)

    def run(*command):
        flags = "-uOW", "ignore", "-Xfaulthandler", "-B"
        variables = {key: text for key, text in os.environ.items() if key[:3] not in ("LC_", "LAN")}
        with (tmp_path / "job.py").open() as extra:
            how = {"cwd": tmp_path, "env": variables, "pass_fds": [extra.fileno()]}
            command = [sys.executable, *flags, *command, "job.py", "-x"]
            return subprocess.check_output(command, preexec_fn=prepare, **how)

    (tmp_path / "job.py").write_text(SURROUNDINGS)
    assert run(TENURE[1], "run", "--memory=auto") == run()


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("-Im tenure -O", "-I"),
        ("-X dev -Werror -ucpass", "-X dev -W error -u"),
        ("--check-hash-based-pycs never -OO tenure -B", "--check-hash-based-pycs never -O -O"),
    ],
)
def test_interpreters_options_are_told_from_the_programs(given, kept):
    assert options(given.split()) == kept.split()


@pytest.mark.parametrize(("chosen", "used"), [(None, "system"), ("mimalloc", "mimalloc")])
def test_arrow_uses_malloc_unless_the_user_chose_a_pool(chosen, used, start, monkeypatch):
    name = "ARROW_DEFAULT_MEMORY_POOL"
    monkeypatch.setenv(name, chosen) if chosen else monkeypatch.delenv(name, raising=False)
    assert start(f"import os; print(os.environ[{name!r}])").stdout.read() == f"{used}\n"


def test_package_may_be_in_a_folder_whose_name_ld_preload_cannot_hold(tmp_path, monkeypatch):
    folder = tmp_path / "my projects: $LIB"
    folder.symlink_to(Path(environment.library("libtenure_malloc.so")).parent)
    monkeypatch.setattr(environment, "library", lambda name: str(folder / name))
    variables = environment.for_program()
    command = [sys.executable, "-c", "print('libtenure_core' in open('/proc/self/maps').read())"]
    assert subprocess.check_output(command, env=variables) == b"True\n"
    os.close(int(Path(variables["LD_PRELOAD"].split()[0]).name))


def test_quick_reading_of_the_command_line_agrees_with_argparse():
    def outcome(read, arguments):
        try:
            given = read(["run", *arguments])
        except SystemExit:
            return None
        return {name: getattr(given, name) for name in vars(Options())}

    def slowly(arguments):
        given = slow.parse_args(arguments, Options())
        given.program = given.program[given.program[:1] == ["--"] :]
        return given

    slow, words = parser(), ["--memory", "--report=r", "--spill=", "-m", "--", "-x", "a"]
    for arguments in itertools.product(words, repeat=3):
        assert outcome(parse, arguments) == outcome(slowly, arguments), arguments


def test_main_returns_the_status_to_a_caller(tmp_path):
    (tmp_path / "job.py").write_text("raise SystemExit(5)")
    code = "from tenure._cli import main; print(main(['run', '--memory=8GiB', 'job.py']))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"5\n"


def test_supervisor_starts_the_program_before_it_imports_anything_slow(tmp_path):
    (tmp_path / "job.py").write_text("")
    code = (
        "import os, sys; before = {*sys.modules}\n"
        "os.fork = lambda: sys.exit(print(*{*sys.modules} - before))\n"
        "from _tenure_run.cli import main; main()"
    )
    command = [sys.executable, "-c", code, "run", "--memory=auto", "--report=r.html", "job.py"]
    imported = {*subprocess.check_output(command, cwd=tmp_path, text=True).split()}
    slow = {"tenure", "numpy", "argparse", "enum", "json", "pathlib", "re", "subprocess", "typing"}
    assert ("_tenure_run.supervisor" in imported, imported & slow) == (True, set())
