"""Formatting the catalog's templates.

A template is a `str.format` string with these extensions:

- `{@name}` and `{@name:value}` are a `Parameter`. The value is a Python literal or a bare word.
- `{values:names}` quotes and lists the first items of an iterable.
- A value that is a `Message` is translated into the same language.
"""

import re
from collections.abc import Iterable, Mapping
from string import Formatter
lazy from ast import literal_eval

from tallybayes.i18n.catalog import LANGUAGES, find_template
from tallybayes.i18n.parameters import Parameter
from tallybayes.utils.text import truncate_label

HAN_PATTERN = "[\u4e00-\u9fff]"

_SCRIPT_BOUNDARY = re.compile(f"{HAN_PATTERN}[A-Za-z0-9'-]|[A-Za-z0-9']{HAN_PATTERN}")
_MAX_LISTED_COUNT = 12
_MAX_NAME_LENGTH = 60


class Message:
    """A catalog key and the values of its template. `str` gives the English text.

    >>> message = Message("common.did_you_mean", name="label")
    >>> print(message, message.translate("zh"))
    Did you mean "label"? 是否想输入“label”？
    """

    def __init__(self, key: str, /, **values: object) -> None:
        self.key = key
        self.values: Mapping[str, object] = values

    def translate(self, language: str) -> str:
        """Return the text in `language`."""
        return Translator(language).translate(self.key, **self.values)

    def __str__(self) -> str:
        return self.translate("en")

    def __repr__(self) -> str:
        return f"Message({self.key!r}, **{self.values!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and (self.key, self.values) == (other.key, other.values)


class Translator:
    """Formats catalog entries in one of `LANGUAGES`.

    >>> Translator("en").quote_names("abc"), Translator("zh").quote_names("abc", max_count=2)
    ('“a”, “b” and “c”', '“a”、“b”等 3 项')
    """

    def __init__(self, language: str) -> None:
        if language not in LANGUAGES:
            raise ValueError(f"language must be one of {LANGUAGES}, got {language!r}.")
        self.language = language

    def has_key(self, key: str) -> bool:
        """Return whether the catalog has `key`."""
        return find_template(self.language, key) is not None

    def get_template(self, key: str) -> str:
        """Return the unformatted template of `key`."""
        template = find_template(self.language, key)
        if template is None:
            raise KeyError(key)
        return template

    def translate(self, key: str, /, **values: object) -> str:
        """Return the template of `key`, formatted with `values`."""
        text = ""
        for literal, name, format_spec, conversion in Formatter().parse(self.get_template(key)):
            text = _concatenate(text, literal)
            if name is None:
                continue
            if name.startswith("@"):
                field = str(_parse_parameter(name[1:], format_spec))
            elif conversion:
                field = repr(values[name])
            else:
                field = self._format_value(values[name], format_spec or "")
            text = _concatenate(text, field)
        return text

    def join_items(self, items: Iterable[str], max_count: int = _MAX_LISTED_COUNT) -> str:
        """Join up to `max_count` items as in a sentence: "a, b and c"."""
        items = list(items)
        if not 2 <= len(items) <= max_count:
            return self._join_with_separator(items, max_count)
        leading_items = self._join_with_separator(items[:-1], max_count)
        return self.translate("common.list_with_last", items=leading_items, last=items[-1])

    def quote_names(
        self,
        names: Iterable[object],
        max_count: int = _MAX_LISTED_COUNT,
        max_length: int = _MAX_NAME_LENGTH,
    ) -> str:
        """Join `names` in typographic quotation marks, for reports and figures."""
        quoted_names = (f"“{truncate_label(name, max_length)}”" for name in names)
        return self.join_items(quoted_names, max_count)

    def join_sentences(self, *sentences: str) -> str:
        """Join the non-empty `sentences` into a paragraph."""
        return self.translate("common.sentence_separator").join(filter(None, sentences))

    def _format_value(self, value: object, format_spec: str) -> str:
        if isinstance(value, Message):
            return value.translate(self.language)
        if format_spec == "names" and isinstance(value, Iterable):
            quoted_names = [
                self.translate("common.quoted_name", name=str(name)[:_MAX_NAME_LENGTH])
                for name in value
            ]
            return self._join_with_separator(quoted_names, _MAX_LISTED_COUNT)
        return format(value, format_spec)

    def _join_with_separator(self, items: list[str], max_count: int) -> str:
        text = self.translate("common.list_separator").join(items[:max_count])
        if len(items) <= max_count:
            return text
        return self.translate(
            "common.truncated_list",
            items=text,
            count=len(items),
            omitted_count=len(items) - max_count,
        )


def _concatenate(left: str, right: str) -> str:
    """Insert the space that Chinese typography puts between Han and Latin characters."""
    separator = " " if _SCRIPT_BOUNDARY.match(left[-1:] + right[:1]) else ""
    return left + separator + right


def _parse_parameter(name: str, raw_value: str | None) -> Parameter:
    if not raw_value:
        return Parameter(name)
    try:
        return Parameter(name, literal_eval(raw_value))
    except ValueError, SyntaxError:
        return Parameter(name, raw_value)
