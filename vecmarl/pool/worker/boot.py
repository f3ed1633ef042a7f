"""The script that a worker's interpreter runs: `python boot.py SOCKET_FD MEMORY_FD`."""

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

    from vecmarl.pool.worker.guardian import fork_under_guard

    fork_under_guard()  # before numpy is loaded, so that the guardian stays small

    from vecmarl.pool.worker.host import serve

    descriptors = int(sys.argv[1]), int(sys.argv[2])
    del sys.argv[1:]  # some simulators parse the command line
    serve(*descriptors)
