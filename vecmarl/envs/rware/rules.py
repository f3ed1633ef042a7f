"""The rules of one warehouse. A cell is (row, column), and a carried shelf is on its robot's."""

import numpy as np

from vecmarl.toolkit import Config, Random, Row

WAIT, FORWARD, TURN_LEFT, TURN_RIGHT, TOGGLE_LOAD = range(5)
UP, DOWN, LEFT, RIGHT = range(4)
MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])
LEFT_OF, RIGHT_OF = (LEFT, RIGHT, DOWN, UP), (RIGHT, LEFT, UP, DOWN)
NO_SHELF, IDLE, REQUESTED = range(3)
NOBODY = -1


def reset(config: Config, row: Row, random: Random) -> None:
    row.shelf[:] = config.is_slot * IDLE
    for _ in range(config.request_queue_size):
        _request_another(row, random)
    placed = 0
    while placed < len(row.cell):
        y, x = random.integers(row.shelf.shape[0]), random.integers(row.shelf.shape[1])
        if _robot_at(row.cell[:placed], y, x) == NOBODY:
            row.cell[placed], row.heading[placed] = (y, x), random.integers(4)
            placed += 1


def _request_another(row: Row, random: Random) -> None:
    to_pass = random.integers((row.shelf == IDLE).sum())
    for cell in np.ndindex(row.shelf.shape):
        to_pass -= row.shelf[cell] == IDLE
        if to_pass < 0:
            row.shelf[cell] = REQUESTED
            return


def _robot_at(cells: np.ndarray, y: int, x: int) -> int:
    found = NOBODY
    for robot, (own_y, own_x) in enumerate(cells):
        found = robot if (own_y == y) & (own_x == x) else found
    return found


def is_inside(grid: np.ndarray, y: int, x: int) -> bool:
    return (0 <= y < grid.shape[0]) & (0 <= x < grid.shape[1])


def step(config: Config, row: Row, random: Random) -> None:
    actions = row.action.reshape(len(row.cell), -1)
    row.message[:] = actions[:, 1:]
    _drive(row, actions[:, 0])
    for robot, action in enumerate(actions[:, 0]):
        heading = row.heading[robot]
        if action in (TURN_LEFT, TURN_RIGHT):
            row.heading[robot] = LEFT_OF[heading] if action == TURN_LEFT else RIGHT_OF[heading]
        elif action == TOGGLE_LOAD:
            _toggle_load(config, row, robot)
    row.idle_steps += 1
    for y, x in config.goals:
        if row.shelf[y, x] == REQUESTED:
            _deliver(config, row, y, x, random)
    # To rware, both limits are terminal.
    row.absorbing = row.idle_steps >= config.patience or row.clock + 1 >= config.last_step


def _drive(row: Row, actions: np.ndarray) -> None:
    """Robots move at once, so one may enter the cell that another leaves."""
    robots = range(len(row.cell))
    for robot in robots:
        _aim(row, robot, actions[robot])
    row.queue[:] = 0
    for robot in robots:
        ahead = row.ahead[robot]
        for length in range(1, len(robots)):
            if ahead == NOBODY or ahead == row.ahead[ahead]:
                break
            row.queue[ahead], ahead = max(row.queue[ahead], length), row.ahead[ahead]
    for robot in robots:
        row.moves[robot] = row.ahead[robot] != robot and _may_move(row, robot)
    for robot, (y, x) in enumerate(row.cell):
        if row.moves[robot] and row.is_loaded[robot]:
            row.load[robot], row.shelf[y, x] = row.shelf[y, x], NO_SHELF
    for robot, (y, x) in enumerate(row.target):
        if row.moves[robot]:
            row.cell[robot] = y, x
            if row.is_loaded[robot]:
                row.shelf[y, x] = row.load[robot]


def _aim(row: Row, robot: int, action: int) -> None:
    """Notes its target, and the robot that is there. One that stays is ahead of itself."""
    row.target[robot], row.ahead[robot] = row.cell[robot], robot
    y, x = row.cell[robot] + MOVES[row.heading[robot]]
    if action == FORWARD and is_inside(row.shelf, y, x):
        ahead = _robot_at(row.cell, y, x)
        has_standing_shelf = row.shelf[y, x] and not (ahead != NOBODY and row.is_loaded[ahead])
        if not (has_standing_shelf and row.is_loaded[robot]):
            row.target[robot], row.ahead[robot] = (y, x), ahead


def _may_move(row: Row, robot: int) -> bool:
    """It is part of a ring, or of the longest queue that ends at a free cell."""
    has_way, other = True, robot
    for length in range(1, len(row.cell) + 1):
        has_way &= _has_right_of_way(row, other)
        other = row.ahead[other]
        if other == NOBODY:
            return has_way
        if other == robot:
            return length > 2  # two cannot pass each other
    return False


def _has_right_of_way(row: Row, robot: int) -> bool:
    """Between equal queues rware's choice is arbitrary. Ours is the first cell in reading order."""

    def rank(other: int) -> tuple[int, int, int]:
        return -row.queue[other], row.cell[other, 0], row.cell[other, 1]

    y, x = row.target[robot]
    rivals = (other for other, (to_y, to_x) in enumerate(row.target) if (to_y == y) & (to_x == x))
    return min(rivals, key=rank) == robot


def _toggle_load(config: Config, row: Row, robot: int) -> None:
    y, x = row.cell[robot]
    if not row.is_loaded[robot]:
        row.is_loaded[robot] = row.shelf[y, x] != NO_SHELF
    elif config.is_slot[y, x]:
        row.reward[robot] += 0.5 * row.is_owed[robot]
        row.is_loaded[robot] = row.is_owed[robot] = False


def _deliver(config: Config, row: Row, y: int, x: int, random: Random) -> None:
    _request_another(row, random)
    row.shelf[y, x], row.idle_steps = IDLE, 0
    row.deliveries += 1
    robot = _robot_at(row.cell, y, x)
    if config.pays_all:
        row.reward[:] += 1
    else:
        row.reward[robot] += 0.5 if config.pays_twice else 1.0
        row.is_owed[robot] = config.pays_twice  # the other half, once it has put the shelf down
