"""Checking values from a file against the type annotations of the class that receives them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from functools import cache
from numbers import Integral, Real
from operator import call
from typing import (
    Any,
    Literal,
    TypeAliasType,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import numpy as np

from tallybayes.exceptions import InputError

type _TypeCheck = Callable[[Any], bool]

_ABSTRACT_NUMBER_TYPES: dict[object, type] = {int: Integral, float: Real}


def check_field_types(cls: type, arguments: Mapping[str, object]) -> None:
    """Raise `InputError` unless each argument has the type that `cls` declares for it."""
    type_checks = _build_field_checks(cls)
    for name, value in arguments.items():
        if not type_checks[name](value):
            raise InputError("persistence.damage.field_type", name=name)


@cache
def _build_field_checks(cls: Any) -> dict[str, _TypeCheck]:
    hints = get_type_hints(cls if is_dataclass(cls) or is_typeddict(cls) else cls.__init__)
    return {name: _build_type_check(hint) for name, hint in hints.items()}


def _build_type_check(hint: Any) -> _TypeCheck:
    """Return a predicate for the values that the annotation `hint` allows.

    >>> _build_type_check(tuple[float, ...])((1, 2.5))
    True
    >>> _build_type_check(tuple[int, int] | None)((1, "2"))
    False
    """
    origin = get_origin(hint) or hint
    if isinstance(origin, TypeAliasType):
        return _build_type_check(origin.__value__)
    if hint is Any or isinstance(hint, TypeVar):
        return lambda value: True
    if origin is np.ndarray:  # the class that holds an array validates its dtype and shape
        return lambda value: isinstance(value, np.ndarray)
    if origin is Literal:
        return lambda value: value in get_args(hint)
    if is_typeddict(origin):
        return _build_typed_dict_check(origin)
    argument_checks = [_build_type_check(item) for item in get_args(hint) if item is not ...]
    if origin is Union:
        return lambda value: any(check(value) for check in argument_checks)
    is_fixed_length_tuple = origin is tuple and ... not in get_args(hint)
    expected_type = _ABSTRACT_NUMBER_TYPES.get(origin, origin)

    def check_value(value: Any) -> bool:
        if type(value) is not origin and not isinstance(value, expected_type):
            return False
        if not argument_checks or not isinstance(value, Iterable) or isinstance(value, range):
            return True
        if isinstance(value, dict):
            return all(map(argument_checks[1], value.values()))
        if is_fixed_length_tuple and isinstance(value, tuple):
            return len(value) == len(argument_checks) and all(
                map(call, argument_checks, value, strict=True)
            )
        return all(map(argument_checks[0], value))

    return check_value


def _build_typed_dict_check(cls: type) -> _TypeCheck:
    checks = _build_field_checks(cls)

    def check_value(value: Any) -> bool:
        if not isinstance(value, dict):
            return False
        return all(name in checks and checks[name](item) for name, item in value.items())

    return check_value
