"""All the workers of a pool: which are busy, and which have died or fallen silent."""

import mmap
import os
import pickle
import select
import sys
import tempfile
from bisect import bisect_left
from time import monotonic
from typing import IO, Any, cast

from vecmarl.backends.spec import Spec
from vecmarl.pool import output, wire
from vecmarl.pool.dispatch import Runner
from vecmarl.pool.interpreter import Interpreter
from vecmarl.pool.process import WorkerProcess
from vecmarl.pool.script_state import ScriptState

_START_SECONDS = 30.0  # for the interpreter itself, however short the timeout
_CLOSE_SECONDS = 10.0
_LONGEST_POLL_SECONDS = 3600.0


class _Worker:
    """Its process is started when it is first needed, and after a death."""

    def __init__(self, number: int, envs: range, progress: "memoryview[float]") -> None:
        self.number, self.envs, self.progress = number, envs, progress
        self.process: WorkerProcess | None = None
        self.n_pending = 0
        self.last_heard = 0.0


class WorkerRunner(Runner):
    def __init__(
        self, interpreter: Interpreter, recipes: list[bytes], n_workers: int, timeout: float
    ) -> None:
        super().__init__()
        self.timeout = timeout
        self._interpreter, self._recipes = interpreter, recipes
        self._script = ScriptState(shares_packages=not interpreter.is_foreign)
        self._owner = os.getpid()
        self._spec: Spec | None = None
        self._poll = select.poll()
        self._next_check = 0.0
        self._by_descriptor: dict[int, _Worker] = {}
        self._memory = _nameless_file()
        self._header = n_workers * wire.PROGRESS_BYTES  # the tables come after it
        self._memory.truncate(self._header)
        header = mmap.mmap(self._memory.fileno(), self._header)
        borders = [len(recipes) * number // n_workers for number in range(n_workers + 1)]
        self._workers = [
            _Worker(number, range(*borders[number : number + 2]), wire.progress_of(header, number))
            for number in range(n_workers)
        ]
        self._host_of = [worker for worker in self._workers for _ in worker.envs]

    def share(self, spec: Spec, size: int) -> memoryview:
        self._memory.truncate(self._header + size)
        self._spec = spec
        for worker in self._by_descriptor.values():
            self._send(worker, "attach", spec, len(self._recipes), self._header)
        return memoryview(mmap.mmap(self._memory.fileno(), 0))[self._header :]

    def request(
        self, method: str, envs: list[int], arguments: wire.Arguments, one_by_one: bool = False
    ) -> None:
        self.pending.update(envs)
        # Until `recv` nobody listens, so output goes straight out if that is the same place.
        relays = not one_by_one or (sys.stdout, sys.stderr) != (sys.__stdout__, sys.__stderr__)
        start = 0
        while start < len(envs):
            worker = self._host_of[envs[start]]
            stop = bisect_left(envs, worker.envs.stop, start)
            part, start = envs[start:stop], stop
            if not worker.n_pending:
                worker.last_heard = monotonic()
            worker.n_pending += len(part)
            if worker.process is None and not self._start(worker):
                continue
            given = {env: arguments[env] for env in part if env in arguments}
            self._send(worker, "run_each" if one_by_one else "run", method, part, given, relays)

    def listen(self, block: bool = True) -> bool:
        # No deadline is nearer than this, and working out the true one can wait until then.
        patience = min(self._next_check - monotonic(), _LONGEST_POLL_SECONDS) if block else 0
        events = self.interrupts.wait(self._poll.poll, 1000 * patience if patience > 0 else 0)
        for descriptor, event in events:
            self._handle(self._by_descriptor[descriptor], event)
        if monotonic() >= self._next_check:
            self._check_deadlines()
        return bool(events)

    def close(self) -> None:
        if os.getpid() != self._owner:
            return
        workers, self._workers, self._host_of = self._workers, [], []
        self._by_descriptor.clear()
        self._memory.close()
        processes = [(worker.process, worker.n_pending) for worker in workers if worker.process]
        for process, is_busy in processes:
            process.ask_to_exit()
            if is_busy:
                process.close_stdin()
        deadline = monotonic() + min(self.timeout, _CLOSE_SECONDS)
        try:
            _show_last_output([process for process, _ in processes], deadline)
            for process, _ in processes:
                process.end(max(deadline - monotonic(), 0))
        finally:
            for process, _ in processes:
                process.close_pipes()

    def _start(self, worker: _Worker) -> bool:
        worker.progress[wire.ENV] = wire.NO_ENV
        worker.progress[wire.BEGAN] = worker.progress[wire.ALLOWED] = 0
        try:
            worker.process = process = WorkerProcess(self._interpreter, self._memory.fileno())
        except OSError as error:
            self._fail(worker, f"its worker could not be started: {error}")
            return False
        self._by_descriptor[process.descriptor] = worker
        self._poll.register(process.descriptor, select.POLLIN)
        packer = pickle.dumps(self._interpreter.pack)
        recipes = {env: self._recipes[env] for env in worker.envs}
        path, settings = self._interpreter.path, self._script.settings
        self._send(worker, "set_up", worker.number, path, settings, packer, recipes)
        if self._spec is not None:
            self._send(worker, "attach", self._spec, len(self._recipes), self._header)
        return True

    def _send(self, worker: _Worker, request: str, *arguments: Any) -> None:
        process = cast(WorkerProcess, worker.process)
        process.send(request, *arguments)
        if process.unsent:
            self._poll.modify(process.descriptor, select.POLLIN | select.POLLOUT)

    def _handle(self, worker: _Worker, event: int) -> None:
        process = cast(WorkerProcess, worker.process)
        if worker.progress[wire.ENV] == wire.NO_ENV:  # an environment may chatter as it hangs
            worker.last_heard = monotonic()
        if event & select.POLLOUT:
            process.flush()
            if not process.unsent:
                self._poll.modify(process.descriptor, select.POLLIN)
        messages = process.receive()
        if messages is None:
            self._discard(worker)
            return
        for kind, content in messages:
            if kind == "answer":
                envs, answers, faults = content
                self.pending.difference_update(envs)
                worker.n_pending -= len(envs)
                self.answers |= answers
                self.faults |= faults
            elif kind == "question":
                self._send(worker, "reply", self._script.answer(*content))
                worker.last_heard = monotonic()
        _show_output(messages)

    def _check_deadlines(self) -> None:
        """The timeout holds for each environment's turn, however many a worker hosts."""
        now = monotonic()
        self._next_check = now + min(self.timeout, 1.0)
        waiting = {descriptor for descriptor, _ in self._poll.poll(0)}
        for descriptor, worker in list(self._by_descriptor.items()):
            if not worker.n_pending:
                continue
            began = worker.progress[wire.BEGAN]
            allowed = self.timeout if began else max(self.timeout, _START_SECONDS)
            allowed = worker.progress[wire.ALLOWED] or allowed
            deadline = max(worker.last_heard, began) + allowed
            is_answering = descriptor in waiting and worker.progress[wire.ENV] == wire.NO_ENV
            if now < deadline or is_answering:
                self._next_check = min(self._next_check, deadline)
            else:
                self._discard(worker, f"gave no answer within the timeout of {allowed:g} s")

    def _discard(self, worker: _Worker, silence: str = "") -> None:
        process = cast(WorkerProcess, worker.process)
        self._poll.unregister(process.descriptor)
        del self._by_descriptor[process.descriptor]
        worker.process = None
        env, began, *_ = worker.progress
        ending = process.end(patience=0 if silence else 1)
        place = "" if began else " while starting (its standard error may say why)"
        place = place if env == wire.NO_ENV else f" while busy with environment {env:.0f}"
        self._fail(worker, f"its worker {silence or ending}{place}")

    def _fail(self, worker: _Worker, cause: str) -> None:
        for env in worker.envs:
            self.lost[env] = cause
            if env in self.pending:
                self.faults[env] = cause
        self.pending.difference_update(worker.envs)
        worker.n_pending = 0


def _show_output(messages: list[tuple[str, Any]]) -> None:
    for kind, content in messages:
        if kind not in ("answer", "question"):
            getattr(output, kind)(*content)


def _show_last_output(processes: list[WorkerProcess], deadline: float) -> None:
    """Passes on what the workers say as they close."""
    poll, by_descriptor = select.poll(), {process.descriptor: process for process in processes}
    for descriptor in by_descriptor:
        poll.register(descriptor, select.POLLIN)
    while by_descriptor and (left := deadline - monotonic()) > 0:
        for descriptor, _ in poll.poll(1000 * left):
            if (messages := by_descriptor[descriptor].receive()) is None:
                poll.unregister(descriptor)
                del by_descriptor[descriptor]
            _show_output(messages or [])


def _nameless_file() -> IO[bytes]:
    """Memory that has no name to leave behind: it goes with the last process that holds it."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("vecmarl"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)
