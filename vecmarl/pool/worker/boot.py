"""Run twice: `boot.py supervise SCRATCH COMMAND...` starts `boot.py work FDS...`."""

import os
import sys

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("vecmarl's workers need Python 3.10 or newer, got " + sys.version.split()[0])

    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]

    # By file, since the folder around the package may hold all of the parent's other packages.
    import importlib.util

    home = os.path.dirname(os.path.dirname(here))
    spec = importlib.util.spec_from_file_location("vecmarl", os.path.join(home, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["vecmarl"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["vecmarl"])

    from vecmarl.pool.worker.supervisor import end_with_supervisor, supervise

    role, *arguments = sys.argv[1:]
    if role == "supervise":
        supervise(arguments[0], arguments[1:])
    channel, memory, lifeline = map(int, arguments)
    end_with_supervisor(lifeline)

    from vecmarl.pool.worker.main import serve

    del sys.argv[1:]  # some simulators parse the command line
    serve(channel, memory)
