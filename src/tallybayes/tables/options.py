"""The user's options for reading a table."""

from dataclasses import dataclass
from typing import Literal

from tallybayes.exceptions import InputError


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading a table. An option that is None is inferred from the file.

    Parameters
    ----------
    sheet : str, optional
        The sheet of a workbook, by name or by 1-based position.
    encoding : str, optional
        The text encoding, as the name of a Python codec.
    separator : str, optional
        The field separator: any string without quotes or line breaks, "tab" or "space".
    na : tuple of str, default=()
        Additional missing-value markers.
    blank : {"missing", "zero"}, default="missing"
        The value of an empty cell in a numeric column.
    decimal : {".", ","}, optional
        The decimal separator, which resolves ambiguous numbers such as 1,234.
    header : bool, optional
        Whether the table has a header row.
    query : str, optional
        The SELECT statement. It is required for a database.

    Examples
    --------
    >>> from tallybayes.tables import ReadOptions
    >>> ReadOptions(separator=";", decimal=",", na=("-999",)).decimal
    ','
    """

    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    na: tuple[str, ...] = ()
    blank: Literal["missing", "zero"] = "missing"
    decimal: str | None = None
    header: bool | None = None
    query: str | None = None

    def __post_init__(self) -> None:
        if self.blank not in ("missing", "zero"):
            raise InputError("tables.option.invalid_blank", value=self.blank)
        try:
            b"a".decode(self.encoding or "utf-8", "replace")
        except LookupError:
            raise InputError("tables.option.invalid_encoding", value=self.encoding) from None
        if self.decimal not in (None, ".", ","):
            raise InputError("tables.option.invalid_decimal", value=self.decimal)


DEFAULT_READ_OPTIONS: ReadOptions = ReadOptions()
