"""Composing titles and captions from the message catalog."""

from collections.abc import Iterable

from tallybayes.exceptions import InputError
from tallybayes.i18n import LANGUAGES, Translator

_MAX_LISTED_NAME_COUNT = 4
_MAX_NAME_LENGTH = 40


def create_translator(lang: str) -> Translator:
    """Return the translator for the `lang` parameter of a drawing function."""
    if lang not in LANGUAGES:
        raise InputError("plot.errors.unknown_language", languages=LANGUAGES, value=lang)
    return Translator(lang)


def format_names(translator: Translator, names: Iterable[object]) -> str:
    """Quote and list the first few `names` for a caption.

    >>> format_names(Translator("en"), "abcdef")
    '“a”, “b”, “c”, “d” and 2 more'
    """
    return translator.quote_names(names, _MAX_LISTED_NAME_COUNT, _MAX_NAME_LENGTH)


def build_caption(translator: Translator, *statements: str) -> str:
    """Join `statements` into a paragraph, ending each with a period.

    >>> build_caption(Translator("en"), "Title", "Finding")
    'Title. Finding.'
    """
    sentences = [translator.translate("plot.sentence", text=text) for text in statements]
    return translator.join_sentences(*sentences)


def add_class_limit(translator: Translator, title: str, drawn_count: int, class_count: int) -> str:
    """Add a subtitle to `title` if only `drawn_count` of `class_count` classes are drawn."""
    if drawn_count == class_count:
        return title
    subtitle = translator.translate(
        "plot.largest_classes", count=drawn_count, class_count=class_count
    )
    return f"{title}\n{subtitle}"
