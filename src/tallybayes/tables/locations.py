"""Locations in an input, and the errors that carry them."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.tables.messages import join_messages

type RowUnit = Literal["row", "line", "data_row", "file"]

_ROW_KEYS: dict[RowUnit, str] = {
    "row": "tables.location.row",
    "line": "tables.location.line",
    "data_row": "tables.location.data_row",
    "file": "tables.location.file",
}


@dataclass(frozen=True)
class RowLocation:
    """The position of a row in its source: a 1-based number, or a file name in a directory.

    >>> location = RowLocation("row", 2).add_offset(10)
    >>> print(location, location.to_message().translate("zh"))
    row 12 第 12 行
    """

    unit: RowUnit
    position: int | str

    def add_offset(self, row_offset: int) -> Self:
        """Convert a location in a chunk to one in the file, after `row_offset` earlier rows."""
        if isinstance(self.position, str):
            return self
        return replace(self, position=self.position + row_offset)

    def to_message(self) -> Message:
        """Return the location as a translatable message."""
        return Message(_ROW_KEYS[self.unit], position=self.position)

    def __str__(self) -> str:
        return str(self.to_message())


@dataclass(frozen=True)
class SourceLocation:
    """The known parts of a location in an input.

    >>> print(SourceLocation("a.csv", column="age", row=RowLocation("row", 3)).to_message())
    a.csv, column "age", row 3
    """

    source: str | None = None
    sheet: str | None = None
    column: str | None = None
    row: RowLocation | None = None

    def to_message(self) -> Message:
        """Join the parts into a translatable message. At least one part must be set."""
        parts = []
        if self.source is not None:
            parts.append(Message("tables.location.source", source=self.source))
        if self.sheet is not None:
            parts.append(Message("tables.location.sheet", sheet=self.sheet))
        if self.column is not None:
            parts.append(Message("tables.location.column", column=self.column))
        if self.row is not None:
            parts.append(self.row.to_message())
        return join_messages(parts)

    def make_error(self, reason: Message, error_type: type[InputError] = InputError) -> InputError:
        """Return an error whose message is this location followed by `reason`."""
        return error_type("tables.location.error", location=self.to_message(), reason=reason)


class ReadError(InputError):
    """An error in a reader or a parser. `read_batch` completes `location` and prepends it."""

    location = SourceLocation()

    def add_location(
        self, *, sheet: str | None = None, column: str | None = None, row: RowLocation | None = None
    ) -> Self:
        """Record where the error occurred, and return the error."""
        self.location = SourceLocation(sheet=sheet, column=column, row=row)
        return self


class EmptyTableError(ReadError):
    """A table without data rows."""
