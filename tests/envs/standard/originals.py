"""The original of each standard task, and how to put it into the state of one of our rows.

`make(options)` gives it as its own package does. `load` replaces its state, `observe` asks it what
it then shows, and `guide` makes it draw in the next step what we drew.
"""

import contextlib
import functools
import importlib
import importlib.util
import sys
from types import SimpleNamespace
from unittest import mock

import gymnasium
import networkx
import numpy as np
import pytest
from gymnasium import spaces

from tests.helpers import ROOT
from vecmarl.envs.overcooked import rules as kitchen
from vecmarl.envs.rware import rules as warehouse

OLD_PACKAGES = ROOT / ".venv-originals"


@contextlib.contextmanager
def old_packages():
    """Those that need gym, and names that NumPy has dropped."""
    if not (OLD_PACKAGES / ".ready").exists():
        pytest.skip("`make test` installs overcooked-ai and lbforaging 1")
    with (
        mock.patch.object(sys, "path", [*sys.path, str(OLD_PACKAGES)]),
        mock.patch.multiple(np, Inf=np.inf, int=int, create=True),
    ):
        yield
    for name in [name for name in sys.modules if name.partition(".")[0] == "gym"]:
        del sys.modules[name]


class MPE:
    """Rounding would grow, so the state is loaded before every step."""

    is_exact = False

    @staticmethod
    def make(task, curriculum_stage=0, **options):
        is_v4 = task in ("simple_spread", "simple_tag", "simple_speaker_listener")
        env = importlib.import_module(f"mpe2.{task}_v{3 + is_v4}").parallel_env(**options)
        # In 1.2.0, a property of the base class swallows what `set_curriculum_stage` sets.
        scenario = env.unwrapped.scenario
        scenario.__class__ = type(
            "Staged", (type(scenario),), {"curriculum_stage": curriculum_stage}
        )
        return env

    @staticmethod
    def load(env, config, row):
        """The original chooses goals by drawing numbers, so it is given ours to draw."""
        world = env.unwrapped.world
        if row.clock == 0:
            goals = iter([*np.ravel(getattr(row, "goal", [])), getattr(row, "key", 0)])
            draws = SimpleNamespace(integers=lambda _: next(goals), uniform=lambda *_: None)
            env.unwrapped.scenario.reset_world(world, draws)
        for body, place in zip(world.entities, row.position, strict=True):
            body.state.p_pos = place.copy()
        for agent, velocity in zip(world.agents, row.velocity, strict=True):
            agent.state.p_vel = velocity.copy()

    @staticmethod
    def observe(env):
        return {agent: env.unwrapped.observe(agent) for agent in env.agents}


class Foraging:
    is_exact = True

    @staticmethod
    def make(task, **options):
        import lbforaging.foraging

        # Its own grid ids register too slowly, and their Box is refused by Gymnasium 1.
        def box(low, high, shape, dtype, real=spaces.Box):
            return real(low.astype(dtype), high.astype(dtype), dtype=dtype)

        with mock.patch.object(gymnasium.spaces, "Box", box):
            return lbforaging.foraging.ForagingEnv(**gymnasium.spec(task).kwargs | options)

    @staticmethod
    def load(env, config, row):
        env.field[:] = 0
        for cell, level in zip(row.food, row.food_level):
            env.field[tuple(cell)] += level
        for player, cell, level in zip(env.players, row.player.tolist(), row.level.tolist()):
            player.position, player.level = tuple(cell), level
        env._food_spawned = env.field.sum()
        env._gen_valid_moves()

    @staticmethod
    def observe(env):
        return env._make_gym_obs()


class Warehouse:
    is_exact = True

    @staticmethod
    def make(task, **options):
        from rware import warehouse

        for name, kind in (("reward_type", "RewardType"), ("observation_type", "ObservationType")):
            if name in options:
                options[name] = getattr(warehouse, kind)[options[name].upper()]
        return warehouse.Warehouse(**gymnasium.spec(task).kwargs | options)

    @staticmethod
    def load(env, config, row):
        for robot, (y, x), heading in zip(env.agents, row.cell.tolist(), row.heading):
            robot.x, robot.y, robot.dir = x, y, type(robot.dir)(heading)
        env.request_queue = [s for s in env.shelfs if row.shelf[s.y, s.x] == warehouse.REQUESTED]
        env._recalc_grid()

    @staticmethod
    def observe(env):
        return tuple(map(env._make_obs, env.agents))

    @staticmethod
    @contextlib.contextmanager
    def guide(env, before, after, events):
        """Where it has a choice it takes ours, once that is shown to be one of its own."""
        moved = {(x, y) for y, x in before.cell[(before.cell != after.cell).any(1)].tolist()}
        left = [after.deliveries - before.deliveries]

        def longest_path(graph, real=networkx.dag_longest_path):
            theirs, path = real(graph), graph.subgraph(moved)
            ours = [*networkx.topological_sort(path), theirs[-1]]
            assert len(ours) == len(theirs) and networkx.is_path(graph, ours)
            events["a tie of queues"] += ours != theirs
            events["a queue that moves"] += len(ours) > 2
            return ours

        def choice(candidates):
            """A shelf on the second goal may be requested, and so delivered, at once."""
            left[0] -= 1
            waiting = [s for s in env.shelfs if (s.x, s.y) == env.goals[-1] and left[0]]
            wanted = [s for s in env.shelfs if after.shelf[s.y, s.x] == warehouse.REQUESTED]
            events["a shelf delivered as it is requested"] += any(s in candidates for s in waiting)
            return next(shelf for shelf in waiting + wanted if shelf in candidates)

        real = env._np_random, networkx.algorithms.dag_longest_path
        env._np_random = SimpleNamespace(choice=choice)
        networkx.algorithms.dag_longest_path = longest_path
        try:
            yield
        finally:
            env._np_random, networkx.algorithms.dag_longest_path = real


@functools.cache
def overcooked_ai():
    with old_packages():
        from overcooked_ai_py.mdp import actions, overcooked_env, overcooked_mdp
    return overcooked_mdp, overcooked_env.OvercookedEnv, actions.Action.INDEX_TO_ACTION


class Kitchen(gymnasium.Env):
    """`OvercookedEnv` with its lossless encoding. The gym class of 1.1.0 cannot be set up."""

    def __init__(self, task, horizon=400, **options):
        self._module, kind, self._actions = overcooked_ai()
        world = self._module.OvercookedGridworld
        if isinstance(task, str):
            mdp = world.from_layout_name(task, **options)
        else:
            mdp = world.from_grid(task, options)
        self.game, self._max_episode_steps = kind.from_mdp(mdp, horizon=horizon), horizon
        self.game._mp = "unused"  # or it would compute a planner, and save that in its package
        longest = max(5, *(recipe.time for recipe in self._module.Recipe.ALL_RECIPES))
        seen = spaces.Box(0, longest, tuple(mdp.get_lossless_state_encoding_shape()), np.float32)
        self.observation_space = spaces.Tuple([seen] * 2)
        self.action_space = spaces.Tuple([spaces.Discrete(len(self._actions))] * 2)

    def reset(self, seed=None, options=None):
        self._module.Recipe.configure(self.game.mdp.recipe_config)  # which all kitchens share
        self.game.reset(regen_mdp=False)
        return self.observe(), {}

    def step(self, action):
        _, reward, is_over, info = self.game.step([self._actions[each] for each in action])
        kept = {key: np.float32(info[key]) for key in ("sparse_r_by_agent", "shaped_r_by_agent")}
        return self.observe(), [reward] * 2, False, is_over, kept

    def observe(self):
        return self.game.lossless_state_encoding_mdp(self.game.state)


class Overcooked:
    """Every episode has the same start."""

    is_exact, make, observe = True, Kitchen, Kitchen.observe

    @staticmethod
    def load(env, config, row):
        assert not row.item.any() and (row.timer == kitchen.UNLIT).all()


ORIGINALS = {"mpe": MPE, "lbf": Foraging, "rware": Warehouse, "overcooked": Overcooked}


def lbforaging_1(**options):
    """Only its environment's file, since the package registers 100,000 ids."""
    path = OLD_PACKAGES / "lbforaging" / "foraging" / "environment.py"
    with old_packages():
        spec = importlib.util.spec_from_file_location("lbforaging_1", path)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    env = module.ForagingEnv(max_player_level=3, max_episode_steps=50, **options)
    env._np_random = np.random.RandomState(0)
    return env
