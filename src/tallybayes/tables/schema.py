"""The schema that determines how each batch of an input is parsed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from tallybayes.tables.options import DEFAULT_READ_OPTIONS, ReadOptions

type LogicalType = Literal["number", "category", "text"]

LOGICAL_TYPES: tuple[LogicalType, ...] = ("number", "category", "text")


class InputSchema(TypedDict, total=False):
    """The conventions of a training file, which also apply to later batches and to prediction.

    The keys are part of the model file format. The schema of a model that was not trained from a
    file is empty.

    Attributes
    ----------
    na, blank, decimal, separator, header, encoding
        The values of the `ReadOptions` fields, as specified or inferred.
    percentages
        The columns that had percent signs.
    thousands
        The columns whose values were mostly 1,000 or more, in which 67.500 is not a fraction.
    columns
        All column names, in file order.
    label
        The name of the label column.
    """

    na: list[str]
    blank: Literal["missing", "zero"]
    decimal: str | None
    separator: str | None
    header: bool
    encoding: str | None
    percentages: list[str]
    thousands: list[str]
    columns: list[str]
    label: str | None


@dataclass(frozen=True)
class ColumnSpec:
    """The required type of a column, and the categories that its values are matched against.

    `counts` has the frequency of each category if they are those of the first training batch.
    """

    logical_type: LogicalType
    categories: tuple[str, ...] = ()
    counts: tuple[int, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class ReadRequest:
    """Everything that is known about a table before it is parsed. The rest is inferred.

    Attributes
    ----------
    options
        The user's options, which take precedence over `input_schema`.
    label
        The label column, by name or by 1-based position.
    column_specs
        Required columns. They are returned under these names, with these types.
    input_schema
        The schema of the first batch or of the training file.
    specified_only
        Whether to parse only `column_specs` and `label`, and return other columns unparsed.
    skip
        Columns to return unparsed.
    """

    options: ReadOptions = DEFAULT_READ_OPTIONS
    label: str | None = None
    column_specs: Mapping[str, ColumnSpec] = field(default_factory=dict)
    input_schema: InputSchema = field(default_factory=InputSchema)
    specified_only: bool = False
    skip: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.label is not None:  # a position may be an int
            object.__setattr__(self, "label", str(self.label))

    @property
    def declares_no_header(self) -> bool:
        """Whether `options` or `input_schema` states that the table has no header."""
        return self.options.header is False or not self.input_schema.get("header", True)

    @property
    def required_names(self) -> list[str]:
        """The column names that identify the header row and the sheet."""
        names = dict.fromkeys(self.column_specs)
        if self.label and not self.label.isdecimal():
            names[self.label] = None
        return list(names)
