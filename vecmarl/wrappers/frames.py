"""The latest observations, side by side."""

import torch
from torch import Tensor

from vecmarl.core import fields
from vecmarl.core.endings import own_endings
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.errors import check_integer
from vecmarl.core.fields import Tensors
from vecmarl.core.internals import check_environment
from vecmarl.core.masks import select
from vecmarl.core.memory import check_fits
from vecmarl.core.policies import MARK
from vecmarl.core.spaces import layout, observation_bytes, repeated, space_of, torch_dtype
from vecmarl.core.trees import Info, Tree, at, label, leaves, map_leaves
from vecmarl.wrappers.base import Wrapper

_COPIES = 4  # the state, the next one, and two results


class FrameStack(Wrapper):
    """Each part of an observation becomes `[E, A, n_frames, ...]`, the oldest frame first.

    An episode begins with copies of its first frame, also where one agent begins again alone.
    """

    def __init__(self, env: VectorizedEnvironment, n_frames: int) -> None:
        check_environment(env)
        self._n_frames = n_frames = check_integer("n_frames", n_frames, 1)
        what = f"n_frames={n_frames:,} of {env.number:,} environments"
        size = _COPIES * env.number * observation_bytes(env.info)
        check_fits(n_frames, size, env.info.device, what)
        self._layout = layout(env.info.observation_space, env.info)
        self._parts = {label("obs", path): leaf for path, leaf in leaves(self._layout)}
        stacks = {
            name: fields.State(
                (len(leaf.agents), n_frames, *leaf.space.shape), torch_dtype(leaf.space)
            )
            for name, leaf in self._parts.items()
        }
        space = space_of(map_leaves(lambda leaf: repeated(leaf.space, n_frames), self._layout))
        super().__init__(env, {**stacks, **MARK}, observation_space=space)
        self._final: Tensors = {}  # only a pool has these, and so no snapshot needs them

    def begin(self, obs: Tree, info: Info) -> Tensors:
        return {name: self._repeated(at(obs, leaf.path)) for name, leaf in self._parts.items()}

    def advance(self, obs: Tree, reward: Tensor, info: Info) -> Tensors:
        stacks = {name: self._pushed(name, obs) for name in self._parts}
        if "final_obs" not in info:
            return stacks
        ended = own_endings(info)
        for name, leaf in self._parts.items():
            own, final = ended[:, leaf.columns], self._pushed(name, info["final_obs"])
            self._final[name] = select(own, final, self._final.get(name, final))
            stacks[name] = select(own, self._repeated(at(obs, leaf.path)), stacks[name])
        return stacks

    def observation(self, obs: Tree) -> Tree:
        return self._tree(self.state)

    def _observed_final(self, final_obs: Tree) -> Tree:
        return self._tree(self._final or self.state)

    def _tree(self, stacks: Tensors) -> Tree:
        return map_leaves(lambda leaf: stacks[label("obs", leaf.path)], self._layout)

    def _repeated(self, frame: Tensor) -> Tensor:
        return frame[:, :, None].expand(*frame.shape[:2], self._n_frames, *frame.shape[2:])

    def _pushed(self, name: str, obs: Tree) -> Tensor:
        frame = at(obs, self._parts[name].path)
        return torch.cat([self.state[name][:, :, 1:], frame[:, :, None]], 2)
