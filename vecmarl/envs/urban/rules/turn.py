"""A reset and a step, in their order, with the task's own rules among them."""

from vecmarl import Rules
from vecmarl.envs.urban.rules import flight, sight, views
from vecmarl.envs.urban.task import Task
from vecmarl.toolkit import Config, Random, Row, call_rule, names_in


class RulesOfTask(Rules):
    def __init__(self, task: type[Task]) -> None:
        users_walk = task.move_users is not Task.move_users
        may_move_users = "users" in names_in(task.move_users, task.step)  # else their views stand

        def reset(config: Config, row: Row, random: Random) -> None:
            flight.start(config, row, random)
            random.fork()  # so that the task's draws never shift with ours
            call_rule(task.reset, config, row, random)
            flight.settle(config, row)
            sight.look(config, row)
            views.show_ground(config, row)

        def step(config: Config, row: Row, random: Random) -> None:
            flight.fly(config, row)
            call_rule(task.move_users, config, row, random)
            if users_walk:
                flight.keep_inside(config, row.users)
            sight.look(config, row)
            call_rule(task.step, config, row, random)
            row.absorbing |= flight.is_any_down(row)
            if may_move_users:
                views.show_ground(config, row)

        def observe(config: Config, row: Row, random: Random) -> None:
            call_rule(task.observe, config, row, random)
            views.observe(config, row)

        def restore(config: Config, row: Row, random: Random) -> None:
            task.restore(config, row, random)
            views.show_ground(config, row)

        super().__init__(reset, step, observe, restore, task.redraw)
        self.task = task

    def __reduce__(self) -> tuple[type, tuple[type]]:
        return RulesOfTask, (self.task,)  # closures cannot be pickled
