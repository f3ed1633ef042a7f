"""Small battles, set up by hand."""

import vecmarl

STOP, NORTH, SOUTH, EAST, WEST, FIRST = range(1, 7)
FAR = [({"spine_crawler": 1}, (30, 22))]


def lone(*placed):
    return [({kind: 1}, (x, y)) for kind, x, y in placed]


def stage(allies, enemies=FAR, set_to=(), **options):
    env = vecmarl.make("battle", 1, 0, allies=allies, enemies=enemies, start_noise=0, **options)
    env.reset_all()
    saved = env.snapshot()
    for name, unit, value in set_to:
        saved[f"state.{name}"][0, unit] = value
    env.reset_all(state=saved)
    return env


def read(env, name):
    return env.snapshot()[f"state.{name}"][0].tolist()
