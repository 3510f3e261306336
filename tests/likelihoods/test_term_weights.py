"""The lookup table in which rare terms share rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tallybayes as tb


@pytest.mark.parametrize(
    ("variant", "reference_type"),
    [("multinomial", tb.MultinomialNB), ("complement", tb.ComplementNB)],
)
def test_shared_rows_give_same_scores_as_count_model(variant, reference_type):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{rank}" for rank in rng.zipf(1.05, 100)) for _ in range(3000)]
    labels = (np.arange(3000) % 40).tolist()
    test_texts = texts[2800:]
    model = tb.TextNB(variant, alpha=0.3).fit(texts[:2900], labels[:2900])
    assert model._model.get_predictors()[0]._table_rows is not None
    for row_count in 2900, 2901, 2902:
        vectorizer = tb.CountVectorizer().fit(texts[:row_count])
        reference = reference_type(alpha=0.3)
        reference.fit(vectorizer.transform(texts[:row_count]), labels[:row_count])
        expected = reference.predict_log_proba(vectorizer.transform(test_texts))
        assert_allclose(model.predict_log_proba(test_texts), expected, atol=1e-9)
        model.partial_fit([texts[row_count]], [labels[row_count]])
