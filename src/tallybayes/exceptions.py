"""Errors that the user can correct. The command line prints them without a traceback."""

from collections.abc import Iterable
lazy from difflib import get_close_matches

from tallybayes.i18n import Message


class InputError(ValueError):
    """Invalid data or parameters. The message gives the location, the cause and the fix.

    Parameters
    ----------
    code : str
        The key of the message in the catalog.
    **values
        The values of the message's template.

    Attributes
    ----------
    message : Message
        The code and the values. `message.translate("zh")` gives the text in Chinese, and
        `str(error)` gives it in English.

    Examples
    --------
    >>> import tallybayes as tb
    >>> try:
    ...     tb.MixedNB({"age": "gausian"}).fit({"age": [30, 40]}, ["a", "b"])
    ... except tb.InputError as error:
    ...     print(error.message.translate("zh").endswith("是否想输入“gaussian”？"))
    True
    """

    def __init__(self, code: str, /, **values: object) -> None:
        super().__init__(code)
        self._message = Message(code, **values)

    @property
    def message(self) -> Message:
        """The error's catalog key and values."""
        return self._message

    def __str__(self) -> str:
        return str(self.message)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"

    def __reduce__(self) -> tuple[object, ...]:
        # Subclasses have constructors of their own, so unpickling must not call one.
        return ValueError.__new__, (type(self), *self.args), vars(self)


class ModelFileError(InputError):
    """A file that is not a model, is damaged, or was written by a later release.

    Examples
    --------
    >>> import tallybayes as tb
    >>> issubclass(tb.ModelFileError, tb.InputError)
    True
    """


class NoRowsError(InputError):
    """A table without rows. It is acceptable in one of several input files."""


class CellError(InputError):
    """One invalid value. Callers that know more of its location update `row` and `column`.

    `row` counts from 0. `column` is a name, or an index that counts from 0.
    """

    def __init__(self, reason: Message, row: int, column: int | str) -> None:
        super().__init__("common.cell_in_named_column")
        self.reason = reason
        self.row = row
        self.column = column

    @property
    def message(self) -> Message:
        """The reason, prefixed with the current location."""
        if isinstance(self.column, str):
            key = "common.cell_in_named_column"
            row = self.row + 1
        else:
            key = "common.cell_in_indexed_column"
            row = self.row
        return Message(key, column=self.column, row=row, reason=self.reason)


def suggest_name(name: object, known_names: Iterable[object]) -> Message:
    """Return a message that proposes the closest of `known_names`, or else lists them.

    >>> print(suggest_name("lable", ["text", "label"]))
    Did you mean "label"?
    """
    names = {str(known_name).casefold(): str(known_name) for known_name in known_names}
    if matches := get_close_matches(str(name).casefold(), names, n=1):
        return Message("common.did_you_mean", name=names[matches[0]])
    return Message("common.known_names", names=list(names.values()))
