"""Sharing a group of options between commands, which Typer does not support."""

from collections.abc import Callable, Sequence
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any

type Command = Callable[..., None]


def with_option_groups(**groups: Callable[..., object]) -> Callable[[Command], Command]:
    """Replace each named parameter of a command with the parameters of a group function.

    The command is called with the group function's result for that parameter.
    """

    def decorate_command(command: Command) -> Command:
        group_parameters = {name: signature(group).parameters for name, group in groups.items()}

        @wraps(command)
        def run_command(**arguments: Any) -> None:
            for name, group in groups.items():
                group_arguments = {key: arguments.pop(key) for key in group_parameters[name]}
                arguments[name] = group(**group_arguments)
            command(**arguments)

        parameters = [
            parameter
            for parameter in signature(command).parameters.values()
            if parameter.name not in groups
        ]
        for members in group_parameters.values():
            parameters.extend(members.values())
        set_signature(run_command, parameters)
        return run_command

    return decorate_command


def set_signature(function: Any, parameters: Sequence[Parameter]) -> None:
    """Make `function(**kwargs)` appear to Typer as a function of keyword-only `parameters`."""
    keyword_parameters = [item.replace(kind=Parameter.KEYWORD_ONLY) for item in parameters]
    function.__signature__ = Signature(keyword_parameters)
    function.__annotations__ = {item.name: item.annotation for item in parameters}
