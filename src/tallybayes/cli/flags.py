"""Formatting the parameters that library messages name as command-line flags."""

from collections.abc import Iterator, Mapping
from typing import Any

import typer

from tallybayes.i18n.parameters import Parameter, format_as_keyword
from tallybayes.training.params import DECISION_OPTIONS, MODEL_OPTIONS
from tallybayes.utils.text import quote_shell_argument

# The flags that are not the parameter's name with hyphens.
_FLAGS_BY_PARAMETER = {
    "calibrate": "--calibration",
    "edges": "--edge",
    "forbidden": "--forbid",
    "required": "--require",
    "n": "--rows",
    "kinds": "--kind",
    "new_classes": "--new-class",
    "out": "-o",
    "results": "--result",
    "target": "-y",
}


def to_flag(name: str) -> str:
    """Return the long flag for the identifier `name`."""
    return "--" + name.replace("_", "-")


def format_as_flag(app: typer.Typer, parameter: Parameter) -> str:
    """Format `parameter` as it is typed. Without a flag in `app`, it keeps its Python form.

    >>> from tallybayes.cli import app
    >>> print(format_as_flag(app, Parameter("kinds", {"age": "kde"})))
    --kind age=kde
    >>> print(format_as_flag(app, Parameter("header", False)))
    --no-header
    >>> print(format_as_flag(app, Parameter("fit_prior", False)))
    fit_prior=False
    """
    flag = _find_flag(parameter)
    if flag not in _iter_flags(typer.main.get_command(app)):
        return format_as_keyword(parameter)
    value = parameter.value
    if value is ... or isinstance(value, bool):
        return flag
    if isinstance(value, Mapping):
        arguments = [f"{key}={item}" for key, item in value.items()]
    elif parameter.name == "ngram_range" and isinstance(value, tuple):
        arguments = [",".join(map(str, value))]
    elif isinstance(value, list | tuple):
        arguments = [str(item) for item in value]
    else:
        arguments = [str(value)]
    return " ".join(f"{flag} {quote_shell_argument(argument)}" for argument in arguments)


def _find_flag(parameter: Parameter) -> str:
    if parameter.name in _FLAGS_BY_PARAMETER and parameter.value is not True:
        return _FLAGS_BY_PARAMETER[parameter.name]
    option = (MODEL_OPTIONS | DECISION_OPTIONS).get(parameter.name)
    name = option.names[0] if option and option.names else parameter.name
    return to_flag(f"no_{name}" if parameter.value is False else name)


def _iter_flags(command: Any) -> Iterator[str]:
    """Yield the flags of `command` and its subcommands, whose classes are private to Typer."""
    for option in command.params:
        yield from option.opts
        yield from option.secondary_opts
    for subcommand in getattr(command, "commands", {}).values():
        yield from _iter_flags(subcommand)
