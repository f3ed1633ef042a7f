import os
import subprocess
import sys

import pytest

from tests.helpers import ROOT
from tests.simulators import CASES

pytest.importorskip("numba_cuda")
QUICK = ["predator_prey-defaults", "everything"]
OTHERS = [*(case.label for case in CASES if case.label not in QUICK), "hooks"]


def check(verb, labels, **variables):
    command = [sys.executable, "-m", "tests.cuda.without_a_card", verb, *labels]
    variables = {**os.environ, **variables, "PYTHONPATH": str(ROOT / "examples")}
    return subprocess.check_output(command, cwd=ROOT, env=variables, text=True)


@pytest.mark.parametrize("labels", [QUICK, pytest.param(OTHERS, marks=pytest.mark.slow)])
def test_ptxas_accepts_the_kernels_and_their_simulated_launches_equal_the_cpu(labels):
    output = check("simulate", labels, NUMBA_ENABLE_CUDASIM="1")
    assert output.count("is equal") == len(labels) <= output.count("accepted for sm_90")


def test_the_launch_compiles_and_links_with_the_rules():
    assert "linked" in check("link", ["predator_prey-defaults"])
