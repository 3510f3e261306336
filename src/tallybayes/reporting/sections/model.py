"""The Model section: formulas, symbols, parameters and one example posterior."""

from collections.abc import Iterator, Sequence

from tallybayes.explanation.display import JsonFloat, format_exp
from tallybayes.i18n import Translator
from tallybayes.reporting.analysis.model_explanation import MAX_CLASS_COLUMN_COUNT
from tallybayes.reporting.content import ReportContent
from tallybayes.reporting.document import (
    DocumentBlock,
    Formula,
    Heading,
    Inline,
    Paragraph,
    ReportTable,
)
from tallybayes.reporting.formulas import ModelFormulas
from tallybayes.reporting.output_files import PROBABILITIES_FILE
from tallybayes.reporting.sections.formatting import (
    MAX_LISTED_CLASS_COUNT,
    UNDEFINED,
    build_truncation_notice,
    format_condition,
    format_feature,
    format_name,
    format_probability,
    select_largest_classes,
    translate_header,
    translate_label,
    translate_with_formulas,
)
from tallybayes.reporting.summary import Label, ModelSummary, ReportSummary, parse_json_float
from tallybayes.utils.text import truncate_label

_MAX_TERM_COUNT = 15
_MAX_EDGE_COUNT = 60
_MAX_CLASS_TITLE_LENGTH = 25


def build_blocks(content: ReportContent, translator: Translator) -> Iterator[DocumentBlock]:
    """Yield the blocks of the Model section."""
    translate = translator.translate
    summary = content.summary
    model = summary["model"]
    yield Paragraph(describe_estimator(model, translator))

    yield Heading(translate("report.model.formulas"))
    yield from _build_formulas(content.model.formulas, translator)

    yield Heading(translate("report.model.parameters"))
    training_size = translate("report.model.saved", row_count=summary["data"]["rows"])
    yield Paragraph(translator.join_sentences(training_size, _describe_params(model, translator)))
    yield from _build_parameter_table(summary, translator)
    yield from _build_term_table(content, translator)
    yield from _build_edge_table(model, translator)
    yield from _build_conditional_table(summary, translator)
    yield from _build_top_feature_table(model, translator)

    yield Heading(translate("report.model.example"))
    yield from _build_breakdown(content, translator)


def describe_estimator(model: ModelSummary, translator: Translator) -> str:
    """Describe the type of model, and its resampling, calibration and decision rule."""
    key = f"report.description.{model['estimator']}"
    if not translator.has_key(key):
        key = "report.description.naive"
    sentences = [
        translator.translate(key, model=model["estimator"], term_count=len(model["terms"]))
    ]
    if interaction_count := sum(len(term["columns"]) > 1 for term in model["terms"]):
        sentences.append(
            translator.translate("report.description.interactions", count=interaction_count)
        )
    return translator.join_sentences(*sentences, *_describe_wrappers(model, translator))


def _describe_wrappers(model: ModelSummary, translator: Translator) -> Iterator[str]:
    translate = translator.translate
    wrappers = model["wrappers"]
    if "Balanced" in wrappers:
        uses_smote = wrappers["Balanced"]["by"] == "smote"
        yield translate("report.model.smote" if uses_smote else "report.model.weights")
    if "Calibrated" in wrappers:
        method = translate(f"report.name.{wrappers['Calibrated']['method']}")
        yield translate("report.model.calibrated", method=method)

    rule = model["rule"]
    if rule is None:
        return
    if rule["priors"]:
        priors = (f"“{format_name(label)}” {prior:.4g}" for label, prior in rule["priors"])
        yield translate("report.model.replaced_priors", priors=translator.join_items(priors))
    if rule["label"] is not None:
        label = format_name(rule["label"])
        yield translate("report.model.threshold", label=label, threshold=rule["threshold"])
    if rule["costs"]:
        costs = (
            f"“{format_name(true_class)}”→“{format_name(predicted_class)}” {cost:g}"
            for true_class, predicted_class, cost in rule["costs"]
        )
        yield translate("report.model.costs", costs=translator.join_items(costs))
    if rule["unsure_below"]:
        yield translate("report.model.unsure", probability=rule["unsure_below"])


def _describe_params(model: ModelSummary, translator: Translator) -> str:
    params = model["settings"] | (model["settings"].get("text") or {})
    if model["temperature"] is not None:
        params["temperature scale"] = round(model["temperature"], 4)
    assignments = [
        f"{name} = {format_name(value)}"
        for name, value in params.items()
        if name not in ("columns", "text") and value is not None
    ]
    if not assignments:
        return ""
    return translator.translate("report.model.settings", settings=", ".join(assignments))


def _build_formulas(formulas: ModelFormulas, translator: Translator) -> Iterator[DocumentBlock]:
    symbols: dict[str, str] = {}
    for formula in formulas.to_list():
        yield Paragraph(translate_with_formulas(f"report.formula.{formula.key}", translator))
        yield from map(Formula, formula.equations)
        symbols.update(formula.symbols)
    rows: list[list[Inline]] = [
        [Formula(latex), translator.translate(f"report.symbol.{key}")]
        for key, latex in symbols.items()
    ]
    header = translate_header("report.header.symbols", translator)
    yield ReportTable(
        translator.translate("report.model.symbols"), header, rows, text_column_count=2
    )


def _format_class_titles(summary: ReportSummary, class_indices: list[int]) -> list[str]:
    classes = summary["metrics"]["classes"]
    return [truncate_label(classes[index], _MAX_CLASS_TITLE_LENGTH) for index in class_indices]


def _format_column_value(
    summary: ReportSummary, column: str, category: str | None, translator: Translator
) -> str:
    if category is None:
        return format_name(column)
    kind = next(entry["kind"] for entry in summary["data"]["columns"] if entry["name"] == column)
    return format_condition(column, category, kind, translator)


def _build_table_by_class(
    summary: ReportSummary,
    caption: str,
    header: list[str],
    rows: Sequence[tuple[list[str], Sequence[JsonFloat]]],
    translator: Translator,
) -> Iterator[DocumentBlock]:
    """Yield a table of `rows`, each of which has leading cells and a value for each class."""
    if not rows:
        return
    class_indices = select_largest_classes(summary, MAX_CLASS_COLUMN_COUNT)
    formatted_rows = [
        [*leading_cells, *(f"{parse_json_float(values[index]):.4g}" for index in class_indices)]
        for leading_cells, values in rows
    ]
    full_header = [*header, *_format_class_titles(summary, class_indices)]
    yield ReportTable(caption, full_header, formatted_rows, text_column_count=2)
    if len(class_indices) < len(summary["metrics"]["classes"]):
        notice = translator.translate("report.model.largest_classes", count=len(class_indices))
        yield Paragraph(notice, "aside")


def _build_parameter_table(
    summary: ReportSummary, translator: Translator
) -> Iterator[DocumentBlock]:
    rows = []
    for parameter in summary["model"]["parameters"]:
        subject = _format_column_value(summary, parameter["column"], parameter["level"], translator)
        name = translator.translate(f"report.parameter.{parameter['name']}")
        rows.append(([subject, name], parameter["values"]))
    caption = translator.translate("report.model.parameter_table")
    header = translate_header("report.header.parameters", translator)
    yield from _build_table_by_class(summary, caption, header, rows, translator)
    yield from build_truncation_notice(len(rows), summary["model"]["parameter_count"], translator)


def _build_term_table(content: ReportContent, translator: Translator) -> Iterator[DocumentBlock]:
    """Yield AutoNB's weighted terms, unused columns and class offsets."""
    translate = translator.translate
    model = content.summary["model"]
    rows = []
    for term, form in zip(model["terms"][:_MAX_TERM_COUNT], content.model.term_forms, strict=False):
        *parents, column = map(format_name, term["columns"])
        parent_list = translate("common.list_separator").join(parents) or UNDEFINED
        rows.append(
            [column, parent_list, form.translate(translator.language), f"{term['weight']:.3f}"]
        )
    if rows:
        header = translate_header("report.header.terms", translator)
        yield ReportTable(translate("report.model.terms"), header, rows, text_column_count=3)
        yield from build_truncation_notice(len(rows), len(model["terms"]), translator)
    if model["left_out"]:
        columns = translator.quote_names(model["left_out"])
        yield Paragraph(translate("report.model.unused_columns", columns=columns))
    if model["offsets"]:
        offsets = translator.join_items(f"{offset:.3f}" for offset in model["offsets"])
        yield Paragraph(translate("report.model.offsets", offsets=offsets))


def _build_edge_table(model: ModelSummary, translator: Translator) -> Iterator[DocumentBlock]:
    edges = model["edges"]
    if not edges:
        return
    rows = [[format_name(parent), format_name(child)] for parent, child in edges[:_MAX_EDGE_COUNT]]
    header = translate_header("report.header.edges", translator)
    yield ReportTable(translator.translate("report.model.edges"), header, rows, text_column_count=2)
    yield from build_truncation_notice(len(rows), len(edges), translator)


def _build_conditional_table(
    summary: ReportSummary, translator: Translator
) -> Iterator[DocumentBlock]:
    translate = translator.translate
    conditionals = summary["model"]["conditionals"]
    if conditionals is None:
        return
    rows = []
    for entry in conditionals["lines"]:
        subject = _format_column_value(summary, entry["column"], entry["level"], translator)
        conditions = translate("common.list_separator").join(
            _format_column_value(summary, parent, category, translator)
            for parent, category in entry["given"]
        )
        rows.append(([subject, conditions or UNDEFINED, f"{entry['rows']:,.0f}"], entry["values"]))

    total_count = conditionals["count"]
    written_count = conditionals["written"]
    sentences = [translate("report.model.conditionals", count=total_count)]
    if 0 < len(rows) < total_count:
        sentences.append(translate("report.model.most_frequent", count=len(rows)))
    is_complete = written_count == total_count
    key = "report.model.all_written" if is_complete else "report.model.partly_written"
    sentences.append(translate(key, file=PROBABILITIES_FILE, count=written_count))
    yield Paragraph(translator.join_sentences(*sentences))

    caption = translate("report.model.conditional_table")
    header = translate_header("report.header.conditionals", translator)
    yield from _build_table_by_class(summary, caption, header, rows, translator)


def _build_top_feature_table(model: ModelSummary, translator: Translator) -> Iterator[ReportTable]:
    features_by_class: dict[Label, list[str]] = {}
    for feature in model["telling"]:
        name = format_feature(feature["feature"], feature["value"], feature["kind"], translator)
        text = f"{name} ({parse_json_float(feature['log_odds']):+.2f})"
        features_by_class.setdefault(feature["class"], []).append(text)
    separator = translator.translate("report.clause_separator")
    rows = [
        [format_name(label), separator.join(texts)] for label, texts in features_by_class.items()
    ]
    if rows:
        caption = translator.translate("report.model.top_features")
        header = translate_header("report.header.top_features", translator)
        yield ReportTable(caption, header, rows[:MAX_LISTED_CLASS_COUNT], text_column_count=2)


def _build_breakdown(content: ReportContent, translator: Translator) -> Iterator[DocumentBlock]:
    translate = translator.translate
    summary = content.summary
    breakdown = summary["model"]["worked"]
    if breakdown is None or content.model.example_location is None:
        yield Paragraph(translate("report.rows_omitted"))
        return
    location = content.model.example_location.to_message()
    classes = summary["metrics"]["classes"]
    final_proba = breakdown["calibrated"] or breakdown["posterior"]
    ranked_indices = sorted(range(len(classes)), key=lambda index: -final_proba[index])
    class_indices = sorted(ranked_indices[:MAX_CLASS_COLUMN_COUNT])

    sentences = [
        translate(
            "report.breakdown.introduction",
            location=location,
            true_class=format_name(breakdown["true"]),
            predicted_class=format_name(classes[ranked_indices[0]]),
            probability=format_probability(final_proba[ranked_indices[0]]),
        )
    ]
    if breakdown["is_relative"]:
        sentences.append(translate("report.breakdown.relative"))
    if len(class_indices) < len(classes):
        sentences.append(translate("report.breakdown.most_probable", count=len(class_indices)))
    yield Paragraph(translator.join_sentences(*sentences))

    log_steps = [(translate("report.breakdown.prior"), breakdown["log_prior"])]
    for label, log_values in breakdown["factors"]:
        log_steps.append((f"× {translate_label('report.factor', label, translator)}", log_values))
    if breakdown["log_more"]:
        name = translate("report.breakdown.remaining_factors", count=breakdown["more"])
        log_steps.append((name, breakdown["log_more"]))
    log_steps.append((translate("report.breakdown.joint"), breakdown["log_joint"]))
    rows = [
        [name, *(format_exp(parse_json_float(log_values[index])) for index in class_indices)]
        for name, log_values in log_steps
    ]
    for key, proba in (
        ("report.breakdown.posterior", breakdown["posterior"]),
        ("report.breakdown.calibrated", breakdown["calibrated"]),
    ):
        if proba:
            rows.append([translate(key), *(format_probability(proba[i]) for i in class_indices)])
    header = translate_header("report.header.breakdown", translator)
    header += _format_class_titles(summary, class_indices)
    yield ReportTable(translate("report.breakdown.caption", location=location), header, rows)
