"""The section of paragraphs for a paper. Each number and conclusion comes from this run."""

from collections.abc import Iterator
from statistics import stdev

from tallybayes.i18n import Translator
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.document import DocumentBlock, Formula, Heading, Paragraph
from tallybayes.reporting.formulas import POSTERIOR_FORMULA
from tallybayes.reporting.sections.assumptions import (
    describe_calibration,
    describe_independence,
    describe_normality,
)
from tallybayes.reporting.sections.comparison import describe_protocol, describe_ranking
from tallybayes.reporting.sections.formatting import (
    format_method,
    format_model_name,
    format_name,
    format_score,
    get_accuracy,
    translate_with_formulas,
)
from tallybayes.reporting.sections.model import describe_estimator
from tallybayes.reporting.sections.results import (
    MAIN_CLASS_METRIC_NAMES,
    describe_averaging,
    describe_fold_variation,
    describe_lowest_recall,
)
from tallybayes.reporting.sections.verdict import describe_baseline, describe_main_features
from tallybayes.reporting.summary import ReportSummary

_MAX_STABLE_VARIATION = 0.02  # in accuracy
_MAX_LEAKING_COLUMN_COUNT = 3


def build_blocks(content: ReportContent, translator: Translator) -> Iterator[DocumentBlock]:
    """Yield a subsection each on the model, formula, results, robustness and assumptions."""
    translate = translator.translate
    summary = content.summary
    yield Heading(translate("report.paper.model"))
    yield Paragraph(translator.join_sentences(*_describe_task(summary, translator)))

    score_formula = content.model.formulas.score
    yield Heading(translate("report.paper.formula"))
    yield Paragraph(translate_with_formulas("report.paper.posterior", translator))
    yield Formula(POSTERIOR_FORMULA.equations[0])
    yield Paragraph(translate_with_formulas(f"report.paper.{score_formula.key}", translator))
    yield from map(Formula, score_formula.equations)

    yield Heading(translate("report.paper.comparison"))
    yield Paragraph(translator.join_sentences(*_describe_results(summary, translator)))

    yield Heading(translate("report.paper.robustness"))
    yield Paragraph(translator.join_sentences(*_describe_robustness(summary, translator)))

    yield Heading(translate("report.paper.assumptions"))
    yield Paragraph(
        translator.join_sentences(
            describe_independence(content, translator),
            describe_normality(summary, translator),
            describe_calibration(summary, translator),
        )
    )


def _describe_task(summary: ReportSummary, translator: Translator) -> Iterator[str]:
    data = summary["data"]
    columns = data["columns"]
    yield translator.translate(
        "report.paper.task" if len(columns) > 1 else "report.paper.single_column_task",
        target=format_name(data["target"]),
        column=format_name(columns[0]["name"]),
        row_count=data["rows"],
        column_count=len(columns),
        class_count=len(data["class_rows"]),
    )
    yield describe_estimator(summary["model"], translator)
    yield describe_main_features(summary, translator)


def _describe_results(summary: ReportSummary, translator: Translator) -> Iterator[str]:
    translate = translator.translate
    accuracy, lower, upper = get_accuracy(summary)
    scores: dict[str, str] = {
        name: format_score(summary["metrics"][name]) for name in MAIN_CLASS_METRIC_NAMES
    }
    yield translate(
        "report.paper.results",
        method=format_method(summary, translator),
        accuracy=accuracy,
        lower=lower,
        upper=upper,
        **scores,
    )
    yield describe_baseline(summary, translator)
    yield describe_averaging(summary, translator)

    comparison = summary["comparison"]
    if comparison is None or len(comparison["models"]) < 2:
        return
    alternatives = [
        translate(
            "report.paper.alternative",
            model=format_model_name(summary, model["name"], translator),
            accuracy=model["accuracy"],
        )
        for model in comparison["models"][1:]
    ]
    yield describe_protocol(comparison, translator)
    yield translate("report.paper.alternatives", models=translator.join_items(alternatives))
    yield describe_ranking(summary, translator)


def _describe_robustness(summary: ReportSummary, translator: Translator) -> Iterator[str]:
    translate = translator.translate
    yield describe_fold_variation(summary, translator)
    accuracies = summary["fold_accuracies"]
    if len(accuracies) > 1:
        baseline = summary["metrics"]["baseline_accuracy"]
        is_stable = stdev(accuracies) <= _MAX_STABLE_VARIATION
        yield translate(
            "report.paper.stable" if is_stable else "report.paper.unstable",
            better_count=sum(accuracy > baseline for accuracy in accuracies),
            count=len(accuracies),
        )

    if curve := dict(summary["alpha_curve"]):
        low = min(curve.values())
        high = max(curve.values())
        yield translate("report.paper.alpha", first=min(curve), last=max(curve), low=low, high=high)
        if high - low <= _MAX_STABLE_VARIATION:
            yield translate("report.paper.insensitive")
        else:
            yield translate("report.paper.sensitive", best=max(curve, key=curve.__getitem__))

    yield describe_lowest_recall(summary, translator)
    for diagnostic in summary["notes"]:
        if diagnostic["code"] == "leak":
            details = diagnostic["details"]
            columns = translator.quote_names(details["columns"], _MAX_LEAKING_COLUMN_COUNT)
            yield translate("report.paper.leak", **{**details, "columns": columns})
