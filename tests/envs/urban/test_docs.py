import re
import sys
import types
from pathlib import Path

import pytest
from matplotlib import pyplot

from vecmarl.envs.urban import scenarios

DOCS = Path(__file__).resolve().parents[3] / "docs"


@pytest.mark.parametrize("page", ["", "-scenarios", "-cities", "-models"])
def test_the_examples_run(page, monkeypatch):
    monkeypatch.setattr(scenarios, "_registered", {})
    monkeypatch.setitem(sys.modules, "example", types.ModuleType("example"))
    text = (DOCS / f"urban{page}.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {"__name__": "example"})
    pyplot.close("all")
