"""The ranking of terms, categories and ranges by class."""

import numpy as np
import pytest

import tallybayes as tb


@pytest.mark.parametrize("variant", ["multinomial", "complement", "bernoulli"])
def test_rare_and_uniformly_common_terms_rank_low(variant):
    spam = [f"the prize once{index}" for index in range(10)]
    ham = ["the lunch"] * 900 + ["a prize"] * 30 + ["a hapax"]
    model = tb.TextNB(variant=variant, alpha=1e-3).fit(spam + ham, ["spam"] * 10 + ["ham"] * 931)
    top_features = model.top_features(3)
    assert top_features["spam"][0].value == "prize"
    assert top_features["ham"][0].value == "lunch"
    assert all(feature.log_odds <= np.log(2) for feature in top_features["spam"][1:])
    assert top_features.to_frame().columns == ["class", "rank", "feature", "value", "log_odds", "z"]


@pytest.mark.parametrize("kind", ["gaussian", "log", "box-cox", "yeo-johnson", "kde", "mdl"])
def test_ranges_are_in_untransformed_units(kind):
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 3
    X = {"noise": rng.normal(50, 1, 3000), "size": rng.normal(100 + 50 * y, 5)}
    top_features = tb.MixedNB({("noise", "size"): kind}).fit(X, y).top_features(1)
    assert {top_features[label][0].feature for label in range(3)} == {"size"}
    low, middle, high = (top_features[label][0].value.split() for label in range(3))
    assert low[0] == "≤"
    assert 100 < float(low[1]) < 150
    assert 100 < float(middle[0]) < 150 < float(middle[2]) < 200
    assert high[0] == ">"
    assert 150 < float(high[1]) < 200


@pytest.mark.parametrize("count", [0, -1, 2.5, "3"])
def test_count_must_be_a_positive_integer(count):
    with pytest.raises(tb.InputError, match="count must be a positive integer"):
        tb.TextNB().fit(["a", "b"], [0, 1]).top_features(count)


def test_auto_merges_adjacent_bins():
    size = np.random.default_rng(0).uniform(0, 100, 2000)
    y = (size < 25) | (size > 75)
    X = {"size": size, "optional": np.where(y, size[::-1], np.nan)}
    features = tb.AutoNB().fit(X, y).top_features(10)[True]
    assert [feature.value for feature in features if feature.feature == "optional"] == ["present"]

    top_features = tb.AutoNB().fit({"size": size}, y).top_features(10)
    assert sorted(feature.value[0] for feature in top_features[True]) == [">", "≤"]
    assert len(top_features[False]) == 1


@pytest.mark.parametrize("model", [tb.AutoNB(), tb.TextNB(ngram_range=(1, 2))])
def test_ngrams_that_contain_a_better_term_are_omitted(model):
    texts = [
        "I ride the bike. Far",
        "a bike, and a helmet",
        "we pray at church.",
        "the church, amen",
    ]
    top_features = model.fit(texts * 20, [0, 0, 1, 1] * 20).top_features(10)
    for label, term in (0, "bike"), (1, "church"):
        assert [feature.value for feature in top_features[label] if term in feature.value] == [term]
