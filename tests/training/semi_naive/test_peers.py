"""TAN against pgmpy and against a published accuracy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score

import tallybayes as tb


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(("seed", "alpha"), [(0, 1), (1, 0.25)])
def test_tan_tree_and_probabilities_match_pgmpy(make_dataset, seed, alpha):
    pytest.importorskip("pgmpy", minversion="1.1")
    from pgmpy.estimators import TreeSearch
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteBayesianEstimator

    X, y = make_dataset(seed, row_count=300, column_count=7, cardinality=4)
    frame = pd.DataFrame(X, columns=list("abcdefg"))
    data = frame.assign(label=y)
    graph = TreeSearch(data, "c", n_jobs=1).estimate("tan", "label", show_progress=False)
    reference = DiscreteBayesianNetwork(graph.edges())
    reference.fit(data, DiscreteBayesianEstimator(prior_type="dirichlet", pseudo_counts=alpha))

    model = tb.TAN(root="c", alpha=alpha, prior_alpha=alpha).fit(frame, y)
    assert set(model.edges_) == {edge for edge in graph.edges() if edge[0] != "label"}
    X_test, _ = make_dataset(9, row_count=25, column_count=7, cardinality=4, missing_rate=0.25)
    records = [dict(zip(frame, row, strict=True)) for row in X_test]
    inference = VariableElimination(reference)
    expected = []
    for record in records:
        evidence = {name: value for name, value in record.items() if value is not None}
        expected.append(inference.query(["label"], evidence, show_progress=False).values)
    assert_allclose(model.predict_proba(records), expected, rtol=1e-9)


def test_tan_accuracy_on_car_matches_bnclassify(shared):
    frame = pl.read_parquet(shared / "data" / "tables" / "car.parquet")
    X = frame.drop("class").to_numpy()
    y = frame["class"].to_numpy()
    cv = RepeatedStratifiedKFold(n_splits=10, n_repeats=5, random_state=0)
    model = tb.TAN(prune="aic", alpha=0.01, prior_alpha=0.01)
    # The 93.8% in bnclassify's README is from one set of folds; others differ by a few tenths.
    assert np.mean(cross_val_score(model, X, y, cv=cv)) == pytest.approx(0.938, abs=0.006)
