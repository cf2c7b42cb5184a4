"""Nested arguments and results: tuples, lists, dicts, named tuples and dataclasses.

None is an empty container, and a dict keeps its order.
"""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable
from typing import Any

import optree

Tree = optree.PyTreeSpec
"""The containers without their leaves. It can be hashed and compared."""

MAX_DEPTH = optree.MAX_RECURSION_DEPTH
_NAMESPACE = "lazyarr"

# Never left: the setting holds for our namespace alone.
_keep_dict_order = optree.dict_insertion_ordered(True, namespace=_NAMESPACE)
_keep_dict_order.__enter__()


def _register_dataclass(kind: type[Any]) -> None:
    fields = [field.name for field in dataclasses.fields(kind)]

    def take_apart(instance: Any) -> tuple[list[Any], tuple[str, ...], tuple[str, ...]]:
        known = dict.fromkeys([*fields, *getattr(instance, "__dict__", ())])
        names = tuple(name for name in known if hasattr(instance, name))
        return [getattr(instance, name) for name in names], names, names

    def put_together(names: Any, values: Iterable[Any]) -> Any:
        # Without __init__, whose checks and conversions have been done once already.
        instance = object.__new__(kind)
        for name, value in zip(names, values):
            object.__setattr__(instance, name, value)
        return instance

    with contextlib.suppress(ValueError):  # another thread was quicker
        optree.register_pytree_node(
            kind,
            take_apart,
            put_together,
            path_entry_type=optree.GetAttrEntry,
            namespace=_NAMESPACE,
        )


def flatten(value: Any, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], Tree]:
    """Return the leaves of `value`, and the containers that they are in."""
    while True:
        try:
            leaves, tree = optree.tree_flatten(value, is_leaf, namespace=_NAMESPACE)
        except RecursionError:
            raise ValueError(
                f"containers may be nested at most {MAX_DEPTH} deep, and may not hold themselves"
            ) from None
        others = itertools.filterfalse(is_leaf, leaves) if is_leaf else leaves
        unmet = [kind for kind in set(map(type, others)) if dataclasses.is_dataclass(kind)]
        if not unmet:
            return leaves, tree
        for kind in unmet:
            _register_dataclass(kind)


def flatten_with_none(value: Any) -> tuple[list[Any], Tree]:
    """As `flatten`, but None is a leaf."""
    flatten(value)  # registers its dataclasses
    return optree.tree_flatten(value, lambda x: x is None, namespace=_NAMESPACE)


def unflatten(tree: Tree, leaves: Iterable[Any]) -> Any:
    """Return `leaves` in the containers of `tree`."""
    return tree.unflatten(leaves)


def flatten_like(tree: Tree, value: Any, what: str) -> list[Any]:
    """Return the leaves of `value` in the order of `tree`, which it must match but for dict order.

    `what` names `value` in the error.
    """
    found = flatten(value)[1]
    if not (tree.is_prefix(found) and found.is_prefix(tree)):
        raise TypeError(f"{what} must be nested as {describe(tree)}, not as {describe(found)}")
    return tree.flatten_up_to(value)


def paths(tree: Tree, root: str = "") -> list[str]:
    """Return the expression for each leaf, such as `params['w'][0]`, if the whole is `root`."""
    return [accessor.codify(root) for accessor in tree.accessors()]


def describe(tree: Tree) -> str:
    """Return the containers as text, with `*` for each leaf."""
    text = str(tree).removeprefix("PyTreeSpec(").removesuffix(")")
    return text.removesuffix(f", namespace={_NAMESPACE!r}")
