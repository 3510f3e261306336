"""A tokenizer that retains punctuation, which is informative about a text's style."""

import unicodedata
from dataclasses import dataclass
from functools import cache, cached_property

from tallybayes.kernels import tokenization
from tallybayes.preprocessing.text.character_table import CharacterTable, get_character_table
from tallybayes.preprocessing.text.tokenizer import Tokenizer
from tallybayes.utils.serialization import serializable


@cache
def _get_punctuation_table(unit: str, lowercase: bool, normalize: bool) -> CharacterTable:
    base_table = get_character_table(unit, lowercase, normalize)

    def get_role(character: str) -> int:
        role = base_table.get_role(character)
        if role == tokenization.SEPARATOR and unicodedata.category(character).startswith("P"):
            return tokenization.SINGLE
        return role

    return CharacterTable(base_table.normalize_text, get_role, base_table.is_context_dependent)


@serializable(
    "punctuation_tokenizer",
    "tokens",
    "ngram_range",
    "lowercase",
    "normalize",
    "stop_words",
    "user_words",
)
@dataclass(frozen=True)
class PunctuationTokenizer(Tokenizer):
    """A tokenizer in which each punctuation mark outside a word is a token.

    >>> PunctuationTokenizer().tokenize(["Free, isn't it?!"])
    [['free', ',', "isn't", 'it', '?', '!']]
    """

    @cached_property
    def _character_table(self) -> CharacterTable:
        return _get_punctuation_table(self.tokens, self.lowercase, self.normalize)
