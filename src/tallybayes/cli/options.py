"""The arguments and options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

from typer import Argument, Option

from tallybayes.cli.parsing import parse_pairs
from tallybayes.training.registry import MODEL_NAMES
lazy from tallybayes.tables import ReadOptions


def make_option(metavar: str | None, help_text: str, *flags: str) -> Any:
    """Return a Typer option that does not print its default. Typer types it as `Any`."""
    return Option(*flags, metavar=metavar, help=help_text, show_default=False)


Data = Annotated[
    str,
    Argument(metavar="DATA", help="A table, a directory of texts, a database, or - for stdin."),
]
Files = Annotated[
    list[str],
    Argument(
        metavar="DATA...", help="A table, files or a glob, a directory of texts, a database, or -."
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A saved model.")]
ModelName = Annotated[
    str | None, make_option("KIND", f"One of {', '.join(MODEL_NAMES)}. Default auto.")
]
Target = Annotated[
    str | None, make_option("LABEL", "The label column: a name, or a position.", "--target", "-y")
]
Texts = Annotated[
    list[str] | None, make_option("TEXT", "A text, instead of DATA. Repeatable.", "--text")
]
OutputTable = Annotated[
    Path | None, make_option("FILE", ".csv, .xlsx, .parquet or .jsonl.", "--out", "-o")
]
Cluster = Annotated[str | None, make_option("ADDRESS", "Run on a Dask scheduler, or on local.")]
Positive = Annotated[
    str | None, make_option("CLASS", "The positive class of precision and recall.")
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


class ColumnOptions(TypedDict):
    """The keyword arguments with which a job selects columns and their kinds."""

    drop: Sequence[str]
    keep: Sequence[str]
    kinds: dict[str, str]


def to_source(paths: list[str]) -> str | tuple[str, ...]:
    """Convert the `DATA...` arguments to the `data` parameter of a job."""
    return paths[0] if len(paths) == 1 else tuple(paths)


def build_read_options(
    sheet: Annotated[str | None, make_option("NAME", "The sheet of a workbook.")] = None,
    encoding: Annotated[str | None, make_option("NAME", "Such as gbk or big5.")] = None,
    separator: Annotated[str | None, make_option("TEXT", "A string, tab or space.")] = None,
    header: Annotated[bool | None, make_option(None, "Whether row 1 has column names.")] = None,
    na: Annotated[list[str] | None, make_option("WORD", "A missing value. Repeatable.")] = None,
    blank: Annotated[
        str, make_option("missing|zero", "The value of an empty cell in a numeric column.")
    ] = "missing",
    decimal: Annotated[str | None, make_option(".|,", "The decimal separator.")] = None,
    query: Annotated[str | None, make_option("SQL", "Selects the rows of a database.")] = None,
) -> ReadOptions:
    """The option group that controls how a file is parsed."""
    return ReadOptions(
        sheet=sheet,
        encoding=encoding,
        separator=separator,
        na=tuple(na or ()),
        blank=blank,  # type: ignore[arg-type]  # ReadOptions validates it
        decimal=decimal,
        header=header,
        query=query,
    )


def build_column_options(
    drop: Annotated[
        list[str] | None, make_option("COLUMN", "Exclude a column. Repeatable.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        make_option("COLUMN", "Use a column that the data checks exclude. Repeatable."),
    ] = None,
    kind: Annotated[
        list[str] | None,
        make_option(
            "COLUMN=KIND",
            "number, category, text, or a distribution, such as log or poisson. Repeatable.",
        ),
    ] = None,
) -> ColumnOptions:
    """The option group that selects columns and their kinds."""
    kinds = parse_pairs("--kind COLUMN=KIND", kind or ())
    return ColumnOptions(drop=drop or (), keep=keep or (), kinds=kinds)
