"""Imports point one way, and what must stay light does."""

import ast
import graphlib
import re
import subprocess
import sys

import pytest

import vecmarl
from tests.helpers import ROOT

MAY_IMPORT = {
    "core": set(),
    "envs": {"core", "", "lanes", "toolkit", *vecmarl.__all__}
    - {"Pool", "evaluate", "make", "register"},
    "wrappers": {"core"},
    "rollouts": {"core"},
    "backends": {"core"},
    "pool": {"core", "backends"},
    "adapters": {"core", "wrappers", "rollouts", "envs"},
    "distributed": {"core", "registry"},
}
PACKAGE = ROOT / "vecmarl"


def imported(path):
    """Every module that a file names in an import, at any depth."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*{{name.partition('.')[0] for name in sys.modules}})"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_every_part_has_a_rule():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(MAY_IMPORT)


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_a_part_imports_only_what_it_may(part):
    for path in (PACKAGE / part).rglob("*.py"):
        ours = {(*name.split("."), "")[1] for name in imported(path) if name.startswith("vecmarl")}
        assert ours <= {part, *MAY_IMPORT[part]}, path


@pytest.mark.parametrize(("one", "other"), [("rideshare", "urban"), ("urban", "rideshare")])
def test_the_simulators_do_not_know_each_other(one, other):
    for path in (PACKAGE / "envs" / one).rglob("*.py"):
        assert not any(name.startswith(f"vecmarl.envs.{other}") for name in imported(path)), path


def test_nothing_outside_core_touches_another_objects_private_members():
    # Those of other libraries, and a named tuple's, which are public.
    foreign = {"_replace", "_asdict", "_fields", "_exit", "_getframe", "_rand", "_bit_generator"}
    foreign |= {"_add_args", "_client", "_sock", "_controller", "_close", "_inst"}
    touched = {
        f"{path.relative_to(PACKAGE)}: {ast.unparse(node)}"
        for path in PACKAGE.rglob("*.py")
        if path.relative_to(PACKAGE).parts[0] != "core"
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and re.match("_[^_]", node.attr)
        if ast.unparse(node.value) not in ("self", "cls", "super()") and node.attr not in foreign
    }
    assert touched == set()


def test_workers_and_backends_load_no_torch():
    paths = [*(PACKAGE / "backends").rglob("*.py"), *(PACKAGE / "pool" / "worker").rglob("*.py")]
    seen = set()
    while paths:
        path = paths.pop()
        seen.add(path)
        for name in imported(path):
            assert name.partition(".")[0] not in ("torch", "numba"), path
            for module in (name, name.rpartition(".")[0]):
                source = ROOT / (module.replace(".", "/") + ".py")
                if source.is_file() and source not in seen:
                    paths.append(source)
    assert len(seen) > 10


def test_importing_the_package_loads_nothing_heavy():
    heavy = {"numpy", "torch", "numba", "gymnasium", "matplotlib", "ray"}
    assert not heavy & loaded_by("import vecmarl; vecmarl.make, vecmarl.adapters, vecmarl.envs")


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("adapters.mushroom", "mushroom_rl", "mushroom"),
        ("adapters.pettingzoo", "pettingzoo", "pettingzoo"),
        ("adapters.sb3", "stable_baselines3", "sb3"),
        ("adapters.torchrl", "torchrl", "torchrl"),
        ("distributed", "ray", "ray"),
    ],
)
def test_a_missing_extra_gives_the_install_command(module, package, extra):
    code = f"import sys; sys.modules[{package!r}] = None; import vecmarl.{module}"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert errors.splitlines()[-1].startswith("ImportError") and f"vecmarl[{extra}]" in errors


def test_maps_need_the_geo_extra_and_polygons_do_not():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['geopandas', 'pyarrow', 'shapely']))\n"
        "from vecmarl.envs import urban\n"
        "print(urban.City.from_polygons([[[0, 0], [9, 0], [0, 9]]], 9, (20, 20, 20)))\n"
        "urban.City.from_footprints('file')"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.startswith("City") and "vecmarl[geo]" in run.stderr.splitlines()[-1]


def test_simulators_rules_and_our_tasks_are_written_on_public_names_alone():
    patterns = "battle/**/*.py", "*/rules/*.py", "*/env.py", "*/config.py", "urban/tasks/[!_]*.py"
    patterns += "mpe/**/*.py", "lbf/*.py", "rware/*.py", "overcooked/*.py", "canvas.py", "grids.py"
    paths = [path for pattern in patterns for path in (PACKAGE / "envs").glob(pattern)]
    assert len(paths) > 40
    for path in paths:
        assert not any(name.startswith("vecmarl.core") for name in imported(path)), path


def test_there_is_no_circle_of_imports():
    """Those inside functions and for type checkers count too."""
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }

    def home(name):
        if name.removeprefix("vecmarl.") in vecmarl.__all__:
            return getattr(vecmarl, name.removeprefix("vecmarl.")).__module__
        return name if name in modules else name.rpartition(".")[0]

    graph = {
        name: set(map(home, imported(path))) & modules.keys() for name, path in modules.items()
    }
    del graph["vecmarl"]  # which imports nothing until it is asked
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("vecmarl.core.engine") < order.index("vecmarl.core.environment")
