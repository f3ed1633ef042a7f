"""What the script has set up holds in the workers, and what they say reaches the script."""

import logging
import os
import subprocess
import sys
import textwrap
import warnings

import nbclient
import nbformat
import pytest

import vecmarl
from tests.helpers import ROOT
from tests.pool import toys
from tests.pool.support import eventually, shorten_timeout

FILES = {
    "settings": """
        import dataclasses, numpy as np
        LEVEL, SIZE, TABLE, DATA = 1, 5, {"speed": 1}, None
        @dataclasses.dataclass
        class Config:
            pace: int = 1
        CONFIG, EASY, PRESETS = Config(), Config(2), {"small": {"side": 3}}
        MODE, BOARD = EASY, PRESETS["small"]
        RANDOM = np.random.default_rng()
        def bonus(): return 1
    """,
    "connected": """
        import threading
        is_ready, lock, PORT = False, None, 1
        def connect():
            global is_ready, lock
            if not is_ready:
                is_ready, lock = True, threading.Lock()
            return lock is not None
    """,
    "patches": """
        import functools, gymnasium
        from gymnasium.envs.classic_control import MountainCarEnv
        def apply():
            height = MountainCarEnv._height
            MountainCarEnv._height = functools.wraps(height)(lambda env, x: -height(env, x))
    """,
    "world": """
        import gymnasium, logging, settings
        from settings import SIZE, TABLE
        logging.getLogger("world").setLevel(logging.INFO)
        from tests.pool.toys import Counter
        gymnasium.register("World-v0", "world:World", max_episode_steps=9)
        class World(Counter):
            difficulty = 1
            def evaluate(self, expression, level=settings.LEVEL, config=settings.CONFIG,
                         size=SIZE, *, width=SIZE):
                return eval(expression, {**globals(), **locals(), "use": __import__})
    """,
    "script": """
        import collections, logging, os, sys, warnings
        import gymnasium, numpy as np, pettingzoo, torch, vecmarl
        from gymnasium.envs.classic_control import CartPoleEnv, pendulum
        import connected, patches, settings
        from tests.pool.toys import Counter, relay

        settings.LEVEL = 3
        import world
        settings.TABLE["speed"], settings.DATA, world.World.difficulty = 4, np.arange(3), 5
        settings.bonus, settings.CONFIG.pace, settings.SIZE = lambda: 6, 7, 9
        settings.MODE, settings.BOARD = settings.Config(8), {"side": 9}
        pendulum.DEFAULT_X, CartPoleEnv.metadata["render_fps"] = 0.5, 7
        patches.apply()
        connected.connect()
        connected.PORT = 2
        class Short(Counter):
            pass
        gymnasium.register("Short-v0", Short, kwargs={"length": 2})
        gymnasium.register("Named-v0", "__main__:Short", kwargs={"length": 4})
        gymnasium.register("Unsendable-v0", lambda lock=connected.lock: None)
        gymnasium.spec("World-v0").max_episode_steps = 8
        pettingzoo.register("parallel", "Relay-v0", relay)
        sys.modules["gym"], np.float = gymnasium, float
        collections.Iterable = collections.abc.Iterable
        os.environ["MAP"] = "cave"
        sys.setrecursionlimit(4321)
        np.seterr(divide="raise")
        torch.set_default_dtype(torch.float64)
        logging.getLogger("world").setLevel(logging.DEBUG)
        warnings.simplefilter("error", FutureWarning)

        pool = vecmarl.Pool(lambda: gymnasium.make("World-v0"), 2, 1, timeout=300)
        def check(expression, expected):
            assert pool.call("evaluate", expression) == [expected] * 2, expression
        def check_refused(expression, message):
            try:
                pool.call("evaluate", expression)
            except vecmarl.EnvError as error:
                assert message in str(error), error
            else:
                sys.exit(f"{expression} raised nothing")

        assert pool.call("_max_episode_steps") == [8, 8]
        check("settings.LEVEL, level, TABLE['speed'], self.difficulty", (3, 3, 4, 5))
        check("TABLE is settings.TABLE, settings.bonus()", (True, 6))
        check("config is settings.CONFIG, config.pace", (True, 7))
        check("settings.MODE.pace, settings.EASY.pace", (8, 2))
        check("settings.BOARD, settings.PRESETS['small']", ({"side": 9}, {"side": 3}))
        check("settings.SIZE, SIZE, size, width", (9, 5, 5, 5))
        check("gymnasium.make('Named-v0').unwrapped.length", 4)
        check_refused("use('__main__').Long", "the script has no 'Long'")
        check("settings.DATA.tolist()", [0, 1, 2])
        assert pool.call("evaluate", "settings.RANDOM.random()")[0] != settings.RANDOM.random()
        check("gymnasium.make('Short-v0').unwrapped.length", 2)
        check_refused("gymnasium.make('Unsendable-v0')", "register it in env_fn")
        check("use('pettingzoo').make('parallel', 'Relay-v0').possible_agents[2]", "coach")
        check("gymnasium.make('MountainCar-v0').unwrapped._height(0)", -0.55)
        check("gymnasium.make('CartPole-v1').metadata['render_fps']", 7)
        check("use('gym').envs.classic_control.pendulum.DEFAULT_X", 0.5)
        check("use('numpy').float, use('collections').Iterable", (float, collections.Iterable))
        check("use('os').environ['MAP'], use('sys').argv[1:]", ("cave", ["--level=2"]))
        check("use('sys').getrecursionlimit(), use('logging').getLogger('world').level", (4321, 10))
        check_refused("use('numpy').ones(1) / 0", "FloatingPointError")
        check_refused("use('warnings').warn('old', FutureWarning)", "FutureWarning: old")
        with warnings.catch_warnings(record=True) as caught:
            check("use('connected').connect(), use('connected').PORT", (True, 2))
        assert "make their own lock of connected" in str(caught[0].message)
        check("'torch' in use('sys').modules", False)
        check("use('torch').zeros(1).dtype", torch.float64)

        settings.LEVEL = 99
        pool.reset_all()
        check_refused("use('os')._exit(1)", "exit code 1")
        pool.reset_all()
        check("settings.LEVEL", 3)

        settings.DATA = connected.lock
        try:
            vecmarl.Pool(world.World, 1)
        except vecmarl.EnvError as error:
            assert "settings.DATA to what cannot be pickled" in str(error), error
        else:
            sys.exit("workers lack settings.DATA")
    """,
}


def start(folder, name, *arguments):
    return subprocess.Popen(
        [sys.executable, name, *arguments],
        cwd=folder,
        env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_what_the_script_has_set_up_holds_in_a_worker(tmp_path):
    for name, text in FILES.items():
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(text))
    with start(tmp_path, "script.py", "--level=2") as process:
        output = process.communicate()[0]
    assert (process.returncode, output) == (0, "")


def test_piped_output_comes_in_order_and_before_a_hang(tmp_path):
    script = """
        import vecmarl
        from tests.pool.toys import Talker
        pool = vecmarl.Pool(Talker, 1, env_kwargs={"gate": "gate", "at": 2})
        pool.reset_all()
        print("before")
        pool.step_all(None, [[0]])
        pool.call("speak_in_c")
        pool.step_all(None, [[0]])
        pool.close()
        print("after")
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    with start(tmp_path, "script.py") as process:
        try:
            heard = [process.stdout.readline() for _ in range(4)]
        finally:
            (tmp_path / "gate").touch()
        assert heard == ["before\n", "step 1\n", "from C\n", "step 2\n"]
        assert process.stdout.read() == "closing\nafter\n"


def test_output_appears_in_the_cell_that_stepped(tmp_path):
    cells = [
        "import vecmarl\npool = vecmarl.Pool('tests.pool.toys:Talker', 1)\npool.reset_all();",
        "pool.step_all(None, [[0]]);",
        "pool.send(None, [[0]])\npool.recv();",
        "pool.close()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook, cwd=ROOT)
    printed = [[o.text for o in cell.outputs if o.name == "stdout"] for cell in notebook.cells]
    assert printed == [[], ["step 1\n"], ["step 2\n"], ["closing\n"]]


def test_warnings_and_logs_reach_the_scripts_filters_and_handlers(caplog, capsys):
    caplog.set_level(logging.INFO, "talker")
    with vecmarl.Pool(toys.Talker, 1) as pool:
        with pytest.warns(toys.TalkerWarning, match="take care") as caught:
            pool.call("complain", "take care")
        assert caught[0].filename == toys.__file__
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("ignore", module=toys.__name__)
            pool.call("complain", "never mind")
        assert not caught
    first = caplog.records[0]
    assert [r.message for r in caplog.records] == ["said: take care", "said: never mind"]
    assert (first.name, first.levelname, first.funcName) == ("talker", "INFO", "complain")
    assert "ZeroDivisionError" in caplog.text and capsys.readouterr().err == ""


def test_an_environment_that_chatters_as_it_hangs_times_out(capsys):
    with vecmarl.Pool(toys.Talker, 1) as pool:
        shorten_timeout(pool, 1)
        with pytest.raises(vecmarl.EnvError, match="timeout"):
            pool.call("chatter", 10**12)
    assert "chatter 1\n" in capsys.readouterr().out


def test_much_output_holds_up_no_step_that_was_sent(tmp_path, capfd):
    with vecmarl.Pool(
        toys.Talker, 1, env_kwargs={"lines": 5000, "gate": tmp_path / "gate"}
    ) as pool:
        pool.reset_all()
        pool.send(None, [[0]])
        assert eventually((tmp_path / "gate.reached").exists)
        (tmp_path / "gate").touch()
        pool.recv()
    assert capfd.readouterr().out.count("chatter") == 5000


def test_what_torch_compile_leaves_in_a_module_is_no_change(tmp_path):
    (tmp_path / "task.py").write_text(
        "import gymnasium\n"
        "def make(): return gymnasium.make('CartPole-v1')\n"
        "def policy(obs): return obs + 1 if obs.sum() > 0 else obs - 1\n"
    )
    (tmp_path / "train.py").write_text(
        "import task, torch, vecmarl\n"
        "torch.compile(task.policy, backend='aot_eager')(torch.ones(2))\n"
        "assert any(name.startswith('__compiled_fn') for name in vars(task))\n"
        "with vecmarl.Pool(task.make, 2, n_workers=1) as pool:\n"
        "    print(len(pool.reset_all()[0]))\n"
    )
    with start(tmp_path, "train.py") as process:
        assert process.communicate()[0] == "2\n"
