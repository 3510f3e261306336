"""Parameters named in messages. Each interface formats them in its own syntax."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Parameter:
    """A parameter's Python name, and its value unless that is `...`.

    >>> print(Parameter("encoding", "gbk"), Parameter("keep"))
    encoding='gbk' keep
    """

    name: str
    value: object = ...

    def __str__(self) -> str:
        return _formatter.get()(self)


def format_as_keyword(parameter: Parameter) -> str:
    """Format `parameter` as a Python keyword argument."""
    return parameter.name if parameter.value is ... else f"{parameter.name}={parameter.value!r}"


_formatter: ContextVar[Callable[[Parameter], str]] = ContextVar(
    "parameter_formatter", default=format_as_keyword
)


@contextmanager
def use_parameter_formatter(formatter: Callable[[Parameter], str]) -> Iterator[None]:
    """Format each `Parameter` with `formatter` until the block ends."""
    with _formatter.set(formatter):
        yield
