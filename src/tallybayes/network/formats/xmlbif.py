"""XMLBIF 0.3, the XML form of the Bayesian Interchange Format."""

from collections.abc import Iterator
from contextlib import suppress
from html import escape
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, fromstring
from xml.parsers import expat

from tallybayes.network.cpds import NetworkComponents
from tallybayes.network.formats.builder import (
    UNTRACKED_LINE,
    CPDDefinition,
    LineError,
    NetworkBuilder,
    parse_probability,
)
from tallybayes.network.formats.escaping import NAMES_PROPERTY, escape_variables, format_cpd_rows

FIRST_TOKENS = ("<",)
_CANONICAL_TAGS = {"VARIABLE", "NAME", "OUTCOME", "PROPERTY", "DEFINITION", "FOR", "GIVEN", "TABLE"}
_TAG_ALIASES = {"VALUE": "OUTCOME", "PROBABILITY": "DEFINITION"}
_CHANCE_TYPES = ("nature", "chance", "discrete")
_LINE_ATTRIBUTE = " line"  # not a valid XML name, so it cannot collide with one in the file


def parse_xmlbif(text: str, use_fast_path: bool) -> NetworkBuilder:
    """Parse the `VARIABLE` and `DEFINITION` elements of `text`. Tags are case-insensitive."""
    document = Element("")
    document.append(_parse_xml(text, use_fast_path))
    for element in document.iter():
        if element.tag not in _CANONICAL_TAGS:
            tag = element.tag.upper()
            element.tag = _TAG_ALIASES.get(tag, tag)
    network = _get_only_child(_get_only_child(document, "BIF"), "NETWORK")
    builder = NetworkBuilder()
    has_name_properties = NAMES_PROPERTY in text
    for element in network.findall("VARIABLE"):
        name = _get_text(_get_only_child(element, "NAME")).strip()
        line = _get_line(element)
        variable_type = element.get("TYPE", "nature").lower()
        if variable_type not in _CHANCE_TYPES:
            raise LineError(line, "network.xml.unsupported_type", variable=name, type=variable_type)
        name_property = _find_name_property(element) if has_name_properties else ""
        builder.add_variable(line, name, _get_child_texts(element, "OUTCOME"), name_property)
    for element in network.findall("DEFINITION"):
        builder.add_cpd(_parse_definition(element, use_fast_path))
    return builder


def format_xmlbif(network: NetworkComponents) -> Iterator[str]:
    """Yield the lines of an XMLBIF file."""
    variables = escape_variables(network, allow_printable=True)
    names = [escape(variable.name, quote=False) for variable in variables]
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    yield '<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unknown</NAME>'
    for name, (_, states, name_property) in zip(names, variables, strict=True):
        outcomes = escape("\n".join(states), quote=False).replace("\n", "</OUTCOME>\n  <OUTCOME>")
        yield f'<VARIABLE TYPE="nature">\n  <NAME>{name}</NAME>\n  <OUTCOME>{outcomes}</OUTCOME>'
        if name_property:
            yield f"  <PROPERTY>{NAMES_PROPERTY} = {name_property}</PROPERTY>"
        yield "</VARIABLE>"
    cpd_rows = format_cpd_rows(network.cpds, " ")
    for name, parents, rows in zip(names, network.cpds.parents, cpd_rows, strict=True):
        parent_tags = "".join([f"  <GIVEN>{names[parent]}</GIVEN>\n" for parent in parents])
        table = "\n    ".join(rows)
        yield f"<DEFINITION>\n  <FOR>{name}</FOR>\n{parent_tags}  <TABLE>{table}</TABLE>"
        yield "</DEFINITION>"
    yield "</NETWORK>\n</BIF>"


def _parse_xml(text: str, use_fast_path: bool) -> Element:
    """Return the root element, with line numbers unless the fast path applies."""
    # `fromstring` tracks no lines, and would expand entities and namespaces.
    if use_fast_path and "<!ENTITY" not in text and "xmlns" not in text:
        with suppress(ParseError):
            return fromstring(text)
    parser = expat.ParserCreate()
    tree_builder = TreeBuilder()

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        tree_builder.start(tag, attributes | {_LINE_ATTRIBUTE: str(parser.CurrentLineNumber)})

    def reject_entity(*_: object) -> None:
        raise LineError(parser.CurrentLineNumber, "network.xml.entity")

    parser.StartElementHandler = start_element
    parser.EndElementHandler = tree_builder.end
    parser.CharacterDataHandler = tree_builder.data
    # Keeping the newlines of comments keeps the line numbers within a table correct.
    parser.CommentHandler = lambda comment: tree_builder.data("\n" * comment.count("\n"))
    parser.EntityDeclHandler = parser.SkippedEntityHandler = reject_entity
    try:
        parser.Parse(_move_leading_newlines(text), True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise LineError(error.lineno, "network.xml.malformed", reason=reason) from None
    return tree_builder.close()


def _move_leading_newlines(text: str) -> str:
    """Move blank lines behind the XML declaration, which must come first."""
    body = text.lstrip()
    newlines = "\n" * text.count("\n", 0, len(text) - len(body))
    if not body.startswith("<?"):
        return newlines + body
    declaration, terminator, remainder = body.partition("?>")
    return declaration + terminator + newlines + remainder


def _parse_definition(element: Element, use_fast_path: bool) -> CPDDefinition:
    table = _get_only_child(element, "TABLE")
    child = _get_text(_get_only_child(element, "FOR")).strip()
    definition = CPDDefinition(_get_line(element), child, _get_child_texts(element, "GIVEN"))
    text = _get_text(table)
    # `float` also accepts nan and inf, which the range check rejects later.
    if use_fast_path and text.isascii() and "_" not in text:
        definition.values = list(map(float, text.split()))
        return definition
    definition.values = []
    for line, line_text in enumerate(text.split("\n"), _get_line(table)):
        for token in line_text.split():
            definition.values.append(parse_probability(token, line))
            definition.value_lines.append(line)
    return definition


def _find_name_property(element: Element) -> str:
    for text in _get_child_texts(element, "PROPERTY"):
        key, _, value = text.partition("=")
        if key.strip() == NAMES_PROPERTY:
            return value.strip()
    return ""


def _get_line(element: Element) -> int:
    return int(element.get(_LINE_ATTRIBUTE, UNTRACKED_LINE))


def _get_text(element: Element) -> str:
    """Return the text of `element` itself, without that of its children."""
    text = element.text or ""
    return text + "".join(child.tail or "" for child in element) if len(element) else text


def _get_child_texts(element: Element, tag: str) -> list[str]:
    return [_get_text(child).strip() for child in element.findall(tag)]


def _get_only_child(element: Element, tag: str) -> Element:
    children = element.findall(tag)
    if len(children) != 1:
        raise LineError(_get_line(element), "network.xml.child_count", tag=tag, count=len(children))
    return children[0]
