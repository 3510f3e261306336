"""The message catalog: one TOML file per language and domain, with equal keys in each language.

The first component of a key names its domain, so a process parses only the files that it uses.
"""

from collections.abc import Iterator, Mapping
from functools import cache
lazy import tomllib
lazy from importlib.resources import files

LANGUAGES = ("en", "zh")

type _TemplateTree = Mapping[str, str | _TemplateTree]


def find_template(language: str, key: str) -> str | None:
    """Return the template of `key`, or None if the catalog has no such key.

    >>> find_template("en", "common.list_separator")
    ', '
    """
    domain = key.partition(".")[0]
    return load_domain(language, domain).get(key)


@cache
def load_domain(language: str, domain: str) -> dict[str, str]:
    """Return the templates of one catalog file by their dotted keys."""
    catalog_file = files("tallybayes.i18n") / "catalogs" / language / f"{domain}.toml"
    return dict(_flatten_keys(domain, tomllib.loads(catalog_file.read_text("utf-8"))))


def _flatten_keys(prefix: str, tree: _TemplateTree) -> Iterator[tuple[str, str]]:
    for name, node in tree.items():
        if isinstance(node, str):
            yield f"{prefix}.{name}", node
        else:
            yield from _flatten_keys(f"{prefix}.{name}", node)
