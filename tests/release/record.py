"""Plays the cases and reads signatures, for the recording and for the tests alike.

The files in `data/` come from `python -m tests.release.record` in a checkout of the release, with
this folder copied in. Never record them from later code: a test that fails here has found a broken
promise. Only `options.json` is not written by it, as no public name lists the options' defaults.
"""

import inspect
import json
import lzma
import pkgutil
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces

from tests.release.cases import CASES, LOGGED, STORED
from vecmarl.wrappers import Recorder

DATA = Path(__file__).with_name("data")

_ENV = (
    "() number info reset_all step_all render_all set_default_env reset step render sample_actions "
    "seed snapshot stop close __enter__ __exit__"
)
# What the manual describes, by module or class. "()" is a constructor that users call.
PUBLIC = {
    "vecmarl:": "make register check_env",
    "vecmarl:VectorizedEnvironment": f"{_ENV} _reset _step _observe _picture _redraw "
    "_configuration",
    "vecmarl:Pool": f"{_ENV} send recv call",
    "vecmarl:MDPInfo": "()",
    "vecmarl:Option": "()",
    "vecmarl:EnvError": "()",
    "vecmarl:Episode": "random",
    "vecmarl:RandomStreams": "() uniform integers normal fork",
    "vecmarl.wrappers:Flatten": _ENV,
    "vecmarl.wrappers:EpisodeStatistics": _ENV,
    "vecmarl.wrappers:Recorder": _ENV,
    "vecmarl.adapters.gymnasium:": "to_vector",
    "vecmarl.adapters.pettingzoo:": "to_parallel to_aec",
    "vecmarl.adapters.torchrl:": "to_torchrl",
    "vecmarl.adapters.mushroom:": "to_mushroom shared_info",
    "vecmarl.adapters.mushroom:VectorCore": "() learn evaluate",
    "vecmarl.distributed:Sharded": f"{_ENV} rollout",
    "vecmarl.envs.rideshare:Rideshare": _ENV,
    "vecmarl.envs.rideshare.policies:": "noop greedy pooling fifo",
    "vecmarl.envs.urban:": "register_scenario scenario_names",
    "vecmarl.envs.urban:UrbanUAV": f"{_ENV} city",
    "vecmarl.envs.urban:City": (
        "itu from_boxes from_heights line_of_sight size boxes built_share mean_height"
    ),
    "vecmarl.envs.urban:Scenario": (
        "reset move_users step is_over features global_features metrics has_users start_heights"
    ),
    "vecmarl.envs.urban:World": "__getitem__ line_of_sight street_points drain",
    "vecmarl.envs.urban.computing:": "mmc_queue assign_users",
    "vecmarl.envs.urban.computing:Queue": "()",
    "vecmarl.envs.urban.energy:": "propulsion_power computing_power",
    "vecmarl.envs.urban.mobility:": "manhattan gauss_markov random_waypoint hotspot",
    "vecmarl.envs.urban.plots:": "plot_3d plot_city plot_radio_map",
    "vecmarl.envs.urban.policies:": "for_scenario hover overlook spread seek_goal",
    "vecmarl.envs.urban.radio:": (
        "path_loss noise_power link_rate uplink_rate off_boresight antenna_gain_db fading_power "
        "downlink_rate sinr_map"
    ),
}


def parameters(owner, member):
    """`[name, kind]` of each, with the default's `repr` if it has one. `None` for an attribute."""
    value = pkgutil.resolve_name(owner)
    if member != "()":
        value = getattr(value, member)
    if not callable(value):
        return None
    return [
        [each.name, each.kind.name, *([] if each.default is each.empty else [repr(each.default)])]
        for each in inspect.signature(value).parameters.values()
        if each.name != "self"
    ]


def flat(name, value):
    """Path to array, or to a plain value. The arrays are copies."""
    if isinstance(value, spaces.Dict):
        return flat(name, {"keys": list(value.keys()), **value.spaces})
    if isinstance(value, spaces.Space):
        parts = [part for part in ("low", "high", "n", "nvec", "start") if hasattr(value, part)]
        kind = [type(value).__name__, str(value.dtype), *value.shape]
        return flat(name, {"kind": kind, **{key: np.array(getattr(value, key)) for key in parts}})
    if isinstance(value, dict):
        return {k: v for key, part in value.items() for k, v in flat(f"{name}/{key}", part).items()}
    return {name: value.numpy().copy() if isinstance(value, torch.Tensor) else value}


def play(env, case, state=None):
    """All that `env` says and returns, flat and in order. From a `state` it plays a short while."""
    about = "observation_space action_space state_space gamma horizon dt backend agents"
    seen = flat("env.info", {name: getattr(env.info, name) for name in about.split()})
    seen |= {"groups": list(map(list, env.info.groups.items()))}

    def note(call, result):
        obs, *paid, info = result
        order = list(obs) if isinstance(obs, dict) else None
        named = {"obs keys": order, "obs": obs, **dict(zip(("reward", "absorbing"), paid))}
        seen.update(flat(call, {**named, "info": info}))
        return obs, info, paid[1] | info["truncated"] if paid else None

    obs, info, _ = note("reset", env.reset_all(state=state))
    steps = case.steps if state is None else case.steps // 2
    for t in range(steps):
        action = env.sample_actions()
        seen |= flat(f"sample {t}", action)
        if case.policy and t % 3 != 2:
            action = case.policy(obs, info)
        elif case.stretch:
            action = action * torch.tensor([1, -2, 3]).view(3, *[1] * (action.ndim - 1))
        mask = None if t % 2 else [row != t // 2 % 3 for row in range(3)]
        obs, info, done = note(f"step {t}", env.step_all(mask, action))
        done = done & torch.tensor([True, True, t % 2 == 0])  # the last row may lie finished
        if done.any():
            options = case.episode_options if state is None else None
            obs, info, _ = note(f"reset {t}", env.reset_all(done, options=options))
        if t == steps // 2:
            obs, info, _ = note("seeds", env.reset_all([False, True, False], seeds=[0, 41, 0]))
        if t == steps - 3:
            clones = {name: value[[2, 2, 0]] for name, value in env.snapshot().items()}
            result = env.reset_all([True, False, True], clones, seeds=[5, 6, 2**40])
            obs, info, _ = note("clones", result)
    return seen | flat("snapshot", env.snapshot())


def resume(name, engine):
    """Plays on from the stored snapshot, in an environment with another seed."""
    state = torch.load(DATA / "snapshots_v1.pt", weights_only=True)[name]
    return play(CASES[name].make(engine, seed=99), CASES[name], state)


def write_log(path, engine):
    with Recorder(CASES[LOGGED].make(engine), path) as env:
        play(env, CASES[LOGGED])


def load(name):
    def decode(entry):
        if entry.keys() != {"dtype", "shape", "values"}:
            return entry
        return np.array(entry["values"], entry["dtype"]).reshape(entry["shape"])

    return json.loads(lzma.decompress((DATA / f"{name}.json.xz").read_bytes()), object_hook=decode)


def save(name, plays):
    def encode(array):
        values = array.ravel().tolist()
        if array.dtype.kind == "f":  # the fewest digits that give the same bits
            values = [float(str(value)) for value in array.ravel()]
        return {"dtype": str(array.dtype), "shape": array.shape, "values": values}

    text = json.dumps(plays, default=encode, separators=(",", ":"))
    (DATA / f"{name}.json.xz").write_bytes(lzma.compress(text.encode()))


def main():
    blocks = []
    for owner, members in PUBLIC.items():
        lines = [f'  "{name}": {json.dumps(parameters(owner, name))}' for name in members.split()]
        blocks.append(f'"{owner}": {{\n' + ",\n".join(lines) + "\n}")
    (DATA / "names.json").write_text("{\n" + ",\n".join(blocks) + "\n}\n")

    envs = {name: case.make("fused") for name, case in CASES.items()}
    save("trajectories", {name: play(env, CASES[name]) for name, env in envs.items()})
    torch.save({name: envs[name].snapshot() for name in STORED}, DATA / "snapshots_v1.pt")
    save("after_snapshots", {name: resume(name, "fused") for name in STORED})
    write_log(DATA / "log_v1.csv", "fused")


if __name__ == "__main__":
    main()
