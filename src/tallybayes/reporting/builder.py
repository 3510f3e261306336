"""`report`: read, train, evaluate, compare, draw and write."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tallybayes._version import __version__
from tallybayes.evaluation.metrics import resolve_positive_class
from tallybayes.evaluation.splits import CrossValidationSpec
from tallybayes.exceptions import InputError
from tallybayes.i18n import LANGUAGES, Message, Translator
from tallybayes.jobs import (
    Dataset,
    fit_dataset,
    read_dataset,
    read_dataset_for_model,
    run_data_checks,
    select_trainer,
)
from tallybayes.model.model import Model
from tallybayes.persistence.archive import save_model
from tallybayes.reporting import output_files
from tallybayes.reporting.analysis.assessment import (
    Assessment,
    HeldOutScores,
    ProgressCallback,
    assess_by_cross_validation,
    assess_on_holdout,
    assess_on_test_file,
)
from tallybayes.reporting.analysis.assumptions import check_assumptions
from tallybayes.reporting.analysis.comparison import ModelComparison
from tallybayes.reporting.analysis.diagnostics import (
    ReportDiagnostic,
    check_predicted_classes,
    prepare_diagnostics,
)
from tallybayes.reporting.analysis.model_summary import describe_model
from tallybayes.reporting.analysis.predictions import predict_with_reasons
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.document import ReportFigure
from tallybayes.reporting.figures import FigureInputs, draw_figures
from tallybayes.reporting.language import detect_language
from tallybayes.reporting.renderers.docx import render_docx
from tallybayes.reporting.renderers.html import render_html
from tallybayes.reporting.renderers.latex import render_latex
from tallybayes.reporting.sections import build_document
from tallybayes.reporting.sections.verdict import build_verdict
from tallybayes.reporting.summary import (
    ColumnSummary,
    DataSummary,
    FigureSummary,
    ReportMetrics,
    ReportSummary,
    VerdictSummary,
    normalize_summary,
    serialize_summary,
)
from tallybayes.tables import DEFAULT_READ_OPTIONS, ReadOptions, Source, write_table
from tallybayes.training.trainers import Trainer
from tallybayes.training.validation import check_choice
from tallybayes.utils.files import FilePath, expand_user, write_atomically
from tallybayes.utils.progress import suppress_progress, track_progress

_DEFAULT_FOLD_COUNT = 5
_IFRAME_STYLE = "width:100%;height:45rem;border:1px solid #d5dbe0"


@dataclass(frozen=True)
class Report:
    """A written report. A notebook displays it as its page.

    Attributes
    ----------
    summary : dict
        The content of summary.json.
    output_directory : Path
        The directory of its files.
    html : str
        The content of report.html.
    """

    summary: ReportSummary = field(repr=False)
    output_directory: Path
    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        # An iframe isolates the page's styles from the notebook's.
        page = escape(self.html)
        return f'<iframe sandbox title="report" style="{_IFRAME_STYLE}" srcdoc="{page}"></iframe>'


@dataclass(frozen=True)
class _EvaluatedModel:
    """The saved model, with its training data, its trainer and its held-out evaluation."""

    dataset: Dataset
    trainer: Trainer
    model: Model
    assessment: Assessment


def report(
    data: Source,
    target: str | None = None,
    out: FilePath = "out",
    *,
    model: str | None = None,
    settings: Mapping[str, Any] | None = None,
    test: Source | None = None,
    holdout: float | None = None,
    cv: CrossValidationSpec | None = None,
    repeats: int = 1,
    group: str | None = None,
    positive: Any = None,
    seed: int = 0,
    lang: str | None = None,
    compare: str = "basic",
    predict: Source | None = None,
    rows: bool = True,
    drop: Collection[str] = (),
    keep: Collection[str] = (),
    kinds: Mapping[str, str] | None = None,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    progress: Callable[[str], object] | None = None,
) -> Report:
    """Train and evaluate a model on a file, and write a report as HTML, Word and LaTeX.

    The metrics come from `test`, from `holdout`, or else from cross-validation. The saved model is
    trained on all rows of `data`.

    Parameters
    ----------
    data : str, path or bytes
        The training data, in any format that `read_table` accepts.
    target : str, optional
        The label column. It may be omitted if the format identifies it.
    out : str or path, default="out"
        The output directory.
    model, settings
        The model's name and parameters, as in `tallybayes.jobs.train`.
    test : str, path or bytes, optional
        Labeled rows on which the saved model is evaluated.
    holdout : float, optional
        The stratified fraction of rows on which a model of the other rows is evaluated.
    cv : int, "loo", splitter or iterable of splits, optional
        As in `cross_validate`. The default is 5 stratified folds.
    repeats : int, default=1
        The number of times to shuffle and cross-validate.
    group : str, optional
        A column whose equal values stay in one fold. It is not used as a feature.
    positive : label, optional
        The positive class of a binary problem. By default it is inferred from the labels.
    seed : int, default=0
        The seed of the splits, samples and baselines.
    lang : {"en", "zh"}, optional
        The language. By default it is detected from the data.
    compare : {"basic", "all", "none"}, default="basic"
        "basic" compares with other Bayesian models and logistic regression. "all" adds an SVM,
        nearest neighbors, tree ensembles and learning curves.
    predict : str, path or bytes, optional
        New rows, whose predictions are written to predictions.xlsx.
    rows : bool, default=True
        If False, the report contains no data row and quotes no text.
    drop, keep, kinds, options
        Column selection, column kinds and parsing options, as in `tallybayes.jobs.train`.
    progress : callable, optional
        It is called with the name of each step, instead of displaying that on a terminal.

    Returns
    -------
    Report
        The `summary`, the `output_directory` and the page as `html`.

    Examples
    --------
    >>> import tempfile
    >>> import tallybayes as tb
    >>> data = b"size,label\\n1.0,a\\n1.2,a\\n1.4,a\\n5.0,b\\n5.2,b\\n5.4,b\\n"
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     result = tb.report(data, "label", directory, model="gaussian", cv=3, compare="none")
    >>> result.summary["metrics"]["accuracy"]
    1.0
    """
    uses_folds = cv is not None or repeats != 1 or (group is not None and holdout is None)
    if sum([test is not None, holdout is not None, uses_folds]) > 1:
        raise InputError("report.error.several_methods")
    check_choice("lang", lang, (None, *LANGUAGES))
    check_choice("compare", compare, ("basic", "all", "none"))
    output_directory = expand_user(out)
    inputs = [source for source in (data, test, predict) if source is not None]
    output_files.check_output_paths(output_directory, inputs)

    with _track_steps(progress) as on_progress:
        on_progress(Message("report.progress.reading"))
        dropped_columns = [*drop, group] if group else list(drop)
        dataset = read_dataset(
            data, target, drop=dropped_columns, keep=keep, kinds=kinds, options=options
        )
        translator = Translator(lang or detect_language(dataset))

        on_progress(Message("report.progress.training"))
        trainer = select_trainer(dataset, model, settings)
        fitted_model = fit_dataset(dataset, trainer)
        class_weights = fitted_model.class_totals[0]
        positive = resolve_positive_class(fitted_model.classes, class_weights, positive)
        tables = {}
        prediction_diagnostics = []
        if predict is not None:
            new_rows = read_dataset_for_model(fitted_model, predict, labeled=False, options=options)
            predictions = predict_with_reasons(fitted_model, new_rows)
            tables[output_files.PREDICTIONS_FILE] = predictions.table
            prediction_diagnostics = prepare_diagnostics(predictions.diagnostics, "predict", rows)

        on_progress(Message("report.progress.measuring"))
        dataset = run_data_checks(dataset, model, settings)
        if test is not None:
            assessment = assess_on_test_file(
                dataset, fitted_model, test, positive=positive, options=options
            )
        elif holdout is not None:
            assessment = assess_on_holdout(
                dataset, trainer, holdout, group_column=group, positive=positive, seed=seed
            )
        else:
            assessment = assess_by_cross_validation(
                dataset,
                trainer,
                _DEFAULT_FOLD_COUNT if cv is None else cv,
                repeats=repeats,
                group_column=group,
                positive=positive,
                seed=seed,
                on_progress=on_progress,
            )

        content = _build_content(
            _EvaluatedModel(dataset, trainer, fitted_model, assessment),
            prediction_diagnostics,
            translator,
            compare=compare,
            show_rows=rows,
            seed=seed,
            on_progress=on_progress,
        )
        if content.model.probability_table is not None:
            tables[output_files.PROBABILITIES_FILE] = content.model.probability_table
        on_progress(Message("report.progress.writing"))
        return _write_report(output_directory, content, translator, fitted_model, tables)


@contextmanager
def _track_steps(callback: Callable[[str], object] | None) -> Iterator[ProgressCallback]:
    """Yield a function that passes each step to `callback`, or else to the progress display."""
    if callback is None:
        with track_progress() as tracker:
            yield tracker.update
    else:
        with suppress_progress():
            yield lambda step: callback(str(step))


def _build_content(
    evaluated: _EvaluatedModel,
    prediction_diagnostics: list[ReportDiagnostic],
    translator: Translator,
    *,
    compare: str,
    show_rows: bool,
    seed: int,
    on_progress: ProgressCallback,
) -> ReportContent:
    """Run the comparisons and checks, draw the figures, and assemble the summary."""
    dataset = evaluated.dataset
    model = evaluated.model
    assessment = evaluated.assessment
    scores = assessment.scores

    on_progress(Message("report.progress.comparing"))
    description = describe_model(dataset, model, show_rows)
    comparison = ModelComparison(
        dataset, evaluated.trainer, assessment, all_baselines=compare == "all", seed=seed
    )
    compared_models = None if compare == "none" else comparison.compare_models(on_progress)
    agreement = None if compare == "none" else comparison.compute_sklearn_agreement()
    uncalibrated_scores = comparison.score_uncalibrated_model()
    alpha_curve = comparison.compute_alpha_curve(model)
    assumptions = check_assumptions(dataset, model, scores, uncalibrated_scores, show_rows)
    learning_curves = {}
    if compare == "all":
        on_progress(Message("report.progress.learning_curves"))
        learning_curves = comparison.compute_learning_curves()

    on_progress(Message("report.progress.drawing"))
    figure_inputs = FigureInputs(
        dataset, model, scores, uncalibrated_scores, alpha_curve, learning_curves, show_rows
    )
    figures = draw_figures(figure_inputs, translator)

    data_diagnostics = [*dataset.diagnostics, *check_predicted_classes(scores.metrics)]
    diagnostics = [
        *prepare_diagnostics(data_diagnostics, "data", show_rows),
        *prepare_diagnostics(assessment.test_diagnostics, "test", show_rows),
        *prediction_diagnostics,
    ]
    misclassifications = assessment.misclassifications if show_rows else []
    summary = ReportSummary(
        version=__version__,
        shows_rows=show_rows,
        data=_summarize_data(dataset, model),
        model=description.summary,
        evaluation=assessment.method,
        metrics=_summarize_metrics(scores, model),
        fold_accuracies=assessment.fold_accuracies,
        mistakes=[misclassification.to_record() for misclassification in misclassifications],
        notes=[diagnostic.to_record() for diagnostic in diagnostics],
        lang=translator.language,
        comparison=compared_models,
        agreement=agreement,
        alpha_curve=list(alpha_curve.items()),
        assumptions=assumptions,
        figures=[_summarize_figure(figure) for figure in figures],
        verdict=VerdictSummary(findings=[], warnings=[]),  # derived from the other keys below
        files={},  # known after writing
    )
    summary = normalize_summary(summary)
    summary["verdict"] = build_verdict(summary, diagnostics, translator)
    return ReportContent(summary, description, diagnostics, misclassifications, figures)


def _summarize_data(dataset: Dataset, model: Model) -> DataSummary:
    kinds = model.get_column_kinds().values()
    return DataSummary(
        source=dataset.source,
        target=dataset.labels.name,
        rows=dataset.features.height,
        class_rows=model.class_totals[1].astype(int).tolist(),
        columns=[
            ColumnSummary(name=column.name, kind=kind, missing=column.null_count())
            for column, kind in zip(dataset.features, kinds, strict=True)
        ],
        reading=dataset.read_result.description,
    )


def _summarize_metrics(scores: HeldOutScores, model: Model) -> ReportMetrics:
    priors = np.exp(model.compute_log_prior()).tolist()
    majority_class_index = model.class_totals[1].argmax()
    return {
        **scores.metrics,
        "priors": dict(zip(model.classes.tolist(), priors, strict=True)),
        "baseline_accuracy": float(np.mean(scores.y_true == majority_class_index)),
    }


def _summarize_figure(figure: ReportFigure) -> FigureSummary:
    return FigureSummary(
        name=figure.name,
        file=output_files.get_figure_file(figure.name, "png"),
        section=figure.section,
        title=figure.title,
        caption=figure.caption,
    )


def _write_report(
    output_directory: Path,
    content: ReportContent,
    translator: Translator,
    model: Model,
    tables: dict[str, pl.DataFrame],
) -> Report:
    """Render all files, and only then write them, so that a failure leaves the previous report."""
    document = build_document(content, translator)
    page = render_html(document)
    files = {}
    for figure in content.figures:
        files[output_files.get_figure_file(figure.name, "png")] = figure.png
        files[output_files.get_figure_file(figure.name, "pdf")] = figure.pdf
    files[output_files.HTML_FILE] = page.encode()
    files[output_files.DOCX_FILE] = render_docx(document)
    files |= render_latex(document)

    summary = content.summary
    written_names = [*files, *tables, output_files.MODEL_FILE, output_files.SUMMARY_FILE]
    with output_files.guard_output_files(output_directory, written_names):
        for name, table in tables.items():  # first, because a table may exceed a sheet's limits
            write_table(table, output_directory / name)
        save_model(model, output_directory / output_files.MODEL_FILE)
        for name, file_content in files.items():
            with write_atomically(output_directory / name) as stream:
                stream.write(file_content)

        output_files.remove_stale_files(output_directory, written_names)
        summary["files"] = output_files.compute_checksums(output_directory, written_names)
        with write_atomically(output_directory / output_files.SUMMARY_FILE) as stream:
            stream.write(serialize_summary(summary))
    return Report(summary, output_directory, page)
