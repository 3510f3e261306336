"""The schema of summary.json, and its serialization.

The keys are public and stable. A list "by class" is in the order of `metrics["classes"]`.
"""

import json
import math
from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from tallybayes.diagnostics import DiagnosticRecord
from tallybayes.evaluation.agreement import SklearnAgreement
from tallybayes.evaluation.metrics import ClassificationMetrics
from tallybayes.explanation.display import JsonFloat
from tallybayes.explanation.top_features import TopFeatureRecord
from tallybayes.tables import SourceDescription
from tallybayes.training.auto.summary import ComponentSummary

type Label = Any
type InputFileRole = Literal["data", "test", "predict"]

REPORTED_MODEL = "reported"  # the name of the reported model in a comparison


class ColumnSummary(TypedDict):
    """A feature column, its kind and its number of missing values."""

    name: str
    kind: str
    missing: int


class DataSummary(TypedDict):
    """The training data. `class_rows` has the row counts by class."""

    source: str
    target: str
    rows: int
    class_rows: list[int]
    columns: list[ColumnSummary]
    reading: SourceDescription


class ParameterSummary(TypedDict):
    """One parameter of a column, with `values` by class. `level` is its category, if it has one."""

    column: str
    name: str
    level: str | None
    values: Sequence[JsonFloat]


class ConditionalProbabilityRow(TypedDict):
    """P(`column` = `level` | class, parents) by class. `given` has (parent, category) pairs."""

    column: str
    level: str
    given: Sequence[Sequence[str]]
    rows: float
    values: list[float]


class ConditionalProbabilitySummary(TypedDict):
    """The listed rows, the `count` of observed combinations, and the number `written` to CSV."""

    lines: list[ConditionalProbabilityRow]
    count: int
    written: int


class DecisionRuleSummary(TypedDict):
    """A decision rule. Costs are (true, predicted, cost), and priors are (label, probability)."""

    label: Label
    threshold: float | None
    costs: list[tuple[Label, Label, float]]
    priors: list[tuple[Label, float]]
    unsure_below: float | None


class ColumnImportance(TypedDict):
    """A column's fraction of the absolute log-odds contributions."""

    column: str
    share: float


class TopFeatureSummary(TopFeatureRecord):
    """A top feature, with its column's kind and, for a Chinese n-gram, the enclosing phrase."""

    kind: str
    phrase: NotRequired[str]


class BreakdownSummary(TypedDict):
    """The posterior of the training row at `place`, step by step. All values are by class.

    `factors` has (label, log-likelihoods) pairs. `log_more` is the sum of `more` weaker factors.
    `is_relative` is true if some factors are likelihood ratios.
    """

    place: str
    true: Label
    log_prior: Sequence[JsonFloat]
    factors: Sequence[tuple[str, Sequence[JsonFloat]]]
    more: int
    log_more: Sequence[JsonFloat] | None
    log_joint: Sequence[JsonFloat]
    posterior: Sequence[float]
    calibrated: Sequence[float] | None
    is_relative: bool


class ModelSummary(TypedDict):
    """The saved model. `families` has formula keys, and `terms` to `offsets` describe AutoNB."""

    estimator: str
    settings: dict[str, Any]
    wrappers: dict[str, dict[str, Any]]
    uses_priors: bool
    prior: str
    families: list[str]
    parameters: list[ParameterSummary]
    parameter_count: int
    conditionals: ConditionalProbabilitySummary | None
    terms: list[ComponentSummary]
    left_out: list[Any]
    offsets: list[float]
    edges: list[tuple[Any, Any]]
    temperature: float | None
    rule: DecisionRuleSummary | None
    drivers: list[ColumnImportance]
    telling: list[TopFeatureSummary]
    worked: BreakdownSummary | None


class EvaluationSummary(TypedDict):
    """The evaluation method and the options that apply to it. `share` is the holdout fraction."""

    method: Literal["cross-validation", "holdout", "test file"]
    folds: NotRequired[int]
    share: NotRequired[float]
    source: NotRequired[str]
    seed: NotRequired[int]
    repeats: NotRequired[int]
    group: NotRequired[str]
    joins_copies: NotRequired[bool]


class ReportMetrics(ClassificationMetrics):
    """The held-out metrics, the priors by label, and the accuracy of the majority class."""

    priors: dict[Label, float]
    baseline_accuracy: float


class MisclassificationRecord(TypedDict):
    """A misclassified row. `probability` and `log_odds` are those of the predicted class."""

    place: str
    true: Label
    predicted: Label
    probability: float
    log_odds: float
    reasons: list[str]
    text: str


class ReportDiagnosticRecord(DiagnosticRecord):
    """A diagnostic, and the input file that it is about."""

    file: InputFileRole


class ComparedModel(TypedDict):
    """One model's scores. `p_value` is of McNemar's exact test against the reported model."""

    name: str
    accuracy: float
    f1: float | None
    roc_auc: float | None
    log_loss: float | None
    seconds: float
    p_value: float


class ComparisonSummary(TypedDict):
    """The models compared on `rows` of `all_rows` rows. The reported model is first."""

    rows: int
    all_rows: int
    folds: int
    models: list[ComparedModel]
    failed: list[str]


class DependentPair(TypedDict):
    """Two features and their within-class dependence: "r", "V", "words" or "characters"."""

    first: str
    second: str
    measure: str
    value: float


class NormalityTest(TypedDict):
    """The Shapiro-Wilk test of a column. `assumed` is true if the model treats it as normal."""

    column: str
    assumed: bool
    w: float
    p_value: float
    skewness: float


class CalibrationSummary(TypedDict):
    """The mean top probability, its accuracy, the expected calibration error and the log loss."""

    confidence: float
    accuracy: float
    error: float
    log_loss: float


class AssumptionSummary(TypedDict):
    """Dependence and normality on a sample of `rows` rows, and held-out calibration."""

    rows: int
    pairs: list[DependentPair]
    strong_pairs: int
    normality: list[NormalityTest]
    calibration: CalibrationSummary
    uncalibrated: CalibrationSummary | None


class FigureSummary(TypedDict):
    """A figure and the relative path of its PNG file."""

    name: str
    file: str
    section: str
    title: str
    caption: str


class VerdictSummary(TypedDict):
    """The report's opening sentences, in its language."""

    findings: list[str]
    warnings: list[str]


class ReportSummary(TypedDict):
    """The content of summary.json. `files` has the SHA-256 of each file that a rerun may delete."""

    version: str
    shows_rows: bool
    data: DataSummary
    model: ModelSummary
    evaluation: EvaluationSummary
    metrics: ReportMetrics
    fold_accuracies: list[float]
    mistakes: list[MisclassificationRecord]
    notes: list[ReportDiagnosticRecord]
    lang: str
    comparison: ComparisonSummary | None
    agreement: SklearnAgreement | None
    alpha_curve: list[tuple[float, float]]
    assumptions: AssumptionSummary
    figures: list[FigureSummary]
    verdict: VerdictSummary
    files: dict[str, str]


def normalize_summary(summary: ReportSummary) -> ReportSummary:
    """Return the JSON round trip of `summary`, so that Python callers get what the file holds.

    Tuples become lists, NaN becomes None, and infinities become strings.
    """
    normalized: ReportSummary = json.loads(
        json.dumps(summary), parse_constant=lambda name: None if name == "NaN" else name
    )
    return normalized


def parse_json_float(value: JsonFloat) -> float:
    """Return the float that a number of a normalized summary stands for.

    >>> parse_json_float("-Infinity"), parse_json_float(None)
    (-inf, nan)
    """
    return math.nan if value is None else float(value)


def serialize_summary(summary: ReportSummary) -> bytes:
    """Return a normalized `summary` as strict JSON in UTF-8."""
    text = json.dumps(summary, ensure_ascii=False, allow_nan=False, indent=2) + "\n"
    return text.encode(errors="backslashreplace")  # a file name may hold lone surrogates
