"""A Unity player's side of the ML-Agents protocol 1.5.0. It dials loopback only.

Without `--script`, two walkers roam. With it, each report is the script's next entry: a list of
`[behaviour, id, reward, "decides" | "ends" | "is cut"]`, or "crash", "hang" or "quit".
"""

import argparse
import contextlib
import io
import json
import os
import random
import struct
import sys
import time
import uuid

import grpc
import mlagents_envs
from mlagents_envs.communicator_objects import unity_to_external_pb2_grpc as service
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto

RESET = 1
STATS = uuid.UUID("a1d8f7b7-cec8-50f9-b78b-d3e165a78520")


def camera(observation):
    """A PNG of 2 rows and 4 columns, whose top right pixel alone is red."""
    from PIL import Image

    picture, packed = Image.new("RGB", (4, 2)), io.BytesIO()
    picture.putpixel((3, 0), (255, 0, 0))
    picture.save(packed, "PNG")
    observation.shape[:] = (2, 4, 3) if mlagents_envs.__version__.startswith("0.") else (3, 2, 4)
    observation.compression_type, observation.compressed_data = 1, packed.getvalue()


class Game:
    def __init__(self, options, seed):
        self.options, self.random = options, random.Random(seed)
        self.announced, self.deciding = set(), {}

    def reset(self):
        self.clock = 0
        self.places = {7: self.random.random(), 4: self.random.random()}

    def step(self, actions):
        self.clock += 1
        taken = {
            agent: [*action.continuous_actions, *action.discrete_actions]
            for name, agents in self.deciding.items()
            for agent, action in zip(agents, actions[name].value, strict=True)
        }
        for agent in self.places.keys() & taken.keys():
            self.places[agent] += sum(taken[agent]) + self.random.random()
        end = time.thread_time() + self.options.step_seconds
        while time.thread_time() < end:
            pass
        return taken

    def events(self):
        if self.options.script:
            return self.options.script[self.clock]
        events = [["Walker?team=0", agent, 1, "decides"] for agent in self.places]
        if self.clock and self.clock % 9 == 0:
            events += [["Walker?team=0", agent, 0, "ends"] for agent in self.places]
        return events

    def report(self, output):
        self.deciding = {}
        for name, agent, reward, event in self.events():
            if name not in self.announced:
                self.announced.add(name)
                brain = output.rl_initialization_output.brain_parameters.add(brain_name=name)
                brain.action_spec.num_continuous_actions = 1
                if name.startswith("Walker"):
                    brain.action_spec.num_discrete_actions = 2
                    brain.action_spec.discrete_branch_sizes[:] = 2, 3
            info = output.rl_output.agentInfos[name].value.add(id=agent, reward=reward)
            info.done, info.max_step_reached = event != "decides", event == "is cut"
            info.group_id, info.group_reward = 1, 10 * reward
            body = info.observations.add(name="body", shape=[4])
            body.float_data.data[:] = agent, self.clock, info.done, self.places.get(agent, 0)
            if name.startswith("Walker"):
                info.action_mask[:] = False, False, True, False, False
            else:
                camera(info.observations.add())
            if not info.done:
                self.deciding.setdefault(name, []).append(agent)
        stat = struct.pack("<i5sfi", 5, b"clock", self.clock, 0)
        output.rl_output.side_channel = STATS.bytes_le + struct.pack("<i", len(stat)) + stat


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--mlagents-port", type=int)
    parser.add_argument("--script", type=json.loads)
    parser.add_argument("--log", default=os.devnull)
    parser.add_argument("--step-seconds", type=float, default=0)
    options = parser.parse_known_args()[0]
    address = f"127.0.0.1:{options.mlagents_port}"
    stub = service.UnityToExternalProtoStub(
        grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
    )

    def exchange(message, status=200):
        message.header.status = status
        answer = stub.Exchange(message, wait_for_ready=not greeted)
        if answer.header.status != 200:
            sys.exit()
        return answer.unity_input

    def log(**entry):
        print(json.dumps(entry), file=log_file, flush=True)

    greeting, greeted = UnityMessageProto(), False
    hello = greeting.unity_output.rl_initialization_output
    hello.communication_version, hello.capabilities.baseRLCapabilities = "1.5.0", True
    seed, greeted = exchange(greeting).rl_initialization_input.seed, True
    game, message = Game(options, seed), UnityMessageProto()
    with open(options.log, "a") as log_file:
        log(seed=seed, arguments=sys.argv[1:])
        while True:
            order = exchange(message).rl_input
            taken = game.reset() if order.command == RESET else game.step(order.agent_actions)
            log(actions=taken, side_channel=order.side_channel.hex())
            message = UnityMessageProto()
            if game.events() == "crash":
                os._exit(7)
            if game.events() == "hang":
                time.sleep(600)
            if game.events() == "quit":
                exchange(message, status=400)
            game.report(message.unity_output)


if __name__ == "__main__":
    with contextlib.suppress(grpc.RpcError):  # the client has gone
        main()
