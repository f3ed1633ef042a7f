"""What a `StarCraft2Env` shows its callers. As a script, it plays scenes in the real class."""

import inspect
import json
import os
import sys
from pathlib import Path

import numpy as np

# These act on the game, or hold its settings, its window, or what only other options use.
LEFT_OUT = """reset step close render renderer window_size save_replay full_restart init_units
update_units reward_battle get_agent_action get_agent_action_heuristic
agent_cone render_fovs is_position_in_cone conic_fov_angle fov_directions canonical_fov_directions
map_params capability_config episode_config ally_start_positions enemy_start_positions
init_positions new_unit_positions ally_unit_map enemy_unit_map id_to_unit_name_map
unit_name_to_id_map agent_attack_probabilities agent_health_levels enemy_mask enemy_tags
obs_enemies game version"""
PRIVATE = "_episode_count", "_episode_steps", "_total_steps"
UNIT = "tag owner unit_type health health_max shield shield_max energy weapon_cooldown"


def plain(value):
    if hasattr(value, "health_max"):
        return {"x": value.pos.x, "y": value.pos.y, **{n: getattr(value, n) for n in UNIT.split()}}
    if hasattr(value, "x"):
        return [value.x, value.y]
    if isinstance(value, dict):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(plain, value))
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value


def arguments(env, name, method):
    """Each list of them that is worth a call."""
    parameters = inspect.signature(method).parameters.values()
    needed = " ".join(p.name for p in parameters if p.default is p.empty)
    units = [*env.agents.values(), *env.enemies.values()]
    if name == "get_stats" and not env.battles_game:  # SMAC divides by zero
        return []
    if name == "get_unit_type_id" and not env.unit_type_bits:  # it has no answer
        return []
    if name == "unit_max_shield":
        return [[unit] for unit in units if unit.shield_max]
    return {
        "": [[]],
        "agent_id": [[agent] for agent in env.agents],
        "a_id": [[agent] for agent in env.agents],
        "ally": [[True], [False]],
        "unit": [[unit] for unit in units],
        "unit ally": [[unit, unit.owner == 1] for unit in units],
        "unit direction": [[unit, way] for unit in units for way in range(4)],
        "agent_id t_unit": [[agent, unit] for agent in env.agents for unit in units],
        "x y": [[-1, 3], [0, 31], [32, 3]],
        "x1 y1 x2 y2": [[1, 2, 4, 6]],
    }[needed]


def describe(env, names):
    found = {}
    for name in names:
        member = getattr(env, name)
        is_method = callable(member)
        found[name] = [member(*a) for a in arguments(env, name, member)] if is_method else member
    return plain(found)


def main():
    package, options, episodes = json.load(sys.stdin)
    module, seen = __import__(f"{package}.env").env, []
    limit = options.pop("episode_limit", None)
    real = getattr(module, "StarCraftCapabilityEnvWrapper", module.StarCraft2Env)(**options)
    env, file = getattr(real, "env", real), Path(os.environ["SC2PATH"], "scene.json")
    env.episode_limit = limit or env.episode_limit
    for first, steps in episodes:
        file.write_text(first)
        real.reset()
        for actions, scene in steps:
            file.write_text(scene)
            results = plain(real.step(actions))
            names = [n for n in dir(env) if n[0] != "_" and n not in LEFT_OUT.split()]
            seen.append([results, describe(env, [*names, *PRIVATE])])
    real.close()
    Path(sys.argv[1]).write_text(json.dumps(seen))


if __name__ == "__main__":
    main()
