"""The Assumptions section: conditional independence, normality and calibration."""

from collections.abc import Iterator

from tallybayes.data_checks.assumptions import STRONG_DEPENDENCE
from tallybayes.i18n import Translator
from tallybayes.plot.reliability import CALIBRATION_TOLERANCE
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.document import DocumentBlock, Heading, Paragraph, ReportTable
from tallybayes.reporting.sections.formatting import (
    SIGNIFICANCE_LEVEL,
    build_truncation_notice,
    format_name,
    format_p_value,
    get_calibration_lower_bound,
    translate_header,
)
from tallybayes.reporting.summary import DependentPair, NormalityTest, ReportSummary

_MAX_LISTED_TEST_COUNT = 10
_MAX_NAMED_COLUMN_COUNT = 4
_MIN_ROW_COUNT = 30
# With many rows, Shapiro-Wilk rejects negligible deviations, so its statistic must be low too.
_MIN_NORMAL_W = 0.98


def build_blocks(content: ReportContent, translator: Translator) -> Iterator[DocumentBlock]:
    """Yield the blocks of the Assumptions section."""
    translate = translator.translate
    summary = content.summary
    assumptions = summary["assumptions"]
    if assumptions["rows"] < summary["data"]["rows"]:
        yield Paragraph(translate("report.assumptions.sample", row_count=assumptions["rows"]))

    yield Heading(translate("report.assumptions.independence"))
    yield Paragraph(describe_independence(content, translator))
    if assumptions["pairs"]:
        yield _build_pair_table(assumptions["pairs"], translator)

    if assumptions["normality"]:
        yield Heading(translate("report.assumptions.normality"))
        yield Paragraph(describe_normality(summary, translator))
        yield from _build_normality_table(assumptions["normality"], translator)

    yield Heading(translate("report.assumptions.calibration"))
    yield Paragraph(describe_calibration(summary, translator))


def describe_independence(content: ReportContent, translator: Translator) -> str:
    """Describe the strongest within-class dependence, and its effect on this model."""
    translate = translator.translate
    assumptions = content.summary["assumptions"]
    strong_count = assumptions["strong_pairs"]
    if assumptions["rows"] < _MIN_ROW_COUNT and not strong_count:
        return translate("report.assumptions.too_few_rows")
    if not assumptions["pairs"]:
        return translate("report.assumptions.no_pairs")

    pair = assumptions["pairs"][0]
    sentences = [
        translate(
            "report.assumptions.strongest",
            first=format_name(pair["first"]),
            second=format_name(pair["second"]),
            measure=translate(f"report.measure.{pair['measure']}"),
            value=pair["value"],
        )
    ]
    if pair["measure"] == "characters":
        sentences.append(translate("report.assumptions.characters"))
    if not strong_count:
        sentences.append(translate("report.assumptions.weak", threshold=STRONG_DEPENDENCE))
        return translator.join_sentences(*sentences)

    is_column_pair = pair["measure"] in ("r", "V")
    if content.summary["model"]["estimator"] == "AutoNB":
        effect_key = "report.assumptions.discounted"
    elif is_column_pair and not content.model.formulas.has_naive_score:
        effect_key = "report.assumptions.modeled_by_parents"
    else:  # a semi-naive model too treats the words of a text as independent
        effect_key = "report.assumptions.double_counted"
    return translator.join_sentences(
        *sentences,
        translate("report.assumptions.strong", count=strong_count, threshold=STRONG_DEPENDENCE),
        translate(effect_key),
    )


def describe_normality(summary: ReportSummary, translator: Translator) -> str:
    """Describe the normality tests. The result is empty without numeric columns."""
    translate = translator.translate
    tests = summary["assumptions"]["normality"]
    if not tests:
        return ""
    rejected = [test for test in tests if test["p_value"] < SIGNIFICANCE_LEVEL]
    misspecified_columns = [
        test["column"] for test in rejected if test["assumed"] and test["w"] < _MIN_NORMAL_W
    ]
    if not any(test["assumed"] for test in tests):
        conclusion = translate("report.assumptions.not_assumed")
    elif misspecified_columns:
        columns = translator.quote_names(misspecified_columns, _MAX_NAMED_COLUMN_COUNT)
        conclusion = translate("report.assumptions.not_normal", columns=columns)
    else:
        conclusion = translate("report.assumptions.normal")
    key = "report.assumptions.rejected" if rejected else "report.assumptions.none_rejected"
    return translator.join_sentences(
        translate(key, count=len(rejected), total=len(tests)), conclusion
    )


def describe_calibration(summary: ReportSummary, translator: Translator) -> str:
    """Describe whether the held-out probabilities match the observed frequencies."""
    translate = translator.translate
    calibration = summary["assumptions"]["calibration"]
    overconfidence = calibration["confidence"] - calibration["accuracy"]
    if calibration["error"] < CALIBRATION_TOLERANCE:
        key = "report.assumptions.calibrated"
    elif get_calibration_lower_bound(summary) < CALIBRATION_TOLERANCE / 2:
        key = "report.assumptions.inconclusive"
    elif abs(overconfidence) < calibration["error"] / 2:
        key = "report.assumptions.mixed_confidence"
    elif overconfidence > 0:
        key = "report.assumptions.overconfident"
    else:
        key = "report.assumptions.underconfident"
    sentences = [translate("report.assumptions.confidence", **calibration), translate(key)]

    if uncalibrated := summary["assumptions"]["uncalibrated"]:
        if "Calibrated" in summary["model"]["wrappers"]:
            sentences.append(translate("report.assumptions.before_calibration", **uncalibrated))
        else:
            sentences.append(translate("report.assumptions.textbook", **uncalibrated))
    return translator.join_sentences(*sentences)


def _build_pair_table(pairs: list[DependentPair], translator: Translator) -> ReportTable:
    rows = [
        [
            format_name(pair["first"]),
            format_name(pair["second"]),
            translator.translate(f"report.measure.{pair['measure']}"),
            f"{pair['value']:.2f}",
        ]
        for pair in pairs
    ]
    caption = translator.translate("report.assumptions.pairs")
    header = translate_header("report.header.pairs", translator)
    return ReportTable(caption, header, rows, text_column_count=3)


def _build_normality_table(
    tests: list[NormalityTest], translator: Translator
) -> Iterator[DocumentBlock]:
    rows = [
        [
            format_name(test["column"]),
            f"{test['w']:.3f}",
            format_p_value(test["p_value"]),
            f"{test['skewness']:.2f}",
        ]
        for test in tests[:_MAX_LISTED_TEST_COUNT]
    ]
    header = translate_header("report.header.normality", translator)
    yield ReportTable(translator.translate("report.assumptions.tests"), header, rows)
    yield from build_truncation_notice(len(rows), len(tests), translator)
