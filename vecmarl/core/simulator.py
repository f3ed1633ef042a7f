"""`Simulator`: rules written once, for one environment, and everything else derived."""

import dataclasses
import inspect
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from vecmarl.core import settings
from vecmarl.core.batch import Batch
from vecmarl.core.declaration import Choice, Declaration
from vecmarl.core.driver import Rules, check_unkept
from vecmarl.core.engine import Engine
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.episodes import Episode, EpisodeTable
from vecmarl.core.errors import check_choice, check_integer, check_keywords, stated
from vecmarl.core.fields import Action, Field, GlobalState, Metric, Observation, Scratch, Tensors
from vecmarl.core.kernels.kernel import Row, Rule, Target
from vecmarl.core.kernels.linker import names_in
from vecmarl.core.kernels.mistakes import without_our_frames
from vecmarl.core.kernels.table import can_share
from vecmarl.core.mdp_info import MDPInfo, check_device, check_discount
from vecmarl.core.memory import check_fits
from vecmarl.core.options import Option, check_options
from vecmarl.core.policies import Policy
from vecmarl.core.rule_engine import RuleEngine
from vecmarl.core.scripts import Script
from vecmarl.core.snapshots import Format, Stamps
from vecmarl.core.tensor_engine import TensorEngine

# Beside the fields, results are held twice with `copy=True`: the caller's last and the next.
_HELD_RESULTS, _TENSOR_CODE_COPIES = 2, 5
_GRAIN_BYTES = 1 << 17
_DEVICES = {"fused": ("cpu", "cuda"), "python": ("cpu",)}


def choose_engine(engine: str, device: torch.device, has_tensor_code: bool = True) -> str:
    check_choice("engine", engine, ("auto", "fused", "python", "torch"))
    if engine == "auto":  # tensor code is preferred on CUDA until the kernels have passed on a card
        engine = "torch" if has_tensor_code and device.type != "cpu" else "fused"
        if device.type == "meta":  # nothing runs there
            return engine
    if engine == "torch" and not has_tensor_code:
        raise ValueError("these rules have no tensor code: use engine='fused' or 'python'")
    if engine in _DEVICES and device.type not in _DEVICES[engine]:
        advice = f": use engine='torch' on {device}" if has_tensor_code else f", not on {device}"
        raise ValueError(f"engine={engine!r} runs on {' and '.join(_DEVICES[engine])} only{advice}")
    return engine


@dataclasses.dataclass(frozen=True)
class _NoOptions:
    pass


class Simulator(VectorizedEnvironment):
    """A subclass gives `Config`, `rules` and `fields`. docs/simulator.md teaches it.

    Attributes:
        Config: a dataclass of the options that `make` takes.
        version: that of its snapshots. When saved fields change, raise it and extend `migrate`.
        checks_bounds: whether compiled rules raise at a wrong index or a division by zero.
        tensor_code: "module:function", where `function(config, device)` gives the same rules as
            `toolkit.Hooks`. It is imported only for `engine="torch"`.
    """

    Config: ClassVar[type] = _NoOptions
    rules: Rules
    version = 1
    checks_bounds = True
    tensor_code: str | None = None
    _further_keywords: Sequence[str] = ()  # that a subclass takes, for the hint after a typo
    _prose = ""  # its docstring, before the options were added

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls._prose = inspect.cleandoc(cls.__doc__ or cls._prose)
        is_listed = dataclasses.is_dataclass(cls.Config)
        own = settings.listing("Options", cls.Config) if is_listed else ""
        common = f"Common options: {', '.join(settings.COMMON)}. See help(vecmarl.make)."
        cls.__doc__ = f"{cls._prose}\n\n{own}{common}".lstrip()

    step_all = without_our_frames(VectorizedEnvironment.step_all)
    reset_all = without_our_frames(VectorizedEnvironment.reset_all)
    sample_actions = without_our_frames(VectorizedEnvironment.sample_actions)

    @without_our_frames
    def __init__(
        self,
        n_envs: int = 1,
        seed: int | None = None,
        *,
        device: torch.device | str = "cpu",
        engine: str = "auto",
        copy: bool = True,
        validate: bool = True,
        first_env: int = 0,
        **options: Any,
    ) -> None:
        device, n_envs = check_device(device), check_integer("n_envs", n_envs, 1, 2**62)
        given = list(options)
        own = {
            name: options.pop(name) for name in settings.defaults_of(self.Config) if name in given
        }
        discount = options.pop("discount", None)
        gamma = check_discount(discount)
        self._engine_name = choose_engine(engine, device, bool(self.tensor_code))
        with torch.inference_mode(False):
            self._config = config = settings.configure(self.Config, own)
            fields, mdp = self.fields(config), self.mdp(config)
            self._declaration = declaration = Declaration(fields, mdp)
        defaults = self._option_defaults(options)
        if self._engine_name != "torch":
            if not isinstance(getattr(self, "rules", None), Rules):
                raise TypeError(f"{type(self).__name__} needs rules = Rules(reset, step, observe)")
            check_unkept(self.rules, declaration)
        usual = {n: o.default for n, o in declaration.options.items() if n not in settings.COMMON}
        chosen = {**usual, **options, **settings.values(config), **stated(discount=discount)}
        vars(self).setdefault("config", chosen)
        self._repr_options = {"engine": self._engine_name, **{n: chosen.get(n) for n in given}}
        info = MDPInfo(**{**declaration.described(), "device": device, **mdp, **gamma})
        check_fits(n_envs, self._bytes_per_env(copy), device)
        common: dict[str, Any] = {"copy": copy, "validate": validate, "first_env": first_env}
        super().__init__(info, n_envs, seed=seed, options=declaration.options, **common)
        for name, values in defaults.items():
            self._episodes.options[name].copy_(values)
        if device.type != "meta":
            self._engine()

    def fields(self, config: Any) -> Mapping[str, Field | Option]:
        """What `row` holds, by name."""
        raise NotImplementedError(f"{type(self).__name__} must define fields")

    def mdp(self, config: Any) -> dict[str, Any]:
        """Keywords of `MDPInfo`, such as `horizon`, `gamma`, `dt`, `agents` and `groups`."""
        return {}

    def picture(self, config: Any, row: Row) -> np.ndarray:
        """uint8 `[H, W, 3]`, from copies of one row's saved fields, options and `clock`."""
        raise NotImplementedError(f"{type(self).__name__} has no picture: define picture")

    def policy_from(self, script: Rule, **scratch: Scratch) -> Policy:
        """`policy(obs, info)` from `script(config, row, random)`, which writes one row's actions.

        Its `row` has only the fields that `obs` and `info` show, the actions and this `scratch`.
        """
        seen, is_plain = self._seen_by(script), self._engine_name == "python"
        return Script(script, self._declaration, seen, scratch, is_plain)

    def inspect_row(self, env: int = 0) -> tuple[Any, SimpleNamespace]:
        """The `config` and `row` that `picture` would get for that environment."""
        env = check_integer("env", env, 0, self.number - 1)
        return self._config, self._as_row(*self._engine().row(env))

    def migrate(self, version: int, state: Tensors) -> Tensors:
        """The saved fields `[E, ...]` of a snapshot of `version`, as the next version has them."""
        raise ValueError(f"{type(self).__name__} has no migration from version {version}")

    def stamps(self, config: Any) -> Stamps:
        """What a snapshot's maker must share: by default the class's name and each option."""
        return Stamps(self._configuration(), config)

    def conditions(self, config: Any, state: Tensors, clock: Tensor) -> Tensors:
        """By key, `[E, ...]` flags that a snapshot's fields must meet beside their bounds."""
        return {}

    def _option_defaults(self, given: Mapping[str, Any]) -> Tensors:
        """`[1, ...]`, of the keywords that `Config` does not have."""
        declared, own = self._declaration.options, settings.defaults_of(self.Config)
        check_keywords(given, [*settings.COMMON, *own, *declared, *self._further_keywords])
        return check_options(given, declared, torch.ones(1, dtype=torch.bool, device="cpu"), True)

    def _make_engine(self) -> Engine:
        if self._engine_name != "torch":
            return self._rule_engine(self._engine_name == "python", self._batch, self._episodes)
        hooks = pkgutil.resolve_name(str(self.tensor_code))(self._config, self.info.device)
        clips = all(action.clip for action in self._declaration.of(Action).values())
        return TensorEngine(hooks, self._batch, self._episodes, clips)

    def _rule_engine(self, is_plain: bool, batch: Batch, episodes: EpisodeTable) -> RuleEngine:
        declaration = self._declaration
        kind: Any = "python" if is_plain else batch.device.type
        grain = min(128, 1 + _GRAIN_BYTES // declaration.bytes_per_env())  # a large row is slow
        target = Target(kind, self.checks_bounds, batch.validates, grain)
        seen = self._seen_by(*self.rules.functions())
        return RuleEngine(self.rules, declaration, seen, target, batch, episodes)

    def _both_engines(self) -> Iterator[RuleEngine]:
        """New ones of seed 0 with this one's options: the plain one, and then the compiled one."""
        options = self._declaration.options
        on_cpu = dataclasses.replace(self.info, device=torch.device("cpu"))
        for is_plain, info in ((True, on_cpu), (False, self.info)):
            episodes = EpisodeTable(self.number, 0, 0, info.horizon, options, info.device)
            for name, values in episodes.options.items():
                values.copy_(self._episodes.options[name])
            yield self._rule_engine(is_plain, Batch(info, self.number, False, True), episodes)

    def _seen_by(self, *rules: Rule) -> dict[str, Any]:
        """The numbers and arrays among `config`'s fields, and the attributes that rules name."""
        config = self._config
        named = names_in(*rules).intersection(dir(config))
        values = {**settings.values(config), **{name: getattr(config, name) for name in named}}
        return {name: value for name, value in values.items() if can_share(value)}

    def _bytes_per_env(self, copy: bool) -> int:
        size = self._declaration.bytes_per_env
        results = size(Observation) + size(GlobalState) + size(Metric)
        held = size() * (_TENSOR_CODE_COPIES if self._engine_name == "torch" else 1)
        return held + results * _HELD_RESULTS * bool(copy)

    def _as_row(self, state: Tensors, episode: Episode) -> SimpleNamespace:
        declaration = self._declaration
        names = {field.key: name for name, field in declaration.saved.items()}
        values = {n: episode.options[str(f.key)] for n, f in declaration.of(Choice).items()}
        values.update({names.get(key, key): tensor for key, tensor in state.items()})
        values.update(clock=episode.clock, index=episode.index)
        return SimpleNamespace(**{name: v.numpy().copy()[()] for name, v in values.items()})

    def _picture(self, state: Tensors, episode: Episode) -> np.ndarray:
        frame = np.asarray(self.picture(self._config, self._as_row(state, episode)))
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
            raise ValueError(f"picture must give uint8 [H, W, 3], got {frame.dtype} {frame.shape}")
        return frame

    def _configuration(self) -> object:
        return type(self).__name__

    def _make_format(self) -> Format:
        version = check_integer("version", self.version, 1)
        return Format(self.stamps(self._config), version, self.migrate, self._all_conditions)

    def _all_conditions(self, state: Tensors, clock: Tensor) -> Tensors:
        holds = {str(f.key): f._allows(state[str(f.key)]) for f in self._declaration.saved.values()}
        for key, more in self.conditions(self._config, state, clock).items():
            holds[key] = holds[key] & more
        return holds
