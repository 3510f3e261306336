"""Explaining the rows of a file with a saved model, and ranking the model's features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO

import polars as pl

from tallybayes.diagnostics import Diagnostic
from tallybayes.exceptions import InputError
from tallybayes.explanation import (
    Explanation,
    PosteriorBreakdown,
    RowExplanation,
    TopFeatures,
    compute_top_features,
    explain_rows,
)
from tallybayes.jobs.line_streams import iter_text_batches
from tallybayes.jobs.models import (
    ModelSource,
    build_text_frame,
    get_model_paths,
    is_text_model,
    resolve_model,
)
from tallybayes.jobs.schema import read_dataset_for_model
from tallybayes.tables import DEFAULT_READ_OPTIONS, ReadOptions, Source, write_table
from tallybayes.utils.files import FilePath


@dataclass
class ExplanationResult:
    """An explanation, with the 1-based number of each of its rows in the input."""

    explanation: Explanation
    row_numbers: Sequence[int]
    diagnostics: list[Diagnostic] = field(default_factory=list)

    def iter_rows(self) -> Iterator[RowExplanation]:
        """Yield the explanation of each row, labeled with its row number."""
        for row_number, row in zip(self.row_numbers, self.explanation, strict=True):
            yield replace(row, row=row_number)

    def iter_breakdowns(self) -> Iterator[tuple[int, PosteriorBreakdown]]:
        """Yield each row number with the row's posterior calculation."""
        for row_index, row_number in enumerate(self.row_numbers):
            yield row_number, self.explanation.worked(row_index)

    def to_frame(self) -> pl.DataFrame:
        """Return one row per contribution, with row numbers in the column `row`."""
        frame = self.explanation.to_frame()
        row_numbers = pl.Series(self.row_numbers, dtype=pl.Int64)
        return frame.with_columns(row=row_numbers.gather(frame["row"]))


def explain(
    model: ModelSource,
    data: Source | list[str],
    out: FilePath | None = None,
    *,
    classes: Any = None,
    rows: Sequence[int] | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> ExplanationResult:
    """Explain the predictions for a table or a list of texts.

    Parameters
    ----------
    model, options
        As in `jobs.predict`.
    data : path, bytes or list of str
        One table, or texts for a text model.
    out : path, default=None
        A table file to write the contributions to.
    classes : pair of labels, default=None
        The classes to compare. By default, each row's two most probable classes.
    rows : sequence of int, default=None
        The 1-based numbers of the rows to explain. By default, all rows.

    Returns
    -------
    ExplanationResult
        The explanation, its row numbers and the diagnostics.

    Examples
    --------
    >>> from tallybayes.training.trainers import TextTrainer
    >>> model = TextTrainer().fit(["free prize", "team meeting"], ["spam", "ham"])
    >>> [row.row for row in explain(model, ["team", "free"], rows=[2]).iter_rows()]
    [2]
    """
    inputs: list[Source] = [*get_model_paths(model)]
    model = resolve_model(model)
    diagnostics = []
    if isinstance(data, list):
        features = build_text_frame(model, data)
    else:
        inputs.append(data)
        dataset = read_dataset_for_model(model, data, labeled=False, options=options)
        features = dataset.features
        diagnostics = dataset.diagnostics
        # Invalid values are reported here, before row selection changes their indices.
        with dataset.add_error_location():
            model.predict(features)

    row_numbers: Sequence[int] = range(1, features.height + 1)
    if rows:
        for number in rows:
            if number not in row_numbers:
                raise InputError("jobs.row_out_of_range", number=number, row_count=features.height)
        row_numbers = rows
        features = features[[number - 1 for number in rows]]
    result = ExplanationResult(explain_rows(model, features, classes), row_numbers, diagnostics)
    if out is not None:
        write_table(result.to_frame(), out, inputs=inputs)
    return result


def explain_stream(
    model: ModelSource,
    stream: BinaryIO,
    classes: Any = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> Iterator[ExplanationResult]:
    """Explain the lines of `stream` as they arrive if they are texts, or else its entire table."""
    model = resolve_model(model)
    if not is_text_model(model) or options.header:
        yield explain(model, stream.read(), classes=classes, options=options)
        return
    first_number = 1
    for texts, diagnostics in iter_text_batches(stream, options):
        row_numbers = range(first_number, first_number + len(texts))
        yield ExplanationResult(explain_rows(model, texts, classes), row_numbers, diagnostics)
        first_number += len(texts)


def get_top_features(
    model: ModelSource, count: int = 10, out: FilePath | None = None
) -> TopFeatures:
    """Return the `count` features that most favor each class, and write them to `out` if set."""
    top_features = compute_top_features(resolve_model(model), count)
    if out is not None:
        write_table(top_features.to_frame(), out, inputs=get_model_paths(model))
    return top_features
