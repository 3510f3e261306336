"""Drawing the report's figures, and rendering them as PNG and PDF."""

import io
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy.special import expit

from tallybayes import plot
from tallybayes.evaluation.tuning import LearningCurve
from tallybayes.i18n import Translator
from tallybayes.jobs import Dataset
from tallybayes.model.model import Model
from tallybayes.plot.data import PlotData
from tallybayes.reporting.analysis.assessment import HeldOutScores
from tallybayes.reporting.document import ReportFigure
from tallybayes.reporting.output_files import FIGURE_SECTIONS
from tallybayes.reporting.summary import REPORTED_MODEL, Label

type _DrawFunctions = dict[str, Callable[[], Axes | list[Axes]]]

_DPI = 130


@dataclass(frozen=True)
class FigureInputs:
    """The data behind the figures.

    Attributes
    ----------
    dataset, model
        The training data and the saved model.
    scores, uncalibrated_scores
        Held-out results. For AutoNB, the uncalibrated ones are those of textbook Naive Bayes.
    alpha_curve
        The accuracy by `alpha`.
    learning_curves
        The curves by the name of a compared model.
    show_rows
        If False, no figure shows a point or a text of an individual row.
    """

    dataset: Dataset
    model: Model
    scores: HeldOutScores
    uncalibrated_scores: HeldOutScores | None = None
    alpha_curve: Mapping[float, float] = field(default_factory=dict)
    learning_curves: Mapping[str, LearningCurve] = field(default_factory=dict)
    show_rows: bool = True


def draw_figures(inputs: FigureInputs, translator: Translator) -> list[ReportFigure]:
    """Return the figures that apply to `inputs`, in the order of the report."""
    draw_functions = _bind_model_plots(inputs, translator) | _bind_score_plots(inputs, translator)
    figures = []
    with style.context("default"):  # a notebook's dark style would put white text on the page
        for name, section in FIGURE_SECTIONS.items():
            with suppress(plot.NothingToDraw):
                axes = draw_functions[name]()
                figure = np.ravel(np.asarray(axes))[0].get_figure(root=True)
                caption = plot.caption(axes)
                png, pdf = _render_figure(figure)
                title = translator.translate(f"report.figure_title.{name}")
                width = float(figure.get_figwidth())
                figures.append(ReportFigure(name, section, title, caption, width, png, pdf))
    return figures


def _bind_model_plots(inputs: FigureInputs, translator: Translator) -> _DrawFunctions:
    """Return the plots of the saved model on its training data."""
    model = inputs.model
    dataset = inputs.dataset
    lang = translator.language
    metrics = inputs.scores.metrics
    positive = metrics["positive"]
    data = PlotData.from_estimator(model, dataset.features, dataset.labels, inputs.show_rows)
    # Held-out errors select the pair, as the model may classify all training rows correctly.
    data = replace(data, most_confused_pair=_find_most_confused_pair(metrics["confusion"]))
    return {
        "nb_boundary_prob": lambda: plot.draw_boundary(
            model, data, None, positive=positive, lang=lang
        ),
        "nb_likelihood": lambda: plot.draw_likelihoods(model, data, None, lang=lang),
        "nb_structure": lambda: plot.draw_structure(model, target=dataset.labels.name, lang=lang),
        "nb_top_features": lambda: plot.draw_top_features(data, lang=lang),
        "nb_evidence": lambda: plot.draw_evidence(model, data, None, positive=positive, lang=lang),
        "nb_correlation": lambda: plot.draw_correlations(model, data, None, lang=lang),
        "nb_qq": lambda: plot.draw_qq(model, data, None, lang=lang),
    }


def _bind_score_plots(inputs: FigureInputs, translator: Translator) -> _DrawFunctions:
    """Return the plots of the held-out results."""
    model = inputs.model
    scores = inputs.scores
    lang = translator.language
    positive = scores.metrics["positive"]
    predictions = (model.classes, scores.y_true, scores.log_proba)
    uncalibrated = inputs.uncalibrated_scores
    uncalibrated_predictions = (
        (uncalibrated.y_true, uncalibrated.log_proba) if uncalibrated else None
    )

    estimator_name = model.metadata.estimator_name
    reliability_names = None
    alpha = None
    if estimator_name == "AutoNB":
        reliability_names = (translator.translate("report.name.mixed"), estimator_name)
    elif not np.ndim(model.smoothing.alpha):
        alpha = float(model.smoothing.alpha)
    learning_curves = {}
    for name, curve in inputs.learning_curves.items():
        is_reported = name == REPORTED_MODEL
        label = estimator_name if is_reported else translator.translate(f"report.name.{name}")
        learning_curves[label] = curve

    return {
        "nb_confusion": lambda: plot.draw_confusion_of_metrics(scores.metrics, lang=lang),
        "nb_roc": lambda: plot.draw_roc_of_scores(
            *predictions, folds=scores.fold_ids, positive=positive, lang=lang
        ),
        "nb_precision_recall": lambda: plot.draw_precision_recall(
            *predictions, folds=scores.fold_ids, positive=positive, lang=lang
        ),
        "nb_threshold": lambda: plot.draw_threshold(
            *predictions, threshold=_get_threshold(model, positive), positive=positive, lang=lang
        ),
        "nb_alpha": lambda: plot.draw_alpha(inputs.alpha_curve, alpha=alpha, lang=lang),
        "nb_learning_curves": lambda: plot.draw_learning_curves(learning_curves, lang=lang),
        "nb_reliability": lambda: plot.draw_reliability(
            *predictions,
            before=uncalibrated_predictions,
            names=reliability_names,
            positive=positive,
            lang=lang,
        ),
    }


def _find_most_confused_pair(confusion: list[list[int]]) -> tuple[int, int] | None:
    pair_errors = np.triu(np.add(confusion, np.transpose(confusion)), 1)
    return divmod(int(pair_errors.argmax()), len(pair_errors)) if pair_errors.any() else None


def _get_threshold(model: Model, positive: Label) -> float | None:
    """Return the probability from which `positive` is predicted. None if the rule has no such."""
    rule = model.decision_rule
    if rule is not None and (rule.costs is not None or rule.unsure_below):
        return None
    if rule is None or rule.label is None:
        return 0.5
    return float(expit(rule.min_log_odds if rule.label == positive else -rule.min_log_odds))


def _render_figure(figure: Figure) -> tuple[bytes, bytes]:
    """Return the PNG and the PDF. Layout is slower than drawing, so it is computed only once."""
    FigureCanvasAgg(figure)
    figure.set_dpi(_DPI)
    if layout_engine := figure.get_layout_engine():
        layout_engine.execute(figure)
    figure.set_layout_engine(None)
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=_DPI)

    for ax in figure.axes:  # fix the label positions that the first pass computed
        for axis in (ax.xaxis, ax.yaxis):
            display_position = axis.label.get_transform().transform(axis.label.get_position())
            axis.set_label_coords(*ax.transAxes.inverted().transform(display_position))
    pdf = io.BytesIO()
    figure.savefig(pdf, format="pdf", dpi=_DPI, metadata={"CreationDate": None})
    return png.getvalue(), pdf.getvalue()
