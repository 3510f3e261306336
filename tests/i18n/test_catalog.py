"""The catalog is complete in each language, and the source uses exactly its keys."""

import ast
import re
from pathlib import Path
from string import Formatter

import pytest

import tallybayes
from tallybayes.i18n import LANGUAGES
from tallybayes.i18n.catalog import load_domain

PACKAGE_DIRECTORY = Path(tallybayes.__file__).parent
CATALOG_DIRECTORY = PACKAGE_DIRECTORY / "i18n" / "catalogs"
DOMAINS = sorted({path.stem for path in CATALOG_DIRECTORY.glob("*/*.toml")})
KEYED_CALLABLES = re.compile(r"Message|Diagnostic|InputError|ModelFileError|NoRowsError")
FLAG = re.compile(r"(?<![\w-])--[a-z]")


def get_placeholders(template):
    return {name for _, name, _, _ in Formatter().parse(template) if name}


def iter_source_nodes():
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            yield path, node


@pytest.mark.parametrize("domain", DOMAINS)
def test_languages_have_equal_keys(domain):
    assert load_domain("zh", domain).keys() == load_domain("en", domain).keys()


@pytest.mark.parametrize("domain", DOMAINS)
def test_translations_have_equal_placeholders(domain):
    chinese = load_domain("zh", domain)
    different_keys = {
        key
        for key, template in load_domain("en", domain).items()
        if "$" not in template  # a formula, whose braces are LaTeX's
        and get_placeholders(template) != get_placeholders(chinese[key])
    }
    # English counts the omitted items, and Chinese all items.
    assert different_keys <= {"common.truncated_list"}


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("domain", [domain for domain in DOMAINS if not domain.startswith("cli")])
def test_only_the_command_line_names_flags(language, domain):
    assert [key for key, text in load_domain(language, domain).items() if FLAG.search(text)] == []


def test_literal_keys_exist_and_get_their_values():
    templates = {key: text for domain in DOMAINS for key, text in load_domain("en", domain).items()}
    problems = []
    scanned_keys = set()
    for path, node in iter_source_nodes():
        if not isinstance(node, ast.Call) or not KEYED_CALLABLES.fullmatch(ast.unparse(node.func)):
            continue
        if not node.args or not isinstance(node.args[0], ast.Constant):
            continue
        key = node.args[0].value
        scanned_keys.add(key)
        value_names = {keyword.arg for keyword in node.keywords}
        if key not in templates:
            problems.append((path.name, key))
        elif node.func.id != "Diagnostic" and None not in value_names:
            required = {name for name in get_placeholders(templates[key]) if name[0] != "@"}
            if not required <= value_names:
                problems.append((path.name, key, required - value_names))
    assert "jobs.sampled" in scanned_keys
    assert problems == []
