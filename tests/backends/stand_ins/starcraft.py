"""StarCraft II's side of its websocket protocol, on loopback, for the real SMAC and pysc2.

The enemy never moves. A shot takes 15 of 45 health, and a unit that walks north dies. A marauder
has 90. Like the game, it ends after 2**19 loops. It notes its seed and its loops in `games.log`
under SC2PATH, and takes these settings from the environment:

    SC2_START_SECONDS   before it listens
    SC2_SPAWN_LOOPS     by which the allies appear after the enemies
    SC2_LOST_SPAWNS     how many teams of allies never appear, before each one that does
"""

import argparse
import base64
import hashlib
import itertools
import os
import re
import socket
import struct
import time
from pathlib import Path

from s2clientprotocol import sc2api_pb2 as api

SIDE, MAX_LOOPS, MARAUDER = 32, 2**19, 51
ATTACK, MOVE = 23, 16
WEBSOCKET_KEY = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def setting(name):
    return float(os.environ.get(f"SC2_{name}", 0))


def note(line):
    with open(Path(os.environ["SC2PATH"], "games.log"), "a") as log:
        print(line, file=log)


class Game:
    """Each `on_` method serves the request of that name."""

    def __init__(self):
        self.status, self.units, self.tags = api.launched, {}, itertools.count(1)
        self.loop, self.coming, self.n_teams = 0, [], 0

    def add(self, unit_type, owner, x, y, delay=0):
        health = 90 if unit_type == MARAUDER else 45
        unit = {"unit_type": unit_type, "owner": owner, "pos": {"x": x, "y": y}}
        self.coming.append((self.loop + delay, {**unit, "health": health, "health_max": health}))

    def spawn(self):
        self.units |= {next(self.tags): unit for due, unit in self.coming if due <= self.loop}
        self.coming = [(due, unit) for due, unit in self.coming if due > self.loop]

    def on_ping(self, request, answer):
        answer.game_version, answer.base_build = "4.10.0.75689", 75689

    def on_create_game(self, request, answer):
        self.status, self.respawns = api.init_game, "flat" not in request.local_map.map_path
        self.shift = request.random_seed % 1000 / 1000
        note(f"seed {request.random_seed}")

    def on_join_game(self, request, answer):
        self.status, answer.player_id = api.in_game, 1
        self.on_step(api.RequestStep(count=0), None)

    def on_game_info(self, request, answer):
        raw = answer.start_raw
        raw.map_size.x = raw.map_size.y = raw.playable_area.p1.x = raw.playable_area.p1.y = SIDE
        for grid, bits in ((raw.pathing_grid, 1), (raw.terrain_height, 8)):
            grid.bits_per_pixel, grid.data = bits, b"\xff" * (SIDE * SIDE * bits // 8)
            grid.size.x = grid.size.y = SIDE

    def on_data(self, request, answer):
        for number in range(1970 + 9):  # the last nine are the allies of SMACv2
            answer.units.add(unit_id=number, name=f"Unit{number}")

    def on_step(self, request, answer):
        if request.count > 2:
            note(f"loops {request.count}")
        self.loop += request.count
        if self.loop >= MAX_LOOPS:
            self.status = api.ended
        if self.respawns and not self.units and not self.coming:
            for y in (15, 16, 17):  # SMAC needs an ally in its first look at a game
                self.add(1970, 1, 12 + self.shift, y, setting("SPAWN_LOOPS") * (y > 15))
                self.add(48, 2, 17, y)
        self.spawn()

    def on_observation(self, request, answer):
        answer.observation.game_loop = self.loop
        for tag, unit in self.units.items():
            answer.observation.raw_data.units.add(tag=tag, radius=0.4, **unit)

    def on_debug(self, request, answer):
        for command in request.debug:
            for tag in command.kill_unit.tag:
                self.units.pop(tag, None)
        team = [command.create_unit for command in request.debug if command.HasField("create_unit")]
        are_allies = bool(team) and team[0].owner == 1
        self.n_teams += are_allies
        if not are_allies or self.n_teams % (setting("LOST_SPAWNS") + 1) == 0:
            for new in team:
                delay = setting("SPAWN_LOOPS") * are_allies
                self.add(new.unit_type, new.owner, new.pos.x, new.pos.y, delay)

    def on_action(self, request, answer):
        for action in request.actions:
            order = action.action_raw.unit_command
            unit, goal = self.units[order.unit_tags[0]], order.target_world_space_pos
            if order.ability_id == ATTACK:
                self.units[order.target_unit_tag]["health"] -= 15
            elif order.ability_id == MOVE:
                unit["health"] *= goal.y <= unit["pos"]["y"] + 1
                unit["pos"] = {"x": goal.x, "y": goal.y}
        self.units = {tag: unit for tag, unit in self.units.items() if unit["health"] > 0}

    def on_save_replay(self, request, answer):
        answer.data = b"replay"


def frames(stream):
    while head := stream.read(2):
        size = head[1] & 127
        if size >= 126:
            size = int.from_bytes(stream.read(2 if size == 126 else 8), "big")
        mask, body = stream.read(4), stream.read(size)
        if head[0] & 15 == 8:
            return
        yield bytes(byte ^ key for byte, key in zip(body, itertools.cycle(mask)))


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("-port", type=int)
    parser.add_argument("-tempDir", type=Path)
    arguments = parser.parse_known_args()[0]
    (arguments.tempDir / "cache").touch()
    time.sleep(setting("START_SECONDS"))
    connection = socket.create_server(("127.0.0.1", arguments.port)).accept()[0]
    stream, game = connection.makefile("rb"), Game()
    headers = b"".join(iter(stream.readline, b"\r\n"))
    key = re.search(rb"(?i)Sec-WebSocket-Key: (\S+)", headers)[1]
    accept = base64.b64encode(hashlib.sha1(key + WEBSOCKET_KEY).digest())
    connection.sendall(
        b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        b"Sec-WebSocket-Accept: " + accept + b"\r\n\r\n"
    )
    for request in map(api.Request.FromString, frames(stream)):
        kind, response = request.WhichOneof("request"), api.Response(id=request.id)
        if kind == "quit":
            return
        if game.status == api.ended and kind in ("step", "action", "debug"):
            response.error.append("Game has already ended")
        else:
            getattr(response, kind).SetInParent()
            getattr(game, f"on_{kind}")(getattr(request, kind), getattr(response, kind))
        response.status = game.status
        body = response.SerializeToString()
        connection.sendall(struct.pack(">BBQ", 0x82, 127, len(body)) + body)


if __name__ == "__main__":
    main()
