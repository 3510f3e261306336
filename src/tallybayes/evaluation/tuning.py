"""Grid search by cross-validation, and learning curves."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
lazy from sklearn.base import clone

from tallybayes.evaluation.cross_validator import CrossValidator, RowSubset, get_trainer
from tallybayes.evaluation.fold_scores import compute_fold_scores
from tallybayes.evaluation.metrics import LOSS_NAMES, resolve_positive_class
from tallybayes.evaluation.splits import (
    CrossValidationSpec,
    build_split_sets,
    concatenate_test_rows,
)
from tallybayes.exceptions import InputError, suggest_name
from tallybayes.kernels.jit import Array
from tallybayes.kernels.threading import limit_threads
from tallybayes.training.out_of_fold.predictions import HeldOutPredictions
from tallybayes.training.out_of_fold.splits import shuffle_stratified

type Candidate = dict[str, Any]  # parameter values by name

_MAX_LISTED_SPLIT_COUNT = 1000  # leave-one-out would add a key for each row
_TIE_DECIMALS = 12


class GridSearchScores(TypedDict):
    """The scores of each candidate, with the keys of `GridSearchCV.cv_results_`.

    It also has a key `param_<name>` for each parameter and `split<i>_test_score` for each fold.
    """

    params: list[Candidate]
    mean_test_score: Array
    std_test_score: Array
    rank_test_score: Array


class LearningCurve(TypedDict):
    """The training set sizes in `rows`, and scores of shape (size_count, fold_count)."""

    rows: Array
    train: Array
    test: Array


@dataclass(eq=False)
class TuningResult:
    """The result of `tune`, with the attributes of scikit-learn's `GridSearchCV`.

    Attributes
    ----------
    best_params_ : dict
        The parameters of the best candidate.
    best_score_ : float
        Its mean score over the folds.
    best_index_ : int
        Its index in `cv_results_`.
    cv_results_ : dict
        The parameters, fold scores, mean, standard deviation and rank of each candidate.
    """

    best_params_: Candidate
    best_score_: float
    best_index_: int
    cv_results_: GridSearchScores = field(repr=False)
    _fit_best_estimator: Callable[[], Any] = field(repr=False)

    @cached_property
    def best_estimator_(self) -> Any:
        """The best candidate, fitted on all rows at first access."""
        return self._fit_best_estimator()

    def curve(self, name: str = "alpha") -> dict[Any, float]:
        """Return the validation curve of one parameter, with the others at their best values.

        Parameters
        ----------
        name : str, default="alpha"
            A parameter of the grid.

        Returns
        -------
        dict
            The mean score for each value of the parameter.

        Examples
        --------
        >>> import tallybayes as tb
        >>> texts = ["win cash", "win big", "see you", "see mum"]
        >>> labels = ["spam", "spam", "ham", "ham"]
        >>> tb.tune(tb.TextNB(), {"alpha": [1.0, 0.1]}, texts, labels, cv=2).curve("alpha")
        {1.0: 1.0, 0.1: 1.0}
        """
        if name not in self.best_params_:
            suggestion = suggest_name(name, self.best_params_)
            raise InputError("evaluation.parameter_not_tuned", name=name, suggestion=suggestion)
        # Values may be arrays, which `==` compares by element.
        best_other_params = repr(self.best_params_ | {name: None})
        results = self.cv_results_
        return {
            params[name]: float(score)
            for params, score in zip(results["params"], results["mean_test_score"], strict=True)
            if repr(params | {name: None}) == best_other_params
        }

    def __getstate__(self) -> dict[str, object]:
        # Pickle the fitted estimator, as the closure holds the data.
        return vars(self) | {"best_estimator_": self.best_estimator_, "_fit_best_estimator": None}


def tune(
    model: Any,
    grid: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    X: Any,
    y: Any,
    cv: CrossValidationSpec = 5,
    *,
    scoring: str = "accuracy",
    groups: Any = None,
    repeats: int = 1,
    sample_weight: Any = None,
    positive: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> TuningResult:
    """Cross-validate each parameter combination of a grid on the same folds.

    Texts are tokenized once for all values of `alpha`, `variant`, `ngram_range`, the weighting and
    the vocabulary limits.

    Parameters
    ----------
    model : classifier
        A tallybayes estimator or any scikit-learn classifier. It is not modified.
    grid : mapping or list of mappings
        The list of values of each parameter.
    X, y, cv
        As in `cross_validate`.
    scoring : str, default="accuracy"
        The metric whose mean over the folds ranks the candidates. Losses are minimized. The first
        candidate wins a tie.
    groups, repeats, sample_weight, positive, seed, n_jobs
        As in `cross_validate`.

    Returns
    -------
    TuningResult
        It provides `best_params_`, `best_score_`, `best_estimator_`, `cv_results_` and `curve`.

    Examples
    --------
    >>> import tallybayes as tb
    >>> texts = ["win cash", "win big", "see you", "see mum"]
    >>> labels = ["spam", "spam", "ham", "ham"]
    >>> grid = {"alpha": [1.0, 0.1]}
    >>> tb.tune(tb.TextNB(), grid, texts, labels, cv=2, scoring="log_loss").best_params_
    {'alpha': 0.1}
    """
    candidates = _expand_grids([grid] if isinstance(grid, Mapping) else grid)
    models = _create_candidate_models(model, candidates)
    validator = CrossValidator.from_data(models, X, y, sample_weight)
    labels = validator.labels
    positive = resolve_positive_class(labels.classes, labels.compute_class_totals()[1], positive)

    score_blocks = []
    for split_set in build_split_sets(cv, X, labels, groups, repeats, seed):
        row_indices, fold_ids = concatenate_test_rows([split_set])
        y_true = labels.codes[row_indices]
        block = np.empty((len(models), split_set.fold_count))
        with limit_threads(n_jobs):
            for model_index, predictions in validator.iterate_predictions(split_set):
                block[model_index] = compute_fold_scores(
                    scoring, labels.classes, positive, y_true, predictions, fold_ids
                )
        score_blocks.append(block)
    results = _summarize_scores(candidates, np.hstack(score_blocks), scoring)
    best_index = int(results["rank_test_score"].argmin())

    @limit_threads(n_jobs)
    def fit_best_estimator() -> Any:
        fit_params = {} if sample_weight is None else {"sample_weight": sample_weight}
        return models[best_index].fit(X, y, **fit_params)

    best_score = float(results["mean_test_score"][best_index])
    return TuningResult(candidates[best_index], best_score, best_index, results, fit_best_estimator)


def _expand_grids(grids: Sequence[Mapping[str, Any]]) -> list[Candidate]:
    """Return the Cartesian product of each grid, in the order of scikit-learn's `ParameterGrid`."""
    candidates = []
    for grid in grids or [{}]:
        for name, values in grid.items():
            if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
                raise InputError("evaluation.invalid_grid_values", name=name, value=repr(values))
        names = sorted(grid)
        for combination in product(*(grid[name] for name in names)):
            candidates.append(dict(zip(names, combination, strict=True)))
    return candidates


def _create_candidate_models(model: Any, candidates: list[Candidate]) -> list[Any]:
    template = clone(model)
    shallow_params = template.get_params(deep=False) if get_trainer(template) else {}
    models = []
    for params in candidates:
        if shallow_params and params.keys() <= shallow_params.keys():
            # `clone` and `set_params` would take longer than scoring the candidate.
            candidate_model = copy(template)
            vars(candidate_model).update(params)
        else:
            candidate_model = clone(template).set_params(**clone(params, safe=False))
        models.append(candidate_model)
    return models


def _summarize_scores(candidates: list[Candidate], scores: Array, scoring: str) -> GridSearchScores:
    """Rank `scores`, of shape (candidate_count, fold_count), on the folds that define them all."""
    defined_scores = scores[:, ~np.isnan(scores).any(axis=0)]
    if not defined_scores.size:
        raise InputError("evaluation.metric_undefined", metric=scoring)
    means = defined_scores.mean(axis=1)
    losses = (means if scoring in LOSS_NAMES else -means).round(_TIE_DECIMALS)

    generated: Any = {}  # a TypedDict cannot declare these keys
    for name in dict.fromkeys(name for params in candidates for name in params):
        generated[f"param_{name}"] = [params.get(name) for params in candidates]
    for fold_id, fold_scores in enumerate(scores.T[:_MAX_LISTED_SPLIT_COUNT]):
        generated[f"split{fold_id}_test_score"] = fold_scores
    return {
        "params": candidates,
        **generated,
        "mean_test_score": means,
        "std_test_score": defined_scores.std(axis=1),
        "rank_test_score": np.searchsorted(np.sort(losses), losses) + 1,
    }


def learning_curve(
    model: Any,
    X: Any,
    y: Any,
    sizes: Sequence[float] = (0.05, 0.1, 0.2, 0.4, 0.7, 1.0),
    cv: CrossValidationSpec = 5,
    *,
    scoring: str = "accuracy",
    groups: Any = None,
    positive: Any = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> LearningCurve:
    """Score models trained on increasing stratified subsets of each fold's training rows.

    Parameters
    ----------
    model, X, y
        As in `cross_validate`.
    sizes : sequence of float or int, default=(0.05, 0.1, 0.2, 0.4, 0.7, 1.0)
        Floats are fractions of the smallest training split, and integers are row counts. Each is
        raised to at least two rows per class.
    cv : int, "loo", splitter or iterable of splits, default=5
        As in `cross_validate`.
    scoring : str, default="accuracy"
        The metric, as in `tune`.
    groups, positive, seed, n_jobs
        As in `cross_validate`.

    Returns
    -------
    dict
        `rows` has the distinct training set sizes. `train` and `test` have the scores, of shape
        (size_count, fold_count).

    Examples
    --------
    >>> import tallybayes as tb
    >>> X = [[value] for value in range(20)]
    >>> curve = tb.learning_curve(tb.GaussianNB(), X, [0] * 10 + [1] * 10, sizes=[0.5, 1.0])
    >>> curve["rows"].tolist(), curve["test"].shape
    ([8, 16], (2, 5))
    """
    validator = CrossValidator.from_data([model], X, y)
    labels = validator.labels
    positive = resolve_positive_class(labels.classes, labels.compute_class_totals()[1], positive)
    split_sets = build_split_sets(cv, X, labels, groups, repeats=1, seed=seed)
    splits = [split for split_set in split_sets for split in split_set.iterate_splits()]
    max_row_count = min(len(train_indices) for train_indices, _ in splits)
    row_counts = _resolve_train_sizes(sizes, max_row_count, len(labels.classes))

    def compute_score(predictions: HeldOutPredictions, subset: RowSubset) -> float:
        y_true = labels.codes[subset.indices]
        single_fold = np.zeros(len(y_true), np.intp)
        scores = compute_fold_scores(
            scoring, labels.classes, positive, y_true, predictions, single_fold
        )
        return float(scores[0])

    train_scores = np.empty((len(row_counts), len(splits)))
    test_scores = np.empty_like(train_scores)
    for fold_id, (train_indices, test_indices) in enumerate(splits):
        shuffled_indices = train_indices[shuffle_stratified(labels.codes[train_indices], seed)]
        test = validator.take_rows(test_indices)
        for size_index, row_count in enumerate(row_counts):
            train = validator.take_rows(np.sort(shuffled_indices[:row_count]))
            with limit_threads(n_jobs):
                train_predictions, test_predictions = validator.fit_predict(
                    validator.models[0], train, [train, test]
                )
            train_scores[size_index, fold_id] = compute_score(train_predictions, train)
            test_scores[size_index, fold_id] = compute_score(test_predictions, test)
    return LearningCurve(rows=row_counts, train=train_scores, test=test_scores)


def _resolve_train_sizes(sizes: Sequence[float], max_row_count: int, class_count: int) -> Array:
    """Convert `sizes` into distinct ascending row counts."""
    requested = np.array(
        [size if isinstance(size, Integral) else size * max_row_count for size in sizes]
    )
    if not len(requested) or not 0 < requested.min() <= requested.max() <= max_row_count:
        raise InputError("evaluation.invalid_sizes", sizes=sizes, max_row_count=max_row_count)
    min_row_count = min(2 * class_count, max_row_count)
    return np.unique(np.clip(np.round(requested), min_row_count, max_row_count)).astype(int)
