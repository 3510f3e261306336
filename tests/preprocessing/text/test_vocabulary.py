"""The compiled vocabulary, compared with a dict."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tallybayes.preprocessing.text.vocabulary import Vocabulary

LONG_PREFIX = st.sampled_from(["a" * 80, "好" * 30])
LONG_TERM = st.tuples(LONG_PREFIX, st.text(max_size=2)).map("".join)
TERMS = st.lists(
    st.text("a\x00", max_size=30) | LONG_TERM | st.text(st.characters(exclude_categories=()))
)


@given(TERMS, TERMS)
def test_ids_follow_insertion_order(terms, other_terms):
    vocabulary = Vocabulary.from_terms(terms)
    other = Vocabulary.from_terms(other_terms)
    ids = {term: term_id for term_id, term in enumerate(dict.fromkeys(terms))}
    queries = list(dict.fromkeys(other_terms))
    assert vocabulary.find_all(other).tolist() == [ids.get(term, -1) for term in queries]

    all_terms = list(dict.fromkeys(terms + other_terms))
    assert vocabulary.add_all(other).tolist() == list(map(all_terms.index, queries))
    assert vocabulary.get_terms() == all_terms
    assert vocabulary.get_terms(vocabulary.argsort()) == sorted(all_terms)


def test_resizing_preserves_terms():
    terms = [f"{n:x}" * (1 + n % 5) + "." for n in range(80_000)]
    vocabulary = Vocabulary()
    vocabulary.add_all(Vocabulary.from_terms(terms))
    assert vocabulary.get_terms() == list(dict.fromkeys(terms))
    selected_ids = np.arange(len(vocabulary))[::-7]
    assert vocabulary.find_all(vocabulary.take(selected_ids)).tolist() == selected_ids.tolist()
