"""A worker's import of the user's module destroys nothing."""

import textwrap

import pytest

from tests.pool.test_script import start

MODULE = """
    import atexit, bz2, csv, gzip, logging, os, pathlib, shutil, tempfile
    import numpy as np, torch
    from os import remove
    from tests.pool.toys import Counter

    LOG = open("results.csv", "w+")
    ROWS = csv.writer(LOG, lineterminator="\\n")
    ROWS.writerow(["who"])
    logging.getLogger("own").addHandler(logging.FileHandler("run.log", "w"))
    pathlib.Path("notes.txt").write_text("")
    with open("header.txt", "a") as file:
        file.write("header\\n")
    np.save("scores.npy", np.zeros(1))
    torch.save(0, "weights.pt")
    PACKED = gzip.open("log.gz", "wt"), bz2.open("log.bz2", "wt")
    atexit.register(pathlib.Path("notes.txt").write_text, "")
    logging.getLogger("late").addHandler(logging.FileHandler("late.log", "w", delay=True))
    with open("notes.txt", "r+") as file:
        file.truncate(0)
    os.makedirs("runs/first")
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
            logging.getLogger("late").warning("worker")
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
    world.torch.save(999, "weights.pt")
    logging.getLogger("late").warning("script")
    for file in world.PACKED:
        file.write("kept"), file.close()
    for name in "notes.txt out/deep/a best.txt old.txt table.txt spare.txt".split():
        pathlib.Path(name).write_text("kept")
    before = files()
    with vecmarl.Pool(%s, 2, 2) as pool:
        assert files() == before, (files(), before)
        pool.call("write", env_mask=[True, False])
    world.ROWS.writerow(["script"])
    world.LOG.close()
    assert open("results.csv").read() == "who\\nscript\\nworker,7\\nscript\\n"
    assert open("late.log").read() == "script\\nworker\\n"
    changed = {path for path in before if files().get(path) != before[path]}
    assert changed == {"results.csv", "late.log", "spare.txt"}, changed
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


def test_so_it_does_if_only_workers_import_the_module_and_it_is_installed(tmp_path):
    (tmp_path / "site-packages").mkdir()
    world = "from tests.pool.toys import Counter\nLOG = open('results.csv', 'w')"
    script = """
        import pathlib, sys, vecmarl
        sys.path.append("site-packages")
        pathlib.Path("results.csv").write_text("kept")
        vecmarl.Pool("world:Counter", 1).close()
    """
    run(tmp_path, **{"site-packages/world": world}, script=script)
    assert (tmp_path / "results.csv").read_text() == "kept"


def test_a_change_to_a_database_is_refused(tmp_path):
    world = """
        import sqlite3
        from tests.pool.toys import Counter
        DB = sqlite3.connect("runs.db", isolation_level=None)
        DB.executescript("drop table if exists runs; create table runs (score)")
    """
    script = """
        import pytest, vecmarl, world
        world.DB.execute("insert into runs values (7)")
        with pytest.raises(vecmarl.EnvError, match="readonly database"):
            vecmarl.Pool("world:Counter", 1)
        assert world.DB.execute("select * from runs").fetchall() == [(7,)]
    """
    run(tmp_path, world=world, script=script)


def test_so_is_a_change_to_an_hdf5_file(tmp_path):
    pytest.importorskip("h5py")
    world = """
        import h5py
        from tests.pool.toys import Counter
        h5py.File("runs.h5", "w").close()
    """
    reader = "import h5py\nfrom tests.pool.toys import Counter\nh5py.File('runs.h5').close()"
    script = """
        import h5py, pytest, vecmarl, world
        with h5py.File("runs.h5", "a") as file:
            file["score"] = 7
        with pytest.raises(vecmarl.EnvError, match="runs.h5.*on import"):
            vecmarl.Pool("world:Counter", 1)
        vecmarl.Pool("reader:Counter", 1).close()
        assert h5py.File("runs.h5")["score"][()] == 7
    """
    run(tmp_path, world=world, reader=reader, script=script)


def test_a_command_on_the_scripts_files_is_not_run_again(tmp_path):
    world = """
        import os, pathlib, subprocess
        from tests.pool.toys import Counter
        os.system("rm -rf out; mkdir out")
        os.system("echo >'my notes'")
        subprocess.call("rm -f *.log", shell=True)
        subprocess.check_call(["sh", "-c", "rm -f best"])
        subprocess.run(["rm", "-f", pathlib.Path("a")], cwd="out").check_returncode()
        assert os.system("/bin/sh -c 'exit 3' >/dev/null") == 3 << 8
        assert subprocess.run(["cat", "world.py"], capture_output=True).stdout
        assert subprocess.check_output(["cat", "world.py"])
    """
    script = """
        import pathlib, vecmarl, world
        paths = [pathlib.Path(name) for name in ("out/a", "my notes", "run.log", "best")]
        for path in paths:
            path.write_text("kept")
        vecmarl.Pool("world:Counter", 1).close()
        assert [path.read_text() for path in paths] == ["kept"] * 4
    """
    run(tmp_path, world=world, script=script)


def test_what_a_worker_writes_to_a_binary_file_arrives_or_is_refused(tmp_path):
    world = """
        import gzip
        from tests.pool.toys import Counter
        FILES = open("log", "ab"), open("table", "wb"), gzip.open("log.gz", "ab")

        class World(Counter):
            def write(self, which):
                FILES[which].write(b"worker")
                FILES[which].flush()
    """
    script = """
        import gzip, pytest, vecmarl, world
        for file in world.FILES:
            file.write(b"script "), file.flush()
        with vecmarl.Pool("world:World", 1) as pool:
            pool.call("write", 0)
            for which, name in ((1, "table"), (2, "log.gz")):
                with pytest.raises(Exception, match=f"{name}.*on import"):
                    pool.call("write", which)
        for file in world.FILES:
            file.close()
        assert open("log", "rb").read() == b"script worker"
        assert open("table", "rb").read() == gzip.open("log.gz").read() == b"script "
    """
    run(tmp_path, world=world, script=script)
