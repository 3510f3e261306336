"""Validation of parameter values, with errors that name the parameter."""

import warnings
from collections.abc import Collection, Mapping
from numbers import Integral, Real
from types import NoneType
from typing import Any, cast

import numpy as np

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.i18n import Message, Parameter
from tallybayes.kernels.jit import Array
from tallybayes.training.params import Alpha, TokenizerParams, get_param_names

_MIN_ALPHA = 1e-10
_IMMUTABLE_TYPES = {NoneType, bool, int, float, str, range}


def make_parameter_error(name: str, expected: Message, value: object) -> InputError:
    """Return the error for a parameter `name` whose `value` is not as `expected`."""
    # The value is stored as text, because an arbitrary object may not be picklable.
    return InputError(
        "training.invalid_parameter", name=Parameter(name), expected=expected, value=repr(value)
    )


def check_non_negative(name: str, value: object) -> float:
    """Return `value` as a finite float that is at least 0."""
    # `float` is listed first because it is much faster to test than the abstract class.
    if not isinstance(value, (float, Real)) or not 0 <= float(value) < np.inf:
        raise make_parameter_error(name, Message("training.expected.non_negative"), value)
    return float(value)


def check_fraction(name: str, value: object) -> float:
    """Return `value` as a float in the open interval (0, 1)."""
    fraction = check_non_negative(name, value)
    if not 0 < fraction < 1:
        raise make_parameter_error(name, Message("training.expected.fraction"), value)
    return fraction


def check_integer(name: str, value: object, min_value: int = 1, max_value: float = np.inf) -> int:
    """Return `value` as an int from `min_value` to `max_value`, inclusive."""
    if isinstance(value, (int, Integral)) and min_value <= int(value) <= max_value:
        return int(value)
    if max_value < np.inf:
        expected = Message("training.expected.integer_range", min=min_value, max=max_value)
    else:
        expected = Message("training.expected.integer_min", min=min_value)
    raise make_parameter_error(name, expected, value)


def check_boolean(name: str, value: object) -> bool:
    """Return `value` as a bool."""
    if not isinstance(value, (bool, np.bool_)):
        raise make_parameter_error(name, Message("training.expected.boolean"), value)
    return bool(value)


def check_choice[T: str | None](name: str, value: object, choices: Collection[T]) -> T:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, (str, NoneType)) or value not in choices:
        expected = Message("training.expected.choice", choices=", ".join(map(repr, choices)))
        raise make_parameter_error(name, expected, value)
    return cast("T", value)


def check_word_list(name: str, value: object) -> tuple[str, ...]:
    """Return the distinct non-blank strings of `value`, stripped and sorted."""
    if value is None:
        return ()
    if (
        isinstance(value, str)
        or not isinstance(value, Collection)
        or not all(isinstance(word, str) for word in value)
    ):
        raise make_parameter_error(name, Message("training.expected.strings"), value)
    return tuple(sorted({word.strip() for word in value} - {""}))


def check_alpha(alpha: Alpha, *, force_alpha: bool, allow_array: bool) -> float | Array:
    """Return `alpha` as a float or an array, clipped as in scikit-learn unless `force_alpha`."""
    checked: float | Array
    if allow_array and not isinstance(alpha, (float, str)) and np.ndim(alpha):
        try:
            checked = np.array(alpha, np.float64)
        except TypeError, ValueError:
            raise make_parameter_error("alpha", Message("training.expected.alpha"), alpha) from None
    else:
        checked = check_non_negative("alpha", alpha)
    if force_alpha or not 0 <= np.min(checked, initial=1) < _MIN_ALPHA:
        return checked
    warnings.warn(str(Message("training.alpha_too_small", min_alpha=_MIN_ALPHA)), stacklevel=2)
    return _MIN_ALPHA if isinstance(checked, float) else np.maximum(checked, _MIN_ALPHA)


def check_text_params(text: object, params_type: type[TokenizerParams]) -> dict[str, Any]:
    """Return the parameter `text` as keyword arguments of `params_type`."""
    if text is None:
        return {}
    if not isinstance(text, Mapping):
        raise make_parameter_error("text", Message("training.expected.text_params"), text)
    known_names = get_param_names(params_type)
    for name in text:
        if name not in known_names:
            suggestion = suggest_name(name, known_names)
            raise InputError("training.unknown_text_param", name=name, suggestion=suggestion)
    return dict(text)


def to_builtin_types(value: Any) -> Any:
    """Return a deep copy of a parameter value in the types that a model file can store.

    >>> to_builtin_types({"alpha": np.ones(2), "stop_words": {"b", "a"}})
    {'alpha': [1.0, 1.0], 'stop_words': ['a', 'b']}
    """
    if type(value) in _IMMUTABLE_TYPES:
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | int | float):
        return value
    if hasattr(value, "items"):
        return {to_builtin_types(key): to_builtin_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_builtin_types(item) for item in value]
    if isinstance(value, tuple):
        return tuple(map(to_builtin_types, value))
    if isinstance(value, set | frozenset):
        return sorted(value)
    if hasattr(value, "__array__"):
        return to_builtin_types(np.array(value).tolist())
    return to_builtin_types(list(value))
