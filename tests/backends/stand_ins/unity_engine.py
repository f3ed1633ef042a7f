"""A model of the ML-Agents package inside a player: its order of events, and no networking.

What matters to a client:
- A report leaves in the middle of a tick, after the agents have observed and before they act. So a
  reset arrives there too, and the rest of that tick is played with zero actions.
- Only sending an agent's reward clears it. A reset neither clears it nor ends an episode.
- An ending waits for the next report, and an agent does not end twice without deciding between.
- Enabling an agent draws a new id. Disabling it is an ending, and takes it out of its group.
- A disabled agent's requester still asks, so once enabled it decides at once, ahead of its team.
"""

import itertools


class Academy:
    """`exchange(records)` sends one report, and returns actions by id, or `None` for a reset."""

    def __init__(self, exchange):
        self.exchange = exchange
        self.ids, self.group_ids = itertools.count(), itertools.count(1)
        self.agents, self.enabled, self.outbox, self.on_reset = [], [], [], []
        self.steps = self.total_steps = 0

    def reset(self):
        self.steps = 0
        for listener in self.on_reset:
            listener()
        for agent in self.enabled:
            agent.steps = 0

    def tick(self):
        if not self.total_steps:
            self.reset()
        for agent in self.agents:
            agent.wants_decision |= self.steps % agent.period == agent.offset
            agent.wants_action = True
        self.steps += 1
        self.total_steps += 1
        for agent in self.enabled:
            agent.steps += 1
        deciding = [agent for agent in self.enabled if agent.wants_decision]
        for agent in deciding:
            agent.send("decides")
        if self.outbox and self.enabled:  # it is an agent that triggers the exchange
            records, self.outbox = self.outbox, []
            actions = self.exchange(records)
            for agent in deciding:
                agent.action = [] if actions is None else actions[agent.id]
            if actions is None:
                self.reset()
        for agent in list(self.enabled):
            agent.act()


class Agent:
    """`game` has `observe(agent)` and `act(agent)`, as a subclass of Agent would."""

    def __init__(self, academy, game, behaviour, period=1, offset=0, max_step=0):
        self.academy, self.game, self.behaviour = academy, game, behaviour
        self.period, self.offset, self.max_step = period, offset, max_step
        self.wants_decision = self.wants_action = False
        self.reward = self.group_reward = self.steps = 0
        self.group = None
        academy.agents.append(self)

    @property
    def is_enabled(self):
        return self in self.academy.enabled

    def enable(self):
        if not self.is_enabled:
            self.id, self.is_done, self.action = next(self.academy.ids), False, []
            self.academy.enabled.append(self)

    def disable(self):
        if self.is_enabled:
            self.academy.enabled.remove(self)
            self.notify("ends")
            if self.group is not None:
                self.group.members.remove(self)
                self.group = None

    def end_episode(self, event="ends"):
        self.notify(event)
        self.steps = 0

    def notify(self, event):
        if not self.is_done:
            self.send(event)
            self.wants_action, self.action = False, []

    def send(self, event):
        self.is_done = event != "decides"
        self.academy.outbox.append(
            {
                "behaviour": self.behaviour,
                "id": self.id,
                "event": event,
                "reward": self.reward,
                "group_reward": self.group_reward,
                "group_id": 0 if self.group is None else self.group.id,
                "body": self.game.observe(self),
            }
        )
        self.reward = self.group_reward = 0
        self.wants_decision = False

    def act(self):
        if self.wants_action:
            self.wants_action = False
            self.game.act(self)
        if self.steps >= self.max_step > 0:
            self.end_episode("is cut")


class Group:
    def __init__(self, academy):
        self.id, self.members = next(academy.group_ids), []

    def register(self, agent):
        if agent not in self.members:
            self.members.append(agent)
            agent.group = self

    def add_reward(self, reward):
        for agent in self.members:
            agent.group_reward += reward

    def end_episode(self, event="ends"):
        for agent in self.members:
            agent.end_episode(event)
