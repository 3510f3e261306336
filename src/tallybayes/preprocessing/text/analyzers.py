"""scikit-learn's "word", "char" and "char_wb" analyzers, on the compiled tokenizer."""

from collections.abc import Callable
from functools import cache

from tallybayes.kernels.tokenization import LETTER, SEPARATOR, SINGLE, WHITESPACE
from tallybayes.preprocessing.input_table import ListTable
from tallybayes.preprocessing.text.character_table import CharacterTable
from tallybayes.preprocessing.text.spans import (
    TokenSpans,
    build_character_ngrams,
    build_token_ngrams,
    filter_tokens,
    join_documents,
    split_documents,
)
from tallybayes.preprocessing.text.vocabulary import Vocabulary

_ROLE_FUNCTIONS: dict[str, Callable[[str], int]] = {
    "word": lambda character: LETTER if character.isalnum() or character == "_" else SEPARATOR,
    "char": lambda character: WHITESPACE if character.isspace() else SINGLE,
    "char_wb": lambda character: SEPARATOR if character.isspace() else LETTER,
}


@cache
def get_analyzer_table(
    analyzer: str, lowercase: bool, strip_accents: Callable[[str], str] | None
) -> CharacterTable:
    """Return the shared table for `analyzer`. `strip_accents` must act on each character alone."""

    def normalize_text(text: str) -> str:
        text = text.lower() if lowercase else text
        return strip_accents(text) if strip_accents else text

    def is_context_dependent(character: str) -> bool:
        return lowercase and character == "Σ"  # its lowercase form differs at the end of a word

    return CharacterTable(normalize_text, _ROLE_FUNCTIONS[analyzer], is_context_dependent)


def analyze_texts(
    texts: ListTable,
    analyzer: str,
    character_table: CharacterTable,
    ngram_range: tuple[int, int],
    stop_words: Vocabulary | None,
    drop_single_characters: bool,
) -> TokenSpans:
    """Return the terms that scikit-learn's `analyzer` finds in the non-empty table `texts`."""
    spans = split_documents(join_documents(texts.values), texts.row_count, character_table)
    if analyzer == "char_wb":
        return build_character_ngrams(spans, *ngram_range)
    if stop_words or drop_single_characters:
        spans = filter_tokens(spans, stop_words, drop_single_characters)
    return spans if ngram_range[1] == 1 else build_token_ngrams(spans, *ngram_range)
