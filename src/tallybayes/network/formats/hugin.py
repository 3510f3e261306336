"""Hugin's NET language, restricted to discrete chance nodes with numeric tables."""

import re
from collections.abc import Iterator

from tallybayes.i18n import Message
from tallybayes.network.cpds import MAX_PARENT_COUNT, NetworkComponents
from tallybayes.network.formats.builder import (
    UNTRACKED_LINE,
    CPDDefinition,
    LineError,
    NetworkBuilder,
)
from tallybayes.network.formats.escaping import NAMES_PROPERTY, escape_variables, format_cpd_rows
from tallybayes.network.formats.scanner import (
    SIMPLE_NAME,
    SIMPLE_NAMES,
    Scanner,
    TokenGrammar,
    split_simple_names,
)

_UNSUPPORTED_KEYWORDS = ("continuous", "decision", "utility", "function", "class", "instance")
FIRST_TOKENS = ("net", "node", "discrete", "potential", *_UNSUPPORTED_KEYWORDS)
_COMMENT = r"%[^\n]*+"
_COMMENT_PATTERN = re.compile(_COMMENT)
_GRAMMAR = TokenGrammar(_COMMENT, "%", "{}(),;|=")

# Patterns of the fast path.
_DATA = rf"((?:[-+.0-9eE \t\n()]++|{_COMMENT})*+);(?:\s++|{_COMMENT})*+"
_IGNORED_ATTRIBUTES = (
    rf'(?:(?!(?i:states|{NAMES_PROPERTY}))\w++\s*+=\s*+(?:"[^"\\]*+"|[\w (.)-]++)\s*+;\s*+)*+'
)
_SIMPLE_DATA = re.compile(_DATA)
_SIMPLE_BLOCK = re.compile(
    rf"(?:node\s++({SIMPLE_NAME})\s*+\{{\s*+{_IGNORED_ATTRIBUTES}"
    rf"states\s*+=\s*+\(\s*+({SIMPLE_NAMES})\)\s*+;\s*+{_IGNORED_ATTRIBUTES}"
    rf"|potential\s*+\(\s*+({SIMPLE_NAME})\s*+(?:\|\s*+({SIMPLE_NAMES}))?+\)\s*+\{{\s*+"
    rf"data\s*+={_DATA}|net\s*+\{{\s*+{_IGNORED_ATTRIBUTES})\}}\s*+"
)
_NUMBER_AND_SPACE_BYTES = b"-+.0123456789eE \t\n"


def parse_net(text: str, use_fast_path: bool) -> NetworkBuilder:
    """Parse the `net`, `node` and `potential` blocks of `text`."""
    scanner = Scanner(text, _GRAMMAR, use_fast_path)
    builder = NetworkBuilder()
    while True:
        for match in scanner.iter_fast_matches(_SIMPLE_BLOCK):
            _parse_simple_block(match, builder)
        if not scanner.token:
            return builder
        line = scanner.line
        scanner.accept_token("discrete")
        if scanner.token in _UNSUPPORTED_KEYWORDS:
            raise LineError(line, "network.hugin.unsupported", keyword=scanner.token)
        if scanner.accept_token("net"):
            for _ in _iter_attribute_names(scanner):
                scanner.read_statement()
        elif scanner.accept_token("node"):
            builder.add_variable(line, *_parse_node(scanner))
        elif scanner.accept_token("potential"):
            builder.add_cpd(_parse_potential(scanner, line))
        else:
            raise scanner.make_syntax_error(
                Message("network.syntax.either", first="node", second="potential")
            )


def format_net(network: NetworkComponents) -> Iterator[str]:
    """Yield the lines of a Hugin NET file."""
    cpds = network.cpds
    variables = escape_variables(network)
    yield "net\n{\n}"
    for name, states, name_property in variables:
        state_list = '" "'.join(states)
        yield f'node {name}\n{{\n  states = ("{state_list}");'
        if name_property:
            yield f'  {NAMES_PROPERTY} = "{name_property}";'
        yield "}"
    templates: dict[tuple[int, ...], str] = {}
    cpd_rows = format_cpd_rows(cpds, " ")
    for child, parents, rows in zip(variables, cpds.parents, cpd_rows, strict=True):
        parent_names = "".join([f" {variables[parent].name}" for parent in parents])
        shape = tuple(map(cpds.cardinalities.__getitem__, parents))
        if shape not in templates:
            templates[shape] = _build_data_template(shape)
        data = templates[shape] % tuple(rows)
        yield f"potential ({child.name} |{parent_names})\n{{\n  data = {data};\n}}"


def _build_data_template(parent_cardinalities: tuple[int, ...]) -> str:
    """Return the nested parentheses of a table, with `%s` for each row."""
    template = "(%s)"
    for cardinality in reversed(parent_cardinalities):
        template = "(" + "\n    ".join([template] * cardinality) + ")"
    return template


def _parse_simple_block(match: re.Match[str], builder: NetworkBuilder) -> None:
    name, state_list, child, parent_list, data = match.groups("")
    if name:
        builder.add_variable(UNTRACKED_LINE, name, split_simple_names(state_list))
    elif child:
        parents = split_simple_names(parent_list)
        builder.add_cpd(CPDDefinition(UNTRACKED_LINE, child, parents, _parse_simple_data(data)))


def _parse_simple_data(data: str) -> list[float]:
    text = _COMMENT_PATTERN.sub("", data)
    parentheses = text.encode().translate(None, _NUMBER_AND_SPACE_BYTES)
    for _ in range(MAX_PARENT_COUNT + 1):  # each iteration removes one level of nesting
        if not (parentheses := parentheses.replace(b"()", b"")):
            return list(map(float, text.replace("(", " ").replace(")", " ").split()))
    raise ValueError("Unbalanced parentheses in data.")  # the second pass reports the line


def _iter_attribute_names(scanner: Scanner) -> Iterator[str]:
    """Yield each attribute name of a block. The caller consumes the value and the semicolon."""
    scanner.expect_token("{")
    while not scanner.accept_token("}"):
        name = scanner.read_name()
        scanner.expect_token("=")
        yield name.lower()


def _parse_node(scanner: Scanner) -> tuple[str, list[str], str]:
    """Return the name, the states and the value of `NAMES_PROPERTY`."""
    name = scanner.read_name()
    states: list[str] = []
    name_property = ""
    for attribute in _iter_attribute_names(scanner):
        if attribute == "states":
            scanner.expect_token("(")
            states = scanner.read_names(")")
            scanner.expect_token(";")
        elif attribute == NAMES_PROPERTY:
            name_property = "".join(scanner.read_statement()).strip('"')
        else:
            line = scanner.line
            if "=" in scanner.read_statement():
                raise LineError(line, "network.hugin.missing_semicolon", attribute=attribute)
    if len(states) > 1 and not any(states):  # Hugin writes empty labels for numbered states
        states = list(map(str, range(len(states))))
    return name, states, name_property


def _parse_potential(scanner: Scanner, line: int) -> CPDDefinition:
    scanner.expect_token("(")
    child = scanner.read_name()
    if scanner.token != ")":
        scanner.expect_token("|")
    definition = CPDDefinition(line, child, scanner.read_names(")"))
    for attribute in _iter_attribute_names(scanner):
        if attribute == "data":
            definition.values, definition.value_lines = _parse_data(scanner)
        else:
            scanner.read_statement()
    if definition.values is None:
        raise LineError(line, "network.hugin.missing_data", variable=child)
    return definition


def _parse_data(scanner: Scanner) -> tuple[list[float], list[int]]:
    """Return the values of a `data` attribute, and the line of each."""
    if matches := list(scanner.iter_fast_matches(_SIMPLE_DATA)):
        (match,) = matches  # a second match is malformed, and raises ValueError here
        return _parse_simple_data(match[1]), []
    values = []
    lines = []
    depth = 0
    while depth or not scanner.accept_token(";"):
        if scanner.accept_token("("):
            depth += 1
        elif depth and scanner.accept_token(")"):
            depth -= 1
        elif scanner.token in (";", "}", ")"):
            raise scanner.make_syntax_error(")" if depth else ";")
        else:
            lines.append(scanner.line)
            values.append(scanner.read_probability())
    return values, lines
