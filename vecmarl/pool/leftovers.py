"""The parent's record of what each row said that is no tensor."""

from collections.abc import Callable
from typing import Any

from vecmarl.core.reports import Report, Verbatim
from vecmarl.core.trees import put_at
from vecmarl.pool.extras import Extras


class Leftovers:
    """Values stay with the environment until they are asked for, and packed until they are read.

    told: by row, what `Slot.report` returned for its latest step or reset.
    untold: the rows that have something, but have not sent it.
    """

    def __init__(self, extras: Extras, unpack: Callable[[Any], Any]) -> None:
        self.told: dict[int, Any] = {}
        self.untold: set[int] = set()
        self._extras, self._unpack = extras, unpack

    def clear(self, envs: list[int]) -> None:
        if self.untold:
            self.untold.difference_update(envs)
        for env in self.told and envs:
            self.told.pop(env, None)

    def any(self) -> bool:
        return bool(self.untold or self._extras.misfits or any(t[0] for t in self.told.values()))

    def read(self, env: int) -> Report:
        _, outcome, packed = self.told.get(env, (False, None, None))
        obs, info, whole_info = ({}, {}, {}) if packed is None else self._unpack(packed)
        for path, value in self._extras.misfits.get(env, {}).items():
            put_at(info, path, value.copy()[()])
        verbatim = outcome and Verbatim(outcome[0], outcome[1], whole_info)
        present = self._extras.present(env)
        return Report(obs, info, present, self._extras.arrays.keys() - present.keys(), verbatim)
