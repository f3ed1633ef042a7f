"""The stand-in's scene: agents in arenas, and a controller that acts before each tick."""

import random

from unity_engine import Agent, Group

BEHAVIOUR = "Walker?team=0"


class Scene:
    """Each action that an agent carries out pays it 1, and 10 as its group reward.

    agents: for each, `Agent`'s keywords, its `arena` (a group) and whether it starts `enabled`.
    events: by tick, a list of `[method, argument]`, where the method is one of those below.
    restarts: whether the controller subscribes to resets. Unity's team scenes do not.
    chaos: draw the agents' timing, the rewards and more events from the seed.
    """

    def __init__(
        self, academy, seed, agents=({}, {}), events=None, restarts=False, chaos=False, **_
    ):
        self.academy, self.random = academy, random.Random(seed)
        self.events, self.chaos = events or {}, chaos
        self.agents, self.arenas, self.groups = [], [], {}
        self.match_ticks, self.luck = 0, self.random.randrange(1 << 24)
        for index, given in enumerate(agents):
            keywords = {"behaviour": BEHAVIOUR, **(self.draw_timing() if chaos else {}), **given}
            arena, is_enabled = keywords.pop("arena", None), keywords.pop("enabled", True)
            self.agents.append(Agent(academy, self, **keywords))
            self.arenas.append(arena)
            if arena is not None and arena not in self.groups:
                self.groups[arena] = Group(academy)
            if is_enabled:
                self.enable(index)
        if restarts or (chaos and self.random.random() < 0.5):
            academy.on_reset.append(self.restart)

    def draw_timing(self):
        period = self.random.choice([1, 2, 5])
        return {
            "period": period,
            "offset": self.random.randrange(period),
            "max_step": self.random.choice([0, 3, 7, 12]),
        }

    def fixed_update(self):
        self.match_ticks += 1
        for method, *arguments in self.events.get(str(self.academy.total_steps), ()):
            getattr(self, method)(*arguments)
        while self.chaos and self.random.random() < 0.4:
            index = self.random.randrange(len(self.agents))
            method = self.random.choice([self.end, self.disable, self.enable, self.finish_match])
            method(index)

    def observe(self, agent):
        index = self.agents.index(agent)
        return [
            agent.id,
            self.academy.total_steps,
            agent.is_done,
            index,
            self.match_ticks,
            self.luck,
        ]

    def act(self, agent):
        self.luck = (31 * self.luck + round(8 * sum(agent.action))) % (1 << 24)
        agent.reward += self.random.randint(-3, 9) if self.chaos else 1
        if self.chaos and agent.group is not None:
            agent.group.add_reward(self.random.randint(-3, 9))
        elif agent.group is not None:
            agent.group_reward += 10

    def enable(self, index):
        self.agents[index].enable()
        if self.arenas[index] is not None:
            self.groups[self.arenas[index]].register(self.agents[index])

    def disable(self, index):
        self.agents[index].disable()

    def end(self, index, event="ends"):
        if self.agents[index].is_enabled:
            self.agents[index].end_episode(event)

    def finish_match(self, index):
        """Ends the group of that agent and brings back its dead, as DungeonEscape does."""
        arena = self.arenas[index]
        if arena is not None:
            is_cut = self.chaos and self.random.random() < 0.5
            self.groups[arena].end_episode("is cut" if is_cut else "ends")
            for other in range(len(self.agents)):
                if self.arenas[other] == arena:
                    self.enable(other)

    def restart(self):
        """Makes every agent anew."""
        self.match_ticks = 0
        for index, agent in enumerate(self.agents):
            if agent.is_enabled and self.academy.total_steps:
                self.disable(index)
                self.enable(index)
