"""`Simulator`: rules written once, for one environment, and everything else derived."""

import dataclasses
import inspect
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import torch

from vecmarl.core import settings
from vecmarl.core.declaration import Declaration
from vecmarl.core.driver import Rules, check_unkept
from vecmarl.core.engine import Engine, HookEngine, State
from vecmarl.core.environment import VectorizedEnvironment
from vecmarl.core.episodes import Episode
from vecmarl.core.errors import check_choice, check_integer, stated
from vecmarl.core.fields import Action, Field, GlobalState, Metric, Observation
from vecmarl.core.kernels.kernel import Target
from vecmarl.core.kernels.linker import survey
from vecmarl.core.kernels.table import can_share
from vecmarl.core.mdp_info import MDPInfo, check_device, check_discount
from vecmarl.core.memory import check_fits
from vecmarl.core.options import Option
from vecmarl.core.policies import Policy
from vecmarl.core.rule_engine import Program, RuleEngine
from vecmarl.core.snapshots import Format, Stamps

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
    """

    Config: ClassVar[type] = _NoOptions
    rules: Rules
    version = 1
    checks_bounds = True
    _prose = ""  # its docstring, before the options were added

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        cls._prose = inspect.cleandoc(cls.__doc__ or cls._prose)
        cls.__doc__ = f"{cls._prose}\n\n{cls._options_help()}".lstrip()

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
        device, first_env = check_device(device), check_integer("first_env", first_env, 0, 2**62)
        batch = range(first_env, first_env + check_integer("n_envs", n_envs, 1, 2**62))
        # A simulator that has an option of this name keeps it.
        discount = (
            None if "discount" in self._own_options(options) else options.pop("discount", None)
        )
        gamma, given = check_discount(discount), {**options, **stated(discount=discount)}
        self._engine_name = choose_engine(engine, device, self._has_tensor_code(options))
        with torch.inference_mode(False):
            self._config = config = self._configure(options, batch, device)
            self._declaration = declaration = Declaration(self.fields(config))
        if not isinstance(getattr(self, "rules", None), Rules):
            raise TypeError(f"{type(self).__name__} needs rules = Rules(reset, step, observe)")
        check_unkept(self.rules, declaration)
        chosen = {**self._options(), **stated(discount=discount)}
        vars(self).setdefault("config", chosen)
        shown = {name: chosen.get(name, value) for name, value in given.items()}
        self._repr_options = {"engine": self._engine_name, **shown}
        info = MDPInfo(**{**declaration.described(), "device": device, **self.mdp(config), **gamma})
        if len(info.agents) != declaration.n_agents:
            raise ValueError(f"the action has {declaration.n_agents} agents, not {info.agents}")
        check_fits(len(batch), self._bytes_per_env(copy), device)
        common: dict[str, Any] = {"copy": copy, "validate": validate, "first_env": first_env}
        super().__init__(info, n_envs, seed=seed, options=declaration.options, **common)
        if device.type != "meta":
            self._batch()

    def fields(self, config: Any) -> Mapping[str, Field | Option]:
        """What `row` holds, by name."""
        raise NotImplementedError(f"{type(self).__name__} must define fields")

    def mdp(self, config: Any) -> dict[str, Any]:
        """Keywords of `MDPInfo`, such as `horizon`, `gamma`, `dt`, `agents` and `groups`."""
        return {}

    def picture(self, config: Any, row: Any) -> np.ndarray:
        """uint8 `[H, W, 3]`, from copies of one row's saved fields, options and `clock`."""
        raise NotImplementedError(f"{type(self).__name__} has no picture: define picture")

    def baselines(self) -> dict[str, Policy]:
        """Scripted `policy(obs, info)` by name."""
        return {}

    def migrate(self, version: int, state: State) -> State:
        """The saved fields `[E, ...]` of a snapshot of `version`, as the next version has them."""
        raise ValueError(f"{type(self).__name__} has no migration from version {version}")

    @classmethod
    def _options_help(cls) -> str:
        own = (
            settings.listing("Options", cls.Config) if dataclasses.is_dataclass(cls.Config) else ""
        )
        return f"{own}Common options: {', '.join(settings.COMMON)}. See help(vecmarl.make)."

    def _own_options(self, options: dict[str, Any]) -> list[str]:
        return list(settings.defaults(self.Config))

    def _has_tensor_code(self, options: dict[str, Any]) -> bool:
        return type(self)._step is not VectorizedEnvironment._step

    def _configure(self, options: dict[str, Any], batch: range, device: torch.device) -> Any:
        return settings.configure(self.Config, options)

    def _options(self) -> dict[str, Any]:
        return settings.values(self._config)

    def _shared(self) -> dict[str, Any]:
        """What the rules see as `config`: its fields, and those properties that they name."""
        config = self._config
        named = survey(*vars(self.rules).values()).attributes.intersection(dir(config))
        values = {**settings.values(config), **{name: getattr(config, name) for name in named}}
        return {name: value for name, value in values.items() if can_share(value)}

    def _make_engine(self) -> Engine:
        if self._engine_name != "torch":
            target = Target(self._target(), self.checks_bounds, self._gate.validates, self._grain)
            return self._rule_engine(Program(self.rules, self._declaration, self._shared(), target))
        clips = all(action.clip for action in self._declaration.of(Action).values())
        return HookEngine(self, self._ledger, self._gate, clips)

    @property
    def _grain(self) -> int:
        """The rows that pay for waking one more thread. A large row is a long one."""
        return min(128, 1 + _GRAIN_BYTES // self._declaration.bytes_per_env())

    def _target(self) -> Any:
        return "python" if self._engine_name == "python" else self.info.device.type

    def _rule_engine(self, program: Program) -> Engine:
        return RuleEngine(program, self._ledger, self._gate)

    def _revision(self) -> int | None:
        is_plain = type(self).step_all is Simulator.step_all and self._engine_name != "torch"
        return self._ledger.calls if is_plain else None

    def _bytes_per_env(self, copy: bool) -> int:
        size = self._declaration.bytes_per_env
        results = size(Observation) + size(GlobalState) + size(Metric)
        held = size() * (_TENSOR_CODE_COPIES if self._engine_name == "torch" else 1)
        return held + results * _HELD_RESULTS * bool(copy)

    def _picture(self, state: State, episode: Episode) -> np.ndarray:
        values = {**episode.options, **state, "clock": episode.clock, "index": episode.index}
        names = {field.key: name for name, field in self._declaration.saved.items()}
        row = {names.get(key, key): tensor.numpy()[()] for key, tensor in values.items()}
        frame = np.asarray(self.picture(self._config, SimpleNamespace(**row)))
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,):
            raise ValueError(f"picture must give uint8 [H, W, 3], got {frame.dtype} {frame.shape}")
        return frame

    def _configuration(self) -> Any:
        return type(self).__name__

    def _make_format(self) -> Format:
        version = check_integer("version", self.version, 1)
        return Format(self._make_stamps(), version, self.migrate, self._sound_state)

    def _make_stamps(self) -> Stamps:
        return Stamps(self._configuration(), self._settings())

    def _settings(self, *left_out: str) -> dict[str, tuple[Any, Any]]:
        values, defaults = settings.values(self._config), settings.defaults(self._config)
        left_out += settings.cosmetic(self._config)
        return {name: (values[name], defaults[name]) for name in values if name not in left_out}

    def _sound_state(self, state: State, episode: Episode) -> State:
        return {f.key: f._allows(state[f.key]) for f in self._declaration.saved.values()}
