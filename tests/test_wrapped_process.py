"""A program under `run` has the signals, streams and environment that it would have by itself."""

import os
import signal
import subprocess
import sys

import pytest

RUN = [sys.executable, "-m", "lwstune", "run", "--"]
# Prints each signal as it comes, until SIGUSR1.
LISTENER = """
import signal
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(0, flush=True)
while (number := signal.sigtimedwait(wanted, 30).si_signo) != signal.SIGUSR1:
    print(int(number), flush=True)
print(*map(int, signal.sigpending()), end="")
"""


def _catches(pid, number):
    with open(f"/proc/{pid}/status") as status:
        (mask,) = (line.split()[1] for line in status if line.startswith("SigCgt"))
    return int(mask, 16) >> (number - 1) & 1


@pytest.mark.parametrize("send, number", [(os.killpg, signal.SIGTERM), (os.kill, signal.SIGINT)])
def test_a_signal_arrives_once_whether_sent_to_run_or_to_its_group(send, number):
    terminal, its_end = os.openpty()
    command = [*RUN, sys.executable, "-c", LISTENER]
    with subprocess.Popen(
        ["setsid", "--ctty", *command], stdin=its_end, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as run:
        assert run.stdout.readline() == "0\n"
        while not _catches(run.pid, signal.SIGALRM):
            os.sched_yield()
        send(run.pid, number)
        assert run.stdout.readline() == f"{number:d}\n"
        os.kill(run.pid, signal.SIGUSR1)
        rest = run.stdout.read()
    os.close(terminal)
    os.close(its_end)
    assert rest == ""


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
def test_an_unusable_standard_error_changes_neither_output_nor_status(redirection):
    done = subprocess.run(["sh", "-c", f'"$@" {redirection}', "sh", *RUN, "echo", "mine"], capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"mine\n")


def test_pythons_locale_does_not_reach_the_program():
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))}
    done = subprocess.run([*RUN, "env"], env=plain, capture_output=True, text=True, check=True)
    assert "LWSTUNE_JOURNAL=" in done.stdout and "LC_CTYPE" not in done.stdout


def test_run_says_so_if_it_neither_learns_nor_has_sizes(cli):
    assert "nothing has been tuned into" in cli("run", "--no-learn", "--", "true").err


def test_the_plan_outlives_run_for_a_program_left_in_the_background(cli, store, tmp_path):
    path = cli("run", "--", "printenv", "LWSTUNE_PLAN", XDG_CACHE_HOME=str(tmp_path)).out.strip()
    with open(path, "rb") as plan:
        assert plan.read(8) == b"LWSTPLAN"
