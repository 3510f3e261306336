"""Encoding of each supported table type as state codes."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import tallybayes as tb
from tallybayes.network import independence_test

DATA = {"a": list("xxxy"), "b": [10, 10, 20, 20]}


def test_refit_keeps_declared_states_and_infers_the_others():
    network = tb.BayesianNetwork([("a", "b")], states={"a": ["z", "y", "x"]}).fit(DATA)
    assert network.states == {"a": ["z", "y", "x"], "b": [10, 20]}
    assert network.fit({"a": ["x"], "b": ["new"]}).states["b"] == ["new"]


def test_zero_weight_row_defines_no_state(make_frame):
    data = make_frame({"a": ["z", *DATA["a"]], "b": [None, *DATA["b"]]})
    weights = [0, 1, 1, 1, 1]
    network = tb.BayesianNetwork([("a", "b")])
    assert network.fit(data, sample_weight=weights).marginals() == network.fit(DATA).marginals()
    with pytest.raises(tb.InputError, match='row 5: "y" is not a state'):
        tb.BayesianNetwork(network.edges, states={"a": ["x"]}).fit(data, sample_weight=weights)


def test_polars_strings_encode_like_lists(asia):
    rng = np.random.default_rng(0)
    columns = asia.sample(400, seed=0).to_dict(as_series=False)
    columns["lung"] = [None if rng.random() < 0.1 else f"{state}!" for state in columns["lung"]]
    frame = pl.DataFrame(columns)
    weights = rng.integers(0, 3, 400)
    actual = tb.BayesianNetwork(asia.edges).fit(frame, sample_weight=weights)
    expected = tb.BayesianNetwork(asia.edges).fit(columns, sample_weight=weights)
    assert actual.states == expected.states
    assert all(actual.table(node) == expected.table(node) for node in asia.nodes)
    arguments = "lung", "xray", ["smoke"]
    assert independence_test(frame, *arguments) == independence_test(columns, *arguments)
    with pytest.raises(tb.InputError, match='"no!" is not a state'):
        asia.score_samples(frame)


@pytest.mark.parametrize("repeat_count", [1, 200, 20_000])
def test_numeric_columns_keep_their_dtypes(make_frame, repeat_count):
    columns = {"integer": [3, 1, 3] * repeat_count, "real": [0.5, 1.0, 2.0] * repeat_count}
    network = tb.BayesianNetwork([("integer", "real")]).fit(make_frame(columns), alpha=0)
    assert repr(network.states) == "{'integer': [1, 3], 'real': [0.5, 1.0, 2.0]}"
    assert network.array("real").tolist() == [[0, 1, 0], [0.5, 0, 0.5]]


@pytest.mark.parametrize("repeat_count", [1, 200, 20_000])
def test_equivalent_strings_are_named_by_first_occurrence(make_frame, repeat_count):
    columns = {"a": "zyz", "b": "xxy", "c": ["1.0", "1", "0"], "d": "wwz"}
    columns = {name: list(values) * repeat_count for name, values in columns.items()}
    network = tb.BayesianNetwork(nodes=columns).fit(make_frame(columns), alpha=0)
    assert [network.table(name) for name in columns] == [
        pytest.approx({common: 2 / 3, rare: 1 / 3})
        for common, rare in ("zy", "xy", ("1.0", "0"), "wz")
    ]


@pytest.mark.parametrize("repeat_count", [1, 200])
def test_unknown_state_error_names_first_row_and_column(make_frame, repeat_count):
    data = make_frame({"a": list("xyxy") * repeat_count, "b": list("xqyr") * repeat_count})
    network = tb.BayesianNetwork([("a", "b")], states={"b": ["x", "y"]})
    with pytest.raises(tb.InputError, match='column "b", row 2: "q" is not a state'):
        network.fit(data)
    with pytest.raises(tb.InputError, match='column "b", row 4: "r" is not a state'):
        network.fit(data, sample_weight=[1, 0, 1, 1] * repeat_count)


def test_list_column_is_rejected_only_when_used():
    table = pa.table({"a": ["x", "y"] * 6000, "b": ["u", "v"] * 6000, "c": [[1], [2]] * 6000})
    for frame in table, table.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow(table):
        assert independence_test(frame, "a", "b").information == pytest.approx(math.log(2))
        with pytest.raises(tb.InputError, match='column "c": a cell must hold one state'):
            tb.learn_network(frame)


def test_duplicate_column_names_are_rejected():
    table = pa.table([["x", "y"] * 6000] * 3, names=list("aab"))
    for frame in table, pd.DataFrame([[1, 2]], columns=["a", "a"]):
        with pytest.raises(tb.InputError, match='several columns named "a"'):
            tb.BayesianNetwork(nodes=["a"]).fit(frame)
    with pytest.raises(tb.InputError, match='"1" names more than one column'):
        tb.BayesianNetwork(nodes=[1]).fit({1: ["x"], "1": ["y"]})


@pytest.mark.parametrize("repeat_count", [1, 100])
@pytest.mark.parametrize(
    "dtype", ["category", "Int64", "Float32", "Sparse[float]", "int64[pyarrow]"]
)
def test_missing_values_of_pandas_extension_dtypes(dtype, repeat_count):
    frame = pd.DataFrame({"a": [2, None, 1, 2] * repeat_count}).astype(dtype)
    network = tb.BayesianNetwork(nodes=["a"]).fit(frame, alpha=0, tol=1e-15)
    assert network.table("a") == pytest.approx({1: 1 / 3, 2: 2 / 3})


def test_fit_rejects_missing_column():
    with pytest.raises(tb.InputError, match='lacks the column "c"'):
        tb.BayesianNetwork([("a", "c")]).fit(DATA)
