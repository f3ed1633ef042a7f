"""The server that one player calls: it reports, and the answer is its next order.

The client's own listens on every interface, shares its port with any other, refuses a report over
4 MiB, and waits without a limit in the middle of the handshake.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any

from vecmarl.backends.unity.client import (
    UnityEnvironmentException,
    UnityMessageProto,
    UnityTimeOutException,
    grpc,
    rpc_communicator,
)
from vecmarl.backends.unity.deadline import Deadline
from vecmarl.backends.unity.images import align_images

_OK, _QUIT = 200, 400
_FAREWELL_SECONDS = 0.5
_PLAYER_ACCEPTS_BYTES = 4 << 20


class _DaemonExecutor:
    """Python joins a `ThreadPoolExecutor` at exit, where a waiting player would hold it up."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        self._jobs.put((future, function, arguments))
        return future

    def shutdown(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        for future, function, arguments in iter(self._jobs.get, None):
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)


class PlayerServer(rpc_communicator.RpcCommunicator):
    """With port 0 the system picks one as it binds, so no two players can be given the same.

    is_overdue: whether the player owes a report.
    """

    port: int

    def __init__(self, port: int, deadline: Deadline) -> None:
        self._deadline = deadline
        self._reports: SimpleQueue[UnityMessageProto] = SimpleQueue()
        self._orders: SimpleQueue[UnityMessageProto] = SimpleQueue()
        self.is_overdue = False
        super().__init__(base_port=port, timeout_wait=0)

    def create_server(self) -> None:
        self._executor = _DaemonExecutor()
        options = [("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", -1)]
        self.server = grpc.server(self._executor, options=options)
        rpc_communicator.add_UnityToExternalProtoServicer_to_server(self, self.server)
        try:
            self.port = self.server.add_insecure_port(f"127.0.0.1:{self.port}")
        except RuntimeError:
            self._executor.shutdown()
            raise OSError(f"cannot listen on port {self.port}: is it in use?") from None
        self.server.start()
        self.is_open = True

    def Exchange(self, report: UnityMessageProto, context: object) -> UnityMessageProto:
        """The one remote procedure. It runs on the server's thread."""
        self._reports.put(report)
        goes_on = self.is_open and report.header.status == _OK
        return self._orders.get() if goes_on else _message(_QUIT)

    def initialize(self, inputs: Any, check_alive: Callable[[], None]) -> Any:
        greeting = self._receive(check_alive).unity_output
        self._package_version = greeting.rl_initialization_output.package_version
        self._orders.put(_message(_OK, inputs))
        self._receive(check_alive)
        return greeting

    def exchange(self, inputs: Any, check_alive: Callable[[], None]) -> Any:
        """The next report, or `None` if the player is quitting."""
        self._orders.put(order := _message(_OK, inputs))
        try:
            report = self._receive(check_alive)
        except (UnityEnvironmentException, UnityTimeOutException) as error:
            if (size := order.ByteSize()) > _PLAYER_ACCEPTS_BYTES:
                raise ValueError(
                    f"a player quits on more than 4 MiB of actions and side channel messages at "
                    f"once, and these were {size:,} bytes"
                ) from error
            raise
        if report.header.status != _OK:
            return None
        align_images(report.unity_output.rl_output.agentInfos, self._package_version)
        return report.unity_output

    def close(self) -> None:
        """Tells the player to quit, which takes the Editor out of Play, and frees the port."""
        if self.is_open:
            self.is_open = False
            self._orders.put(_message(_QUIT))
            self.server.stop(_FAREWELL_SECONDS).wait(10 * _FAREWELL_SECONDS)
            self._executor.shutdown()

    def _receive(self, check_alive: Callable[[], None]) -> UnityMessageProto:
        def attempt(seconds: float) -> Any:
            try:
                return self._reports.get(timeout=seconds)
            except Empty:
                return check_alive()

        self.is_overdue = True
        report = self._deadline.wait(attempt)
        if report is None:
            try:
                self.poll_for_timeout()  # which, given no time, raises with Unity's hints
            except UnityTimeOutException as hints:
                raise UnityTimeOutException(
                    f"the player gave no answer within the timeout of "
                    f"{self._deadline.timeout:g} s. {hints}"
                ) from None
        self.is_overdue = False
        return report


def _message(status: int, inputs: Any = None) -> UnityMessageProto:
    return UnityMessageProto(header={"status": status}, unity_input=inputs)
