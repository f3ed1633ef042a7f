"""Every battle's score under random play, a list of actions and its best script.

python benchmarks/battle_maps.py [MAP ...]

The list is the best of several that were recorded from the scripts' best episodes.
"""

import argparse

from blind import best_list, score
from harness import print_machine, print_table

import vecmarl
from vecmarl.envs.battle import map_names


def cell(won: float, mean_return: float) -> str:
    return f"{mean_return:.1f} ({won:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("maps", nargs="*", default=map_names(), metavar="MAP")
    print_machine()
    rows = []
    for name in parser.parse_args().maps:
        env = vecmarl.make("battle", 250, map_name=name, copy=False)
        (replay, has_won), scripted = best_list(env), env.baselines()["scripted"]
        cells = [cell(*score(env, policy)) for policy in (None, replay, scripted)]
        rows.append([f"`{name}`", cells[0], cells[1] + "*" * (not has_won), cells[2]])
    print_table("Mean return and share won", ["map", "random", "list", "script"], rows)
    print("* No script won an episode, so this list is from the one with the best return.")


if __name__ == "__main__":
    main()
