"""For `check_env`: a simulator's rules, compiled and as they are, must give the same."""

import torch

from vecmarl.core.fields import Tensors
from vecmarl.core.rule_engine import RuleEngine
from vecmarl.core.simulator import Simulator
from vecmarl.core.trees import Tree, label, leaves, map_leaves

_EPISODES = 2  # of each row


def compare_engines(simulator: Simulator, max_steps: int) -> None:
    """The plain rules go first, since compiled ones may have no checks."""
    engines = list(simulator._both_engines())
    rows = engines[0].episodes.rows

    def agree(values: list[Tensors], call: str) -> None:
        for name, ours in values[0].items():
            theirs = values[1][name].cpu()
            same = ours == theirs
            if ours.is_floating_point():  # the last bits of a sine may differ, and then cancel
                same = torch.isclose(ours, theirs, rtol=1e-4, atol=1e-5, equal_nan=True)
            for row, *index in (~same).nonzero()[:1].tolist():
                raise AssertionError(
                    f"{name}{index or ''} differs in environment {row}, at step "
                    f"{int(rows.clock[row])}, after {call}: it is {theirs[(row, *index)].item()} "
                    f"when compiled, and {ours[(row, *index)].item()} under engine='python'",
                )
            ours.copy_(theirs)  # so that no rounding grows

    for _ in range(max_steps):
        if (finished := ~rows.running).any():
            if (rows.episode >= _EPISODES).all():
                return
            for engine in engines:
                engine.reset(finished.to(engine.batch.device))
            agree([engine.lasting() for engine in engines], "reset")
        actions = [engine.sample() for engine in engines]
        agree([{label("action", p): v for p, v in leaves(each)} for each in actions], "sample")
        for engine in engines:
            engine.step(engine.batch.all_rows, _on_device(actions[0], engine))
        agree([engine.lasting() for engine in engines], "step")


def _on_device(action: Tree, engine: RuleEngine) -> Tree:
    return map_leaves(lambda tensor: tensor.to(engine.batch.device), action)
