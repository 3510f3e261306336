"""Splitting the log-odds of many rows into the prior and per-feature contributions."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from tallybayes.exceptions import InputError, suggest_name
from tallybayes.explanation.blocks import (
    ContributionBlock,
    compute_contribution_blocks,
    compute_log_likelihoods,
)
from tallybayes.explanation.frames import (
    KIND_OTHER,
    KIND_WORD,
    NOTE_IMPOSSIBLE,
    PARTS_DTYPE,
    concatenate_frames,
    convert_blocks_to_frame,
    format_column_name,
    get_column_names,
    make_contribution_frame,
)
from tallybayes.explanation.posterior_breakdown import (
    PosteriorBreakdown,
    compute_posterior_breakdown,
)
from tallybayes.explanation.row import (
    CALIBRATION_LABEL,
    RULED_OUT_LABEL,
    Contribution,
    RowExplanation,
    iter_contributions,
)
from tallybayes.explanation.top_features import validate_count
from tallybayes.i18n import Message
from tallybayes.kernels.contributions import select_class_pairs
from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import (
    WORK_PER_TASK,
    get_thread_count,
    map_in_threads,
    split_range,
)
from tallybayes.likelihoods.base import Predictor
from tallybayes.likelihoods.contributions import PRIOR_LABEL, SparseContributions
from tallybayes.model.model import Model
from tallybayes.model.prediction import CLASS_INDEX, LOG_PROBABILITY
from tallybayes.preprocessing.input_table import InputTable
from tallybayes.preprocessing.labels import find_class_indices

_MAX_WORK_PER_BATCH = 1 << 20
_ITERATION_ROW_COUNT = 1000
_MAX_DISPLAYED_ROW_COUNT = 5


def explain_rows(model: Model, X: Any, classes: Any = None) -> Explanation:
    """Explain the log-odds between two `classes`, by default the prediction and its runner-up."""
    table = copy(model.prepare_table(X))
    table.column_names = get_column_names(model) or table.column_names
    with model.lock:
        return Explanation(model, table, classes)


@dataclass
class _ContributionBatch:
    """The contributions of rows `start` to `stop`, exclusive."""

    start: int
    stop: int
    blocks: list[ContributionBlock]
    ruled_out_mask: Array | None  # by row, whether every class has zero likelihood


class Explanation:
    """A sequence of `RowExplanation`, one for each row of `X`.

    All contributions are computed at construction. Values are read from `X` only when they are
    displayed or converted, so `X` must not be modified until then.

    Attributes
    ----------
    log_odds : ndarray of shape (row_count,)
        The log-odds of `first` against `second`.
    first, second : ndarray of shape (row_count,)
        The two classes that are compared in each row.

    Examples
    --------
    >>> import tallybayes as tb
    >>> model = tb.TextNB().fit(["free prize", "see you"], ["spam", "ham"])
    >>> explanation = model.explain(["free prize"])
    >>> explanation.first.tolist(), explanation.log_odds.round(3).tolist()
    (['spam'], [1.386])
    """

    def __init__(self, model: Model, table: InputTable, classes: Any) -> None:
        model_predictor = model.get_model_predictor()
        self._model = model
        self._table = table
        self._classes = model.classes
        self._log_prior = model_predictor.log_prior.copy()
        self._scale = model_predictor.scale
        self._is_additive = model_predictor.is_additive
        if len(self._classes) < 2:
            raise InputError("explanation.single_class", classes=self._classes.tolist())
        self._fixed_pair = None if classes is None else _find_class_pair(self._classes, classes)

        self._log_proba = model.compute_scores(table, LOG_PROBABILITY)
        self._predicted_indices = model.compute_scores(table, CLASS_INDEX)
        self._first_indices = np.empty(table.row_count, np.intp)
        self._second_indices = np.empty(table.row_count, np.intp)
        self.log_odds = np.empty(table.row_count)

        work = sum(likelihood.estimate_work(table) for likelihood in model.likelihoods)
        thread_count = min(work // WORK_PER_TASK, get_thread_count())
        batch_count = max(thread_count, work // _MAX_WORK_PER_BATCH)
        row_ranges = split_range(table.row_count, batch_count) if table.row_count else []
        self._batches = map_in_threads(
            lambda row_range: self._compute_batch(model_predictor.predictors, *row_range),
            row_ranges,
        )

    @property
    def first(self) -> Array:
        """The class that positive contributions favor, for each row."""
        return self._classes.take(self._first_indices)

    @property
    def second(self) -> Array:
        """The class that negative contributions favor, for each row."""
        return self._classes.take(self._second_indices)

    def __len__(self) -> int:
        return self._table.row_count

    def __iter__(self) -> Iterator[RowExplanation]:
        for start in range(0, len(self), _ITERATION_ROW_COUNT):
            yield from self._iter_rows(start, min(start + _ITERATION_ROW_COUNT, len(self)))

    def __getitem__(self, row: int) -> RowExplanation:
        row_index = self._normalize_row_index(row)
        return next(self._iter_rows(row_index, row_index + 1))

    def worked(self, row: int = 0) -> PosteriorBreakdown:
        """Compute one row's posterior step by step, for every class.

        Parameters
        ----------
        row : int, default=0
            The row index. Negative values count from the end.

        Returns
        -------
        PosteriorBreakdown
            The prior, each likelihood factor, the joint probability and the posterior.

        Examples
        --------
        >>> import tallybayes as tb
        >>> model = tb.TextNB().fit(["free prize", "see you"], ["spam", "ham"])
        >>> model.explain(["free"]).worked(0).joint.round(4).tolist()
        [0.0833, 0.1667]
        """
        row_index = self._normalize_row_index(row)
        table = self._table.slice_rows(row_index, row_index + 1)
        original_log_proba = self._log_proba[row_index]
        with self._model.lock:
            log_proba = self._model.compute_scores(table, LOG_PROBABILITY)[0]
            if log_proba.shape != original_log_proba.shape or not np.allclose(
                log_proba, original_log_proba, rtol=1e-9, atol=1e-9
            ):
                raise InputError("explanation.stale_explanation")
            return compute_posterior_breakdown(self._model, table, log_proba)

    def to_frame(self, parts: bool = False) -> pl.DataFrame:
        """Return all contributions in long format.

        Parameters
        ----------
        parts : bool, default=False
            Whether to add the column `parts`, which lists each column and value of a
            multi-column contribution.

        Returns
        -------
        polars.DataFrame
            The columns `row`, `first`, `second`, `kind`, `feature`, `value`, `amount`, `log_odds`
            and `note`. Each row's prior comes first, then its other contributions by descending
            magnitude.

        Examples
        --------
        >>> import tallybayes as tb
        >>> model = tb.TextNB().fit(["free prize", "see you"], ["spam", "ham"])
        >>> model.explain(["free"]).to_frame().select("feature", "value").rows()
        [('prior', None), ('text', 'free')]
        """
        frame = self._build_frame(0, len(self), include_parts=parts)
        if parts and "parts" not in frame:
            frame = frame.with_columns(parts=pl.lit(None, PARTS_DTYPE))
        labels = pl.Series(self._classes.tolist())
        leading_columns = frame.select(
            "row",
            first=labels.gather(self._first_indices).gather(frame["row"]),
            second=labels.gather(self._second_indices).gather(frame["row"]),
        )
        return leading_columns.hstack(frame.drop("row"))

    def reasons(self, count: int = 3) -> list[list[Contribution]]:
        """Return the columns or terms that most favor each row's class `first`.

        Parameters
        ----------
        count : int, default=3
            The maximum number of contributions per row.

        Returns
        -------
        list of list of Contribution
            For each row, its largest positive contributions in descending order.

        Examples
        --------
        >>> import tallybayes as tb
        >>> model = tb.TextNB().fit(["free free prize", "see you"], ["spam", "ham"])
        >>> [reason.value for reason in model.explain(["you free prize"]).reasons(2)[0]]
        ['free', 'prize']
        """
        count = validate_count(count)
        is_positive = (pl.col("kind") != KIND_OTHER) & (pl.col("log_odds") > 0)
        is_within_count = pl.int_range(pl.len()).over("row") < count
        reasons_by_row: list[list[Contribution]] = [[] for _ in range(len(self))]
        for batch in self._batches:
            frame = self._build_frame(batch.start, batch.stop, include_unseen_terms=False)
            frame = frame.filter(is_positive).filter(is_within_count)
            for row_index, contribution in iter_contributions(frame):
                reasons_by_row[row_index].append(contribution)
        return reasons_by_row

    def __repr__(self) -> str:
        sections = [repr(row) for row in self._iter_displayed_rows()]
        if notice := self._format_truncation_notice():
            sections.append(notice)
        return "\n\n".join(sections)

    def _repr_html_(self) -> str:
        sections = [row._repr_html_() for row in self._iter_displayed_rows()]
        if notice := self._format_truncation_notice():
            sections.append(f"<p>{notice}</p>")
        return "".join(sections)

    def _iter_displayed_rows(self) -> Iterator[RowExplanation]:
        return self._iter_rows(0, min(len(self), _MAX_DISPLAYED_ROW_COUNT))

    def _format_truncation_notice(self) -> str:
        omitted_count = len(self) - _MAX_DISPLAYED_ROW_COUNT
        if omitted_count <= 0:
            return ""
        return str(Message("explanation.notes.omitted_rows", omitted_count=omitted_count))

    def _normalize_row_index(self, row: object) -> int:
        if not isinstance(row, Integral):
            raise TypeError(Message("explanation.row_not_integer", row=row))
        if not -len(self) <= int(row) < len(self):
            raise IndexError(Message("explanation.row_out_of_range", row=row, row_count=len(self)))
        return int(row) % len(self)

    def _compute_batch(
        self, predictors: list[Predictor], start: int, stop: int
    ) -> _ContributionBatch:
        """Select the class pairs of these rows in place, and compute their contributions."""
        table = self._table.slice_rows(start, stop)
        first_indices = self._first_indices[start:stop]
        second_indices = self._second_indices[start:stop]
        if self._fixed_pair is None:
            first_indices[:] = self._predicted_indices[start:stop]
            second_indices[:] = 0
        else:
            first_indices[:], second_indices[:] = self._fixed_pair
        may_equal_prior = select_class_pairs(
            self._log_proba[start:stop],
            self._log_prior,
            self._fixed_pair is None,
            first_indices,
            second_indices,
            self.log_odds[start:stop],
        )
        # A row whose classes are all ruled out gets the prior, so other batches need no check.
        ruled_out_mask = None
        if may_equal_prior and self._is_additive:
            ruled_out_mask = self._find_ruled_out_rows(predictors, table)

        blocks = []
        for likelihood, predictor in zip(self._model.likelihoods, predictors, strict=True):
            blocks += compute_contribution_blocks(
                predictor, likelihood.columns, table, first_indices, second_indices
            )
        return _ContributionBatch(start, stop, blocks, ruled_out_mask)

    def _find_ruled_out_rows(self, predictors: list[Predictor], table: InputTable) -> Array:
        log_joint = np.tile(self._log_prior, (table.row_count, 1))
        for likelihood, predictor in zip(self._model.likelihoods, predictors, strict=True):
            subtable = table.subset_columns(likelihood.columns)
            log_joint += compute_log_likelihoods(predictor, subtable, len(self._classes))
        return np.asarray(np.isneginf(log_joint).all(axis=1))

    def _build_frame(
        self,
        start: int,
        stop: int,
        *,
        include_unseen_terms: bool = True,
        include_parts: bool = True,
    ) -> pl.DataFrame:
        """Return the contribution frame of rows `start` to `stop`, exclusive."""
        frames = []
        for batch in self._batches:
            overlap_start = max(start, batch.start)
            overlap_stop = min(stop, batch.stop)
            if overlap_start >= overlap_stop:
                continue
            local_start = overlap_start - batch.start
            local_stop = overlap_stop - batch.start
            frame = convert_blocks_to_frame(
                [block.slice_rows(local_start, local_stop) for block in batch.blocks],
                self._table.slice_rows(overlap_start, overlap_stop),
                include_unseen_terms=include_unseen_terms,
                include_parts=include_parts,
            )
            if batch.ruled_out_mask is None:
                ruled_out_mask = np.zeros(local_stop - local_start, bool)
            else:
                ruled_out_mask = batch.ruled_out_mask[local_start:local_stop]
            row_slice = slice(overlap_start, overlap_stop)
            frame = self._add_prior_and_residual(frame, row_slice, ruled_out_mask)
            frames.append(frame.with_columns(pl.col("row") + overlap_start))
        return concatenate_frames(frames)

    def _add_prior_and_residual(
        self, frame: pl.DataFrame, row_slice: slice, ruled_out_mask: Array
    ) -> pl.DataFrame:
        """Order each row as its prior, its scaled contributions and any non-additive residual."""
        totals = self.log_odds[row_slice]
        row_count = len(totals)
        row_indices = frame["row"].to_numpy()
        log_odds = self._scale * frame["log_odds"].to_numpy()
        is_prior = ((frame["kind"] == KIND_OTHER) & (frame["feature"] == PRIOR_LABEL)).to_numpy()
        # An infinite contribution with a finite total was overridden by the model.
        is_overridden = np.isinf(log_odds) & np.isfinite(totals)[row_indices]
        log_odds[is_overridden] = 0
        with np.errstate(invalid="ignore"):
            prior_log_odds = (
                self._log_prior[self._first_indices[row_slice]]
                - self._log_prior[self._second_indices[row_slice]]
            )
            residuals = totals - prior_log_odds - np.bincount(row_indices, log_odds, row_count)
            prior_log_odds += np.bincount(row_indices[is_prior], log_odds[is_prior], row_count)
        residuals[np.isnan(residuals)] = 0

        all_rows = np.arange(row_count)
        prior_frame = make_contribution_frame(
            all_rows, kind=KIND_OTHER, feature=PRIOR_LABEL, log_odds=prior_log_odds
        )
        notes = pl.when(pl.lit(is_overridden)).then(pl.lit(NOTE_IMPOSSIBLE)).otherwise("note")
        feature_frame = (
            frame.with_columns(log_odds=log_odds, note=notes)
            .filter(~is_prior)
            .sort(pl.col("log_odds").abs(), descending=True, maintain_order=True)
        )
        residual_rows = all_rows[ruled_out_mask] if self._is_additive else all_rows
        residual_frame = make_contribution_frame(
            residual_rows,
            kind=KIND_OTHER,
            feature=RULED_OUT_LABEL if self._is_additive else CALIBRATION_LABEL,
            log_odds=residuals[residual_rows],
        )
        combined = concatenate_frames([prior_frame, feature_frame, residual_frame])
        return combined.sort("row", maintain_order=True)

    def _iter_rows(self, start: int, stop: int) -> Iterator[RowExplanation]:
        if start == stop:
            return
        contributions_by_row: list[list[Contribution]] = [[] for _ in range(start, stop)]
        for row_index, contribution in iter_contributions(self._build_frame(start, stop)):
            contributions_by_row[row_index - start].append(contribution)
        texts_by_column = self._get_texts(start, stop)
        labels = [*self._classes.tolist(), None]  # an abstention has the index class_count
        for row_index, contributions in enumerate(contributions_by_row, start):
            first_index = self._first_indices[row_index]
            second_index = self._second_indices[row_index]
            text_columns = {item.feature for item in contributions if item.kind == KIND_WORD}
            texts = {
                name: column_texts[row_index - start]
                for name, column_texts in texts_by_column.items()
                if name in text_columns
            }
            log_proba = self._log_proba[row_index, [first_index, second_index]]
            yield RowExplanation(
                row=row_index,
                predicted=labels[self._predicted_indices[row_index]],
                first=labels[first_index],
                second=labels[second_index],
                probabilities=np.exp(log_proba).tolist(),
                log_odds=float(self.log_odds[row_index]),
                lines=contributions,
                texts=texts,
            )

    def _get_texts(self, start: int, stop: int) -> dict[str, list[Any]]:
        """Return the raw texts of these rows by column name."""
        table = self._table.slice_rows(start, stop)
        texts_by_column = {}
        for columns, contributions in self._batches[0].blocks:
            if isinstance(contributions, SparseContributions) and contributions.column is not None:
                column_index = columns[contributions.column]
                name = format_column_name(table.column_names, column_index)
                texts_by_column[name] = table.get_texts(column_index).values
        return texts_by_column


def _find_class_pair(known_classes: Array, classes: Any) -> tuple[int, int]:
    """Return the class indices of the two labels in `classes`."""
    labels = list(classes) if np.iterable(classes) and not isinstance(classes, str) else [classes]
    indices = find_class_indices(known_classes, labels).tolist()
    if -1 in indices:
        label = labels[indices.index(-1)]
        suggestion = suggest_name(label, known_classes)
        raise InputError("explanation.unknown_class", label=label, suggestion=suggestion)
    if len(indices) != 2 or indices[0] == indices[1]:
        raise InputError("explanation.invalid_class_pair", labels=labels)
    return indices[0], indices[1]
