"""A reset and a step, in their order, with the task's own rules among them."""

from vecmarl import Rules
from vecmarl.envs.urban.rules import flight, sight, views
from vecmarl.envs.urban.task import Task
from vecmarl.toolkit import Config, Random, Row, returns_nothing


class RulesOfTask(Rules):
    def __init__(self, task: type[Task]) -> None:
        users_walk = task.move_users is not Task.move_users

        def reset(config: Config, row: Row, random: Random) -> None:
            flight.start(config, row, random)
            random.fork()  # so that the task's draws never shift with ours
            returns_nothing(task.reset(config, row, random))
            flight.settle(config, row)
            sight.look(config, row)

        def step(config: Config, row: Row, random: Random) -> None:
            flight.fly(config, row)
            if users_walk:
                returns_nothing(task.move_users(config, row, random))
                flight.keep_inside(config, row.users)
            sight.look(config, row)
            returns_nothing(task.step(config, row, random))
            row.absorbing |= flight.is_any_down(row)

        def observe(config: Config, row: Row, random: Random) -> None:
            views.clear_features(row)
            returns_nothing(task.observe(config, row, random))
            views.observe(config, row)

        super().__init__(reset, step, observe, task.restore, task.redraw)
        self.task = task

    def __reduce__(self) -> tuple[type, tuple[type]]:
        return RulesOfTask, (self.task,)  # closures cannot be pickled
