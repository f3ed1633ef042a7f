"""How each environment is made: its factory, that factory's keywords, and `multi_agent`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from vecmarl.core.errors import check_flag
from vecmarl.pool.wire import Packed

EnvFactory = Callable[..., Any] | str


def recipes(
    env_fn: EnvFactory | Sequence[EnvFactory],
    n_envs: int,
    keywords: Mapping[str, Any] | None,
    multi_agent: bool,
    pack: Callable[[Any], Packed],
    takes_code: bool,
) -> list[Packed]:
    """Packed. Environments that have the same factory get the same object."""
    if not isinstance(keywords, (Mapping, type(None))):
        raise TypeError(f"env_kwargs must be a dict, got {keywords!r:.80}")
    rest = dict(keywords or {}), check_flag("multi_agent", multi_agent)
    factories = env_fn if isinstance(env_fn, (list, tuple)) else [env_fn] * n_envs
    if len(factories) != n_envs:
        raise ValueError(f"env_fn lists {len(factories)} factories, but n_envs is {n_envs}")
    distinct = {id(factory): factory for factory in factories}
    packed = {key: pack((_checked(f, takes_code), *rest)) for key, f in distinct.items()}
    return [packed[id(factory)] for factory in factories]


def _checked(factory: object, takes_code: bool) -> object:
    if isinstance(factory, str):
        if not all(factory.partition(":")):
            raise ValueError(f"env_fn as text must be 'module:callable', got {factory!r}")
    elif not takes_code:
        raise TypeError(
            "with python=, env_fn must be 'module:callable', since code cannot be sent to "
            f"another interpreter. Got {factory!r:.80}"
        )
    elif not callable(factory):
        raise TypeError(
            "env_fn must be a callable that makes an environment, a list of them or "
            f"'module:callable', got {factory!r:.80}"
        )
    return factory


def name_of(env_fn: object) -> str:
    """For a log. Of a list, each distinct name."""
    if isinstance(env_fn, (list, tuple)):
        return ", ".join(dict.fromkeys(map(name_of, env_fn)))
    named = getattr(env_fn, "func", env_fn)  # of a partial
    return named if isinstance(named, str) else getattr(named, "__name__", type(named).__name__)
