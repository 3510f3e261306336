"""Removing n-grams that are redundant with a higher-ranked term."""

import re
from collections.abc import Iterator, Sequence

from tallybayes.preprocessing.text.character_table import UNSPACED_RANGES

LETTER_PATTERN = rf"[^\W_{UNSPACED_RANGES}]"  # a letter of a script that separates words by spaces
_TOKEN = re.compile(rf"[{UNSPACED_RANGES}]|{LETTER_PATTERN}+(?:'{LETTER_PATTERN}+)*")

type _Tokens = tuple[str, ...]


def select_distinct_terms(terms: Sequence[str], is_character_model: bool = False) -> Iterator[int]:
    """Yield the indices of `terms` that neither contain nor are contained in an earlier term.

    Of terms that differ only in punctuation, the shortest is selected.

    >>> terms = ["bike .", "the bike", "bike", "bikes", "差评", "差,", "太差", "!"]
    >>> [terms[index] for index in select_distinct_terms(terms)]
    ['bike', 'bikes', '差评', '太差', '!']
    """
    token_sequences = [
        tuple(term if is_character_model else _TOKEN.findall(term) or [term]) for term in terms
    ]
    shortest_indices: dict[_Tokens, int] = {}
    for index in sorted(range(len(terms)), key=lambda index: len(terms[index])):
        shortest_indices.setdefault(token_sequences[index], index)

    selected: set[_Tokens] = set()
    selected_subsequences: set[_Tokens] = set()
    for tokens in token_sequences:
        subsequences = {
            tokens[start:stop] for stop in range(len(tokens) + 1) for start in range(stop)
        }
        if tokens not in selected_subsequences and selected.isdisjoint(subsequences):
            selected.add(tokens)
            selected_subsequences |= subsequences
            yield shortest_indices[tokens]
