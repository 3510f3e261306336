"""The trainer of `AutoNB`: parameter validation and the assignment of columns to components."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from tallybayes.exceptions import InputError
from tallybayes.i18n import Message
from tallybayes.kernels.blas import limit_blas_threads
from tallybayes.kernels.jit import Array
from tallybayes.likelihoods.auto.tokenizer import PunctuationTokenizer
from tallybayes.likelihoods.base import Likelihood, SufficientStatistics
from tallybayes.likelihoods.smoothing import SmoothingParams
from tallybayes.model.model import Model
from tallybayes.preprocessing.input_table import ColumnsTable, InputTable, ListTable, SparseTable
from tallybayes.preprocessing.labels import EncodedLabels
from tallybayes.training.auto.fitting import AdditiveFitResult, fit_additive_model
from tallybayes.training.auto.text import TextComponentFitter
from tallybayes.training.column_blocks import find_ordinal_columns, group_columns_by_kind
from tallybayes.training.params import (
    AutoParams,
    ColumnKinds,
    TextParams,
    TokenizerParams,
    get_param_names,
)
from tallybayes.training.text import TextLikelihoodBuilder
from tallybayes.training.trainers import Trainer, parse_class_prior
from tallybayes.training.validation import check_integer, check_text_params
from tallybayes.utils.progress import track_progress

MAX_CLASS_COUNT = 2000
_MAX_SPARSE_TABLE_COLUMN_COUNT = 100  # a wider non-negative sparse matrix holds term counts
_PROGRESS_DELAY_SECONDS = 2.0
_DEFAULT_TEXT_PARAMS: dict[str, Any] = {"ngram_range": (1, 2)}
_TERM_WEIGHTING_PARAMS = set(get_param_names(TextParams)) - set(get_param_names(TokenizerParams))


class AutoTrainer(AutoParams, Trainer):
    """Fits the additive model of `AutoNB`."""

    estimator_name = "AutoNB"
    assumes_independence = False

    def build_smoothing(self, classes: Array) -> SmoothingParams:
        """Return only the prior, because each component has its own shrinkage."""
        return SmoothingParams(prior=parse_class_prior(self.class_prior, classes))

    def build_likelihoods(self, table: InputTable, labels: EncodedLabels) -> list[Likelihood[Any]]:
        """Fit the model and return its likelihoods."""
        return self._fit_components(table, labels).likelihoods

    def compute_statistics(
        self, table: InputTable, labels: EncodedLabels, smoothing: SmoothingParams
    ) -> tuple[list[Likelihood[Any]], list[SufficientStatistics], SmoothingParams]:
        """Fit the model, which also counts the rows, and add its class offsets to `smoothing`."""
        likelihoods, statistics, offsets = self._fit_components(table, labels)
        if offsets.any():
            offsets_by_class = dict(zip(labels.classes.tolist(), offsets.tolist(), strict=True))
            smoothing = replace(smoothing, offsets=offsets_by_class)
        return likelihoods, statistics, smoothing

    def _fit_components(self, table: InputTable, labels: EncodedLabels) -> AdditiveFitResult:
        rng = np.random.default_rng(check_integer("seed", self.seed, min_value=0))
        tokenizer = self._build_tokenizer()
        if (class_count := len(labels.classes)) > MAX_CLASS_COUNT:
            raise InputError(
                "auto.too_many_classes", class_count=class_count, max_count=MAX_CLASS_COUNT
            )
        is_categorical: dict[int, bool] = {}
        text_fitters = []
        with track_progress(_PROGRESS_DELAY_SECONDS) as progress, limit_blas_threads():
            column_kinds = self._resolve_kinds(table)
            blocks = group_columns_by_kind(table, column_kinds, labels.resample_by_weight())
            ordinal_columns = find_ordinal_columns(table, column_kinds, blocks)
            for (kind, _), columns in blocks.items():
                if kind == "text":
                    progress.update(Message("auto.progress.tokenizing"))
                    for column in columns:
                        text_fitters.append(
                            TextComponentFitter(table, labels, (column,), tokenizer)
                        )
                elif kind == "counts":
                    text_fitters.append(TextComponentFitter(table, labels, tuple(columns), None))
                else:
                    is_categorical |= dict.fromkeys(columns, kind == "categorical")
            return fit_additive_model(
                table, labels, is_categorical, ordinal_columns, text_fitters, rng, progress
            )

    def _resolve_kinds(self, table: InputTable) -> ColumnKinds:
        """Return `columns`, or the kind that the type of `table` implies, or None to infer."""
        if self.columns is not None:
            return self.columns
        if isinstance(table, SparseTable):
            is_narrow = len(table.column_names) <= _MAX_SPARSE_TABLE_COLUMN_COUNT
            return "quantile" if is_narrow else None
        return "text" if isinstance(table, ListTable) else None

    def _build_tokenizer(self) -> PunctuationTokenizer:
        if isinstance(self.text, Mapping) and (names := _TERM_WEIGHTING_PARAMS & set(self.text)):
            raise InputError("auto.unsupported_text_param", name=min(names))
        params = _DEFAULT_TEXT_PARAMS | check_text_params(self.text, TokenizerParams)
        return PunctuationTokenizer(*astuple(TextLikelihoodBuilder(**params).build_tokenizer()))


def refit_on_columns(
    model: Model, table: InputTable, y: Array, column_indices: Sequence[int]
) -> Model:
    """Fit an `AutoNB` model to the columns `column_indices` of `table`.

    `table` has all columns of `model`. The result has the column kinds, prior and decision rule of
    `model`, and its columns are numbered from 0.
    """
    kinds = list(model.get_column_kinds().values())
    trainer = AutoTrainer(
        columns=[kinds[index] for index in column_indices], class_prior=model.smoothing.prior
    )
    columns = [table.get_column(index) for index in column_indices]
    refitted = trainer.fit(ColumnsTable(columns, range(len(columns))), y)
    return replace(refitted, decision_rule=model.decision_rule)
