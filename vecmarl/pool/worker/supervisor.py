"""The process between the parent and a worker. It leaves nothing of the worker's behind.

It runs no environment's code, so it cannot hang with one. Its standard input is a pipe from the
parent, which closes however the parent ends. On Linux it adopts its orphaned descendants, so not
even a daemon gets away. It ends as the worker did, and only after all of them.
"""

import ctypes
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

_GRACE_SECONDS = 2.0
_PR_SET_CHILD_SUBREAPER = 36
_SCRATCH = "VECMARL_SCRATCH"
_SIGNALS = (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)


def supervise(scratch: str, command: list[str]) -> NoReturn:
    """Runs the worker, with a temporary folder that goes when it does.

    The worker is a new program and no bare fork, in which macOS forbids many system calls.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in _SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    os.mkdir(scratch, 0o700)
    try:
        lifeline, _ = os.pipe()  # our end stays open for as long as we live
        os.set_inheritable(lifeline, True)
        worker = os.posix_spawn(
            command[0],
            [*command, str(lifeline)],
            {**os.environ, _SCRATCH: scratch},
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
        )
        code = _wait_and_clean_up(worker, signals)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    _end_like(code)


def end_with_supervisor(lifeline: int) -> None:
    """In the worker: does the supervisor's work if that is killed."""

    def wait() -> None:
        os.read(lifeline, 1)
        _kill(descendants(os.getpid()))
        shutil.rmtree(scratch, ignore_errors=True)
        os.kill(os.getpid(), signal.SIGKILL)

    scratch = os.environ[_SCRATCH]
    os.set_inheritable(lifeline, False)
    threading.Thread(target=wait, daemon=True).start()


def _wait_and_clean_up(worker: int, signals: int) -> int:
    """The worker's exit code, once nothing of it is left."""
    watched, deadline = [0, signals], None
    while (status := _reap().get(worker)) is None:
        left = None if deadline is None else max(deadline - time.monotonic(), 0)
        ready = select.select(watched, [], [], left)[0]
        if 0 in ready:  # the parent is gone: let the worker close its environments, if it can
            watched, deadline = [signals], time.monotonic() + _GRACE_SECONDS
        elif not ready or set(os.read(signals, 256)) != {signal.SIGCHLD}:
            break
    while left_over := descendants(os.getpid()):
        if not _kill(left_over):
            break
        time.sleep(0.002)
        _reap()
    return -signal.SIGKILL if status is None else os.waitstatus_to_exitcode(status)


def _reap() -> dict[int, int]:
    statuses = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = ended[1]
    return statuses


def _kill(pids: list[int]) -> int:
    killed = 0
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
            killed += 1
    return killed


def _end_like(code: int) -> NoReturn:
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler to remove
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def descendants(root: int) -> list[int]:
    children: dict[int, list[int]] = {}
    for pid, parent in (parents_from_proc if sys.platform == "linux" else parents_from_ps)():
        children.setdefault(parent, []).append(pid)
    family = [root]
    for pid in family:
        family += children.pop(pid, [])
    return family[1:]


def parents_from_proc() -> list[tuple[int, int]]:
    pairs = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as stat:
            pairs.append((int(pid), int(stat.read().rpartition(b")")[2].split()[1])))
    return pairs


def parents_from_ps() -> list[tuple[int, int]]:
    with subprocess.Popen(["ps", "-A", "-o", "pid=", "-o", "ppid="], stdout=subprocess.PIPE) as ps:
        rows = [line.split() for line in ps.communicate()[0].splitlines()]
    return [(int(pid), int(parent)) for pid, parent in rows if int(pid) != ps.pid]
