"""What each parameter may be, and the seeds that come from `random_state`."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

Integer: TypeAlias = int | np.integer
Real: TypeAlias = float | np.floating | Integer
Seed: TypeAlias = "Integer | np.random.RandomState | np.random.Generator | None"

#: Counts are passed on as 64-bit integers, with room to add to them.
_LARGEST_COUNT = 2**53


class ParameterError(ValueError, TypeError):
    """A parameter has a wrong type or value. As in scikit-learn, either handler catches it."""


class Rule(NamedTuple):
    text: str
    allows: Callable[[Any], bool | np.bool_]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.text}, or {other.text}", lambda v: self.allows(v) or other.allows(v))


def integer(least: int) -> Rule:
    return Rule(
        f"an int of at least {least}",
        lambda v: isinstance(v, (int, np.integer)) and least <= v <= _LARGEST_COUNT,
    )


def number(least: float = -math.inf, most: float = math.inf) -> Rule:
    return Rule(
        f"a finite number in [{least}, {most}]",
        lambda v: (
            isinstance(v, int | float | np.integer | np.floating)
            and least <= v <= most
            and -math.inf < v < math.inf
        ),
    )


def one_of(*names: str) -> Rule:
    return Rule(
        f"one of {', '.join(map(repr, names))}", lambda v: isinstance(v, str) and v in names
    )


def literal(options: Any) -> Rule:
    """The rule of a `Literal` of strings, so that a type checker and a fit allow the same names."""
    return one_of(*get_args(options))


def instance(kind: type) -> Rule:
    return Rule(f"a {kind.__name__}", lambda v: isinstance(v, kind))


NONE = Rule("None", lambda v: v is None)
BOOL = Rule("a bool", lambda v: isinstance(v, bool | np.bool_))
CALLABLE = Rule("a callable", callable)
FRACTION = Rule("a float in (0, 1)", lambda v: isinstance(v, float | np.floating) and 0 < v < 1)
Rotation: TypeAlias = Literal["varimax", "quartimax", "promax", "oblimin"]
ROTATION = literal(Rotation)
SEED = Rule(
    "None, an int of at least 0, a RandomState or a Generator",
    lambda v: (
        v is None
        or (isinstance(v, int | np.integer) and 0 <= v < 2**64)
        or isinstance(v, np.random.RandomState | np.random.Generator)
    ),
)


def check(owner: str, name: str, value: Any, rule: Rule) -> None:
    if not rule.allows(value):
        raise ParameterError(
            f"The {name!r} parameter of {owner} must be {rule.text}. Got {value!r} instead."
        )


def count_of(n_components: Any) -> int | float | str | None:
    """A count, fraction or name as the core takes it."""
    return float(n_components) if isinstance(n_components, np.floating) else n_components


def seed_of(random_state: Seed) -> int:
    """The seed of a fit, in which None is a fixed one."""
    if random_state is None or isinstance(random_state, int | np.integer):
        return int(random_state or 0)
    return int.from_bytes(random_state.bytes(8), "little")


def generator_of(random_state: Seed) -> "np.random.Generator":
    """The source of a sample, in which None is fresh entropy."""
    check("sample", "random_state", random_state, SEED)
    return np.random.default_rng(None if random_state is None else seed_of(random_state))
