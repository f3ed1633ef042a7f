"""A Unity player's side of the ML-Agents protocol 1.5.0. It dials loopback only.

`--scene` is JSON with the keywords of `Scene` and those of `Player`. `--log` gets a line of JSON
for the launch, for each report and for each order.
"""

import argparse
import contextlib
import io
import json
import math
import os
import struct
import sys
import time
import uuid

import grpc
from mlagents_envs.communicator_objects import unity_to_external_pb2_grpc as service
from mlagents_envs.communicator_objects.observation_pb2 import ObservationProto
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from unity_engine import Academy
from unity_scene import Scene

RESET = 1
ENGINE = uuid.UUID("e951342c-4f7e-11ea-b238-784f4387d1f7")
PARAMETERS = uuid.UUID("534c891e-810f-11ea-a9d0-822485860400")
STATS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")
SETTINGS = ["width", "quality_level", "time_scale", "target_frame_rate", "capture_frame_rate"]


class Player:
    """The process around the engine.

    version: of the ML-Agents package. From 3 on, images have their channels first.
    sensors: by behaviour, what it has beside `body`, as the keywords of `sense`.
    trouble: by tick, "crash", "hang" or "quit". At tick -1 it hangs in the handshake.
    meeting: `[folder, n]`. It calls only once that many players have started.
    stats: how many values of the statistic `tick` go with each report.
    """

    def __init__(
        self, options, version="2.0.1", sensors=None, trouble=None, meeting=None, stats=1, **_
    ):
        self.options, self.version, self.n_stats = options, version, stats
        self.sensors, self.trouble = sensors or {}, trouble or {}
        self.announced, self.sensed = set(), {}
        if meeting:
            folder, count = meeting
            os.mkdir(os.path.join(folder, str(os.getpid())))
            while len(os.listdir(folder)) < count:
                time.sleep(0.05)
        # Like the engine's, this channel accepts 4 MiB at most.
        address = f"127.0.0.1:{options.mlagents_port}"
        channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self.stub = service.UnityToExternalProtoStub(channel)

    def run(self):
        greeting = UnityMessageProto()
        hello = greeting.unity_output.rl_initialization_output
        hello.communication_version, hello.package_version = "1.5.0", self.version
        hello.capabilities.baseRLCapabilities = True
        # Waiting for the server stands for the person who presses Play after it has started.
        given = self.call(greeting, wait_for_ready=True).rl_initialization_input
        self.log(seed=given.seed, num_areas=given.num_areas, arguments=sys.argv[1:])
        self.make_trouble(-1)
        self.obey(self.call(UnityMessageProto()).rl_input, {})
        self.academy = Academy(self.exchange)
        scene = Scene(self.academy, given.seed, **self.options.scene)
        while True:
            self.make_trouble(self.academy.total_steps)
            scene.fixed_update()
            self.academy.tick()
            end = time.thread_time() + self.options.tick_seconds
            while time.thread_time() < end:
                pass

    def make_trouble(self, tick):
        trouble = self.trouble.get(str(tick))
        if trouble == "crash":
            os._exit(7)
        if trouble == "hang":
            time.sleep(600)
        if trouble == "quit":
            self.call(UnityMessageProto(), status=400)
            sys.exit()

    def call(self, message, status=200, **options):
        message.header.status = status
        answer = self.stub.Exchange(message, **options)
        if answer.header.status != 200:
            self.log(quit=True)
            sys.exit()
        return answer.unity_input

    def exchange(self, records):
        self.log(report=records)
        message, deciding = UnityMessageProto(), {}
        for record in records:
            self.write(message.unity_output, **record)
            if record["event"] == "decides":
                deciding.setdefault(record["behaviour"], []).append(record["id"])
        stat = struct.pack("<i4sfi", 4, b"tick", self.academy.total_steps, 0)
        frame = STATS.bytes_le + struct.pack("<i", len(stat)) + stat
        message.unity_output.rl_output.side_channel = frame * self.n_stats
        return self.obey(self.call(message).rl_input, deciding)

    def write(self, output, behaviour, event, body, **numbers):
        """A walker's second branch has its first choice forbidden on odd ticks, else its second."""
        if behaviour not in self.announced:
            self.announced.add(behaviour)
            brain = output.rl_initialization_output.brain_parameters.add(brain_name=behaviour)
            brain.action_spec.num_continuous_actions = 1
            if behaviour.startswith("Walker"):
                brain.action_spec.num_discrete_actions = 2
                brain.action_spec.discrete_branch_sizes[:] = 2, 3
            sensors = self.sensors.get(behaviour, ())
            self.sensed[behaviour] = [self.sense(**sensor) for sensor in sensors]
        info = output.rl_output.agentInfos[behaviour].value.add(**numbers)
        info.done, info.max_step_reached = event != "decides", event == "is cut"
        info.observations.add(
            name="body", shape=[len(body)], float_data={"data": [*map(float, body)]}
        )
        info.observations.extend(self.sensed[behaviour])
        if behaviour.startswith("Walker"):
            info.action_mask[:] = False, False, body[1] % 2 == 1, body[1] % 2 == 0, False

    def sense(self, shape, name="", png=False, properties=True):
        """Counts up from 0. An image's `shape` and counting have the channels first."""
        values, dimensions = range(math.prod(shape)), [1] * len(shape)
        if len(shape) == 3:
            pixels = range(area := shape[1] * shape[2])
            by_pixel = [value for pixel in pixels for value in values[pixel::area]]
            packed, dimensions = self.pack(by_pixel, *shape) if png else None, [1, 2, 2]
            if self.version < "3":
                shape, values, dimensions = [*shape[1:], shape[0]], by_pixel, [2, 2, 1]
        sensed = ObservationProto(name=name, shape=shape)
        sensed.dimension_properties[:] = dimensions if properties else []
        if png:
            sensed.compression_type, sensed.compressed_data = 1, packed
        else:
            sensed.float_data.data[:] = values
        return sensed

    @staticmethod
    def pack(by_pixel, channels, height, width):
        from PIL import Image

        colours = bytes(value % 256 for value in by_pixel for _ in range(3 // channels))
        Image.frombytes("RGB", (width, height), colours).save(packed := io.BytesIO(), "PNG")
        return packed.getvalue()

    def obey(self, order, deciding):
        told, rest = {}, order.side_channel
        while rest:
            channel, size = uuid.UUID(bytes_le=rest[:16]), struct.unpack_from("<i", rest, 16)[0]
            body, rest = rest[20 : 20 + size], rest[20 + size :]
            if channel == ENGINE:
                name = SETTINGS[body[0]]
                told[name] = struct.unpack_from("<f" if name == "time_scale" else "<i", body, 4)[0]
            elif channel == PARAMETERS:
                told[body[4:-8].decode()] = struct.unpack("<f", body[-4:])[0]
        actions = None
        if order.command != RESET:
            actions = {
                agent: [*action.continuous_actions, *action.discrete_actions]
                for name, agents in deciding.items()
                for agent, action in zip(agents, order.agent_actions[name].value, strict=True)
            }
        self.log(actions=actions, told=told)
        return actions

    def log(self, **entry):
        if self.options.log:
            print(json.dumps(entry), file=self.options.log, flush=True)


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--mlagents-port", type=int)
    parser.add_argument("--scene", type=json.loads, default={})
    parser.add_argument("--log", type=argparse.FileType("a"))
    parser.add_argument("--tick-seconds", type=float, default=0)
    options = parser.parse_known_args()[0]
    # The engine quits with code 0 on any error of the connection, too.
    with contextlib.suppress(grpc.RpcError, SystemExit):
        Player(options, **options.scene).run()
    os._exit(0)  # sooner than the interpreter would


if __name__ == "__main__":
    main()
