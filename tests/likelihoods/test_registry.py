"""A family that follows "Adding a likelihood family" in docs/architecture.md works everywhere."""

import json
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict

import tallybayes as tb
from tallybayes.i18n import LANGUAGES
from tallybayes.i18n.catalog import load_domain
from tallybayes.likelihoods.base import Likelihood, Predictor
from tallybayes.likelihoods.contributions import NO_CLASS, make_column_contributions
from tallybayes.likelihoods.description import FormulaSpec, NumericDistribution, ParameterRow
from tallybayes.likelihoods.registry import COLUMN_KINDS, ColumnKind, parse_kind
from tallybayes.likelihoods.statistics import ColumnSums
from tallybayes.likelihoods.validation import require_type
from tallybayes.plot import draw_likelihoods
from tallybayes.utils.serialization import serializable


# Step 1: the family's file. It uses NumPy instead of the optional kernel of step 2.
@serializable("exponential_likelihood", "columns")
@dataclass(frozen=True)
class ExponentialLikelihood(Likelihood[ColumnSums]):
    uses_alpha = False

    def get_kind(self, column_index):
        return "exponential"

    def create_statistics(self, class_count):
        shape = class_count, len(self.columns)
        return ColumnSums(np.zeros(shape), np.zeros(shape))

    def compute_statistics(self, table, labels):
        X = table.subset_columns(self.columns).to_numpy()
        weights = 1.0 if labels.weights is None else labels.weights[:, None]
        statistics = self.create_statistics(len(labels.classes))
        np.add.at(statistics.sums, labels.codes, weights * np.nan_to_num(X))
        np.add.at(statistics.missing_weights, labels.codes, weights * np.isnan(X))
        return statistics

    def build_predictor(self, statistics, class_weights, smoothing):
        return ExponentialPredictor(
            statistics.get_observed_weights(class_weights) / statistics.sums
        )

    def validate(self, statistics, class_weights):
        require_type(statistics, ColumnSums)
        statistics.validate(class_weights, len(self.columns))

    def is_data_independent(self):
        return True

    def get_formulas(self):
        equation = r"p(x_j \mid c_k) = \eta_{kj} \exp (-\eta_{kj} x_j)"
        return [FormulaSpec("exponential", {"eta": r"\eta_{kj}"}, (equation,))]


class ExponentialPredictor(Predictor):
    has_log_likelihoods = True

    def __init__(self, rates):
        self.rates = rates

    def _compute_log_densities(self, X):
        """Return shape (row, class, column), with 0 for missing values."""
        return np.nan_to_num(np.log(self.rates) - self.rates * X[:, None])

    def add_scores(self, table, scores):
        scores += self._compute_log_densities(table.to_numpy()).sum(axis=2)

    def compute_contributions(self, table, first_classes, second_classes):
        X = table.to_numpy()
        log_densities = self._compute_log_densities(X)
        rows = np.arange(len(X))
        second = log_densities[rows, second_classes] * (second_classes != NO_CLASS)[:, None]
        return [make_column_contributions(log_densities[rows, first_classes] - second, np.isnan(X))]

    def get_distributions(self, table):
        return [
            NumericDistribution(
                column_index,
                "exponential",
                lambda values, rates=rates: np.log(rates) - rates * values[:, None],
                is_positive=True,
            )
            for column_index, rates in enumerate(self.rates.T)
        ]

    def get_parameters(self):
        return [ParameterRow(index, "hazard", rates) for index, rates in enumerate(self.rates.T)]


CATALOG_ENTRIES = {
    "report.kind.exponential": "exponential duration",
    "report.formula.exponential": "Durations are exponentially distributed.",
    "report.symbol.eta": "the hazard rate",
    "report.parameter.hazard": "hazard rate",
    "plot.families.exponential": "exponential fit",
}


@pytest.fixture(autouse=True)
def register_family(monkeypatch):
    # Step 3: the registry entry.
    kind = ColumnKind("exponential", ExponentialLikelihood, is_continuous=True, aliases=("expon",))
    monkeypatch.setitem(COLUMN_KINDS, kind.name, kind)
    # Step 4: the catalog entries.
    for language in LANGUAGES:
        for key, text in CATALOG_ENTRIES.items():
            monkeypatch.setitem(load_domain(language, key.partition(".")[0]), key, text)


RNG = np.random.default_rng(0)
Y = np.arange(120) % 2
X = pl.DataFrame({"duration": RNG.exponential(1 + 4 * Y), "size": RNG.normal(Y)})


def create_estimator():
    return tb.MixedNB({"duration": "exponential"})


def test_parse_kind_resolves_aliases_and_suggests_registered_names():
    assert parse_kind("Expon") == "exponential"
    with pytest.raises(tb.InputError, match='Did you mean "exponential"'):
        parse_kind("exponentail")


def test_new_family_fits_and_predicts():
    model = create_estimator().fit(X, Y)
    assert model.kinds_ == {"duration": "exponential", "size": "gaussian"}
    durations = X["duration"].to_numpy()
    means = [durations[label == Y].mean() for label in (0, 1)]
    expected = tb.GaussianNB().fit(X[["size"]], Y).predict_joint_log_proba(X[["size"]])
    expected += stats.expon.logpdf(durations[:, None], scale=means)
    assert_allclose(model.predict_joint_log_proba(X), expected)


def test_new_family_updates_merges_and_forgets():
    model = create_estimator().fit(X[:40], Y[:40]).partial_fit(X[40:80], Y[40:80])
    model.merge(create_estimator().fit(X[80:], Y[80:])).forget(X[:20], Y[:20])
    expected = create_estimator().fit(X[20:], Y[20:])
    assert_allclose(model.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("splitter", [KFold(4), LeaveOneOut()], ids=repr)
def test_new_family_cross_validates_like_refitting(splitter):
    frame = X.to_pandas()
    expected = cross_val_predict(create_estimator(), frame, Y, cv=splitter, method="predict_proba")
    result = tb.cross_validate(create_estimator(), X, Y, cv=splitter)
    assert_allclose(result.proba, expected)


def test_new_family_explains_predictions():
    model = create_estimator().fit(X, Y)
    explanation = model.explain(X[:1], classes=(1, 0))
    log_odds = dict(explanation.to_frame().select("feature", "log_odds").rows())
    means = [X["duration"].filter(label == Y).mean() for label in (0, 1)]
    log_densities = stats.expon.logpdf(X["duration"][0], scale=means)
    assert_allclose(log_odds["duration"], log_densities[1] - log_densities[0])
    (log_proba,) = model.predict_log_proba(X[:1])
    assert_allclose(sum(log_odds.values()), log_proba[1] - log_proba[0])


def test_new_family_round_trips_through_model_file(tmp_path):
    model = create_estimator().fit(X, Y)
    model.save(tmp_path / "model.tb")
    loaded = tb.load(tmp_path / "model.tb")
    assert loaded.kinds_ == model.kinds_
    assert_allclose(loaded.predict_proba(X), model.predict_proba(X))


def build_report(cli, directory):
    """Run the report command with the new kind, and return its summary and its HTML."""
    X.with_columns(label=Y).write_csv(directory / "data.csv")
    cli("report", "data.csv", "-y", "label", "--kind", "duration=exponential", "-o", "report")
    summary = json.loads((directory / "report/summary.json").read_text("utf-8"))
    return summary, (directory / "report/report.html").read_text("utf-8")


@pytest.mark.slow
def test_new_family_appears_in_report(cli, tmp_path):
    summary, page = build_report(cli, tmp_path)
    assert "exponential" in summary["model"]["families"]
    for key, text in CATALOG_ENTRIES.items():
        assert text in page or not key.startswith("report."), key


def test_new_family_is_named_in_likelihood_figure():
    (ax,) = draw_likelihoods(create_estimator().fit(X, Y), X, Y, columns=["duration"])
    texts = [text.get_text() for text in ax.findobj(Text)]
    assert any(CATALOG_ENTRIES["plot.families.exponential"] in text for text in texts)


@pytest.mark.slow
def test_family_with_only_abstract_methods_supports_report(cli, tmp_path, monkeypatch):
    for name in "uses_alpha", "is_data_independent", "get_formulas":
        monkeypatch.delattr(ExponentialLikelihood, name)
    for name in "has_log_likelihoods", "get_distributions", "get_parameters":
        monkeypatch.delattr(ExponentialPredictor, name)
    summary, _ = build_report(cli, tmp_path)
    assert summary["model"]["families"] == ["gaussian"]
    assert summary["metrics"]["accuracy"] > 0.7
