"""A worker's import of the user's module destroys nothing."""

import textwrap

import pytest

from tests.pool.test_script import start

MODULE = """
    import csv, logging, os, pathlib, shutil, tempfile
    import numpy as np
    from os import remove
    from tests.pool.toys import Counter

    LOG = open("results.csv", "w")
    ROWS = csv.writer(LOG, lineterminator="\\n")
    ROWS.writerow(["who"])
    logging.getLogger("own").addHandler(logging.FileHandler("run.log", "w"))
    pathlib.Path("notes.txt").write_text("")
    with open("header.txt", "a") as file:
        file.write("header\\n")
    np.save("scores.npy", np.zeros(1))
    shutil.rmtree("out", ignore_errors=True)
    os.makedirs("out/deep")
    pathlib.Path("best.txt").unlink(missing_ok=True)
    if os.path.exists("old.txt"):
        os.rename("old.txt", "older.txt")
    with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
        file.write("blank")
    os.replace(file.name, "table.txt")
    with tempfile.TemporaryDirectory(dir=".") as folder:
        pathlib.Path(folder, "own").write_text("7")
        LENGTH = int(pathlib.Path(folder, "own").read_text())

    class World(Counter):
        def write(self):
            ROWS.writerow(["worker", LENGTH])
            LOG.flush()
            remove("spare.txt")
"""
SCRIPT = """
    import logging, os, pathlib, numpy as np, vecmarl, world

    def files():
        paths = (p for p in pathlib.Path().rglob("*") if "__pycache__" not in str(p))
        return {str(p): p.is_file() and p.read_bytes() for p in paths}

    world.ROWS.writerow(["script"])
    world.LOG.flush()
    logging.getLogger("own").warning("kept")
    np.save("scores.npy", np.arange(5))
    for name in "notes.txt out/deep/a best.txt old.txt table.txt spare.txt".split():
        pathlib.Path(name).write_text("kept")
    before = files()
    with vecmarl.Pool(%s, 2, 2) as pool:
        assert files() == before, (files(), before)
        pool.call("write", env_mask=[True, False])
    world.ROWS.writerow(["script"])
    world.LOG.close()
    assert open("results.csv").read() == "who\\nscript\\nworker,7\\nscript\\n"
    assert not os.path.exists("spare.txt")
"""


def run(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text))
    with start(folder, "script.py") as process:
        output = process.communicate()[0]
    assert process.returncode == 0, output


@pytest.mark.parametrize("env_fn", ["world.World", "'world:World'"])
def test_what_the_script_has_written_stays(tmp_path, env_fn):
    run(tmp_path, world=MODULE, script=SCRIPT % env_fn)


def test_so_it_does_if_only_workers_import_the_module(tmp_path):
    world = "from tests.pool.toys import Counter\nLOG = open('results.csv', 'w')"
    script = """
        import pathlib, vecmarl
        pathlib.Path("results.csv").write_text("kept")
        vecmarl.Pool("world:Counter", 1).close()
    """
    run(tmp_path, world=world, script=script)
    assert (tmp_path / "results.csv").read_text() == "kept"
