"""Values nested in dicts and tuples, as their spaces are."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

Tree = Any  # a tensor, or dicts and tuples of them
Info = dict[str, Tree]
Path = tuple[str | int, ...]


def map_leaves(function: Callable[..., Any], tree: Tree, *others: Tree) -> Tree:
    if isinstance(tree, dict):
        if not others:  # results take this path at every step
            return {
                key: map_leaves(function, v) if isinstance(v, (dict, tuple)) else function(v)
                for key, v in tree.items()
            }
        return {
            key: map_leaves(function, branch, *[other[key] for other in others])
            for key, branch in tree.items()
        }
    if isinstance(tree, tuple):
        return tuple(map_leaves(function, *branches) for branches in zip(tree, *others))
    return function(tree, *others)


def leaves(tree: Tree, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(tree, Mapping):
        for key, branch in tree.items():
            yield from leaves(branch, (*path, key))
    elif isinstance(tree, tuple):
        for position, branch in enumerate(tree):
            yield from leaves(branch, (*path, position))
    else:
        yield path, tree


def at(tree: Tree, path: Path) -> Tree:
    for key in path:
        tree = tree[key]
    return tree


def put_at(tree: dict[Any, Any], path: Path, value: Any) -> None:
    for key in path[:-1]:
        tree = tree.setdefault(key, {})
    tree[path[-1]] = value


def label(root: str, path: Path) -> str:
    """How a user would spell the leaf, such as `action['move']`."""
    return root + "".join(f"[{key!r}]" for key in path)
