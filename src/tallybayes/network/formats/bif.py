"""The Bayesian Interchange Format (BIF), in the dialects of bnlearn and JavaBayes."""

import re
from collections.abc import Iterator
from itertools import batched, product

from tallybayes.i18n import Message
from tallybayes.network.cpds import NetworkComponents
from tallybayes.network.formats.builder import (
    UNTRACKED_LINE,
    CPDDefinition,
    LabeledRow,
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

FIRST_TOKENS = ("network", "variable", "probability")
_GRAMMAR = TokenGrammar(r"//[^\n]*+|/\*.*?\*/", r"//|/\*", "{}()[],;|")

# Patterns of the fast path. `float` rejects the malformed numbers that they admit.
_NUMBERS = r"(?:[-+.0-9eE]++,?+\s*+)*+;\s*+"
_ROWS = rf"(?P<rows>(?:\(\s*+{SIMPLE_NAMES}\)\s*+{_NUMBERS})++)"
_SIMPLE_ROWS = re.compile(_ROWS)
_SIMPLE_NUMBER = re.compile(r"([-+.0-9eE]++)(?:\s*+,|\s)\s*+")
_SIMPLE_BLOCK = re.compile(
    rf"(?:variable\s++(?P<name>{SIMPLE_NAME})\s*+\{{\s*+type\s++discrete\s*+"
    rf"\[\s*+(?P<count>[0-9]++)\s*+\]\s*+\{{\s*+(?P<states>{SIMPLE_NAMES})\}}\s*+;\s*+"
    rf"|probability\s*+\(\s*+(?P<child>{SIMPLE_NAME})\s*+(?:\|\s*+(?P<parents>{SIMPLE_NAMES}))?+"
    rf"\)\s*+\{{\s*+(?:{_ROWS}|table\s++(?P<table>{_NUMBERS}))"
    rf'|network\s++(?:{SIMPLE_NAME}|"[\w .-]*+")\s*+\{{(?:\s++|//[^\n]*+)*+)\}}\s*+'
)


def parse_bif(text: str, use_fast_path: bool) -> NetworkBuilder:
    """Parse the `network`, `variable` and `probability` blocks of `text`."""
    scanner = Scanner(text, _GRAMMAR, use_fast_path)
    builder = NetworkBuilder()
    while True:
        for match in scanner.iter_fast_matches(_SIMPLE_BLOCK):
            _parse_simple_block(match, builder)
        if not scanner.token:
            return builder
        line = scanner.line
        if scanner.accept_token("network"):
            scanner.read_names("{")
            while not scanner.accept_token("}"):
                scanner.expect_token("property")
                scanner.read_statement()
        elif scanner.accept_token("variable"):
            builder.add_variable(line, *_parse_variable(scanner))
        elif scanner.accept_token("probability"):
            builder.add_cpd(_parse_cpd(scanner, line))
        else:
            raise scanner.make_syntax_error(
                Message("network.syntax.either", first="variable", second="probability")
            )


def format_bif(network: NetworkComponents) -> Iterator[str]:
    """Yield the lines of a BIF file."""
    variables = escape_variables(network)
    yield "network unknown {\n}"
    for name, states, name_property in variables:
        yield f"variable {name} {{"
        yield f"  type discrete [ {len(states)} ] {{ {', '.join(states)} }};"
        if name_property:
            yield f'  property {NAMES_PROPERTY} = "{name_property}";'
        yield "}"
    cpd_rows = format_cpd_rows(network.cpds, ", ")
    for child, parents, rows in zip(variables, network.cpds.parents, cpd_rows, strict=True):
        if parents:
            parent_names = ", ".join([variables[parent].name for parent in parents])
            labels = map(", ".join, product(*[variables[parent].states for parent in parents]))
            body = ";\n  (".join(map(") ".join, zip(labels, rows, strict=True)))
            yield f"probability ( {child.name} | {parent_names} ) {{\n  ({body};\n}}"
        else:
            yield f"probability ( {child.name} ) {{\n  table {rows[0]};\n}}"


def _parse_simple_block(match: re.Match[str], builder: NetworkBuilder) -> None:
    name, declared_count, state_list, child, parent_list, rows, table = match.groups("")
    if name:
        states = split_simple_names(state_list)
        _check_state_count(name, declared_count, states, UNTRACKED_LINE)
        builder.add_variable(UNTRACKED_LINE, name, states)
    elif child:
        parents = split_simple_names(parent_list)
        definition = CPDDefinition(UNTRACKED_LINE, child, parents, is_child_major=True)
        if rows:
            definition.rows = _parse_simple_rows(rows)
        else:
            definition.values = list(map(float, split_simple_names(table.replace(";", " "))))
        builder.add_cpd(definition)


def _parse_simple_rows(text: str) -> list[LabeledRow]:
    text = text.replace(",", " ").replace('"', " ").replace("(", " ").replace(")", ";")
    fields = map(str.split, text.split(";")[:-1])  # labels and values alternate
    return [
        (UNTRACKED_LINE, tuple(labels), list(map(float, values)))
        for labels, values in batched(fields, 2, strict=True)
    ]


def _check_state_count(name: str, declared_count: str, states: list[str], line: int) -> None:
    if declared_count != str(len(states)):
        raise LineError(
            line,
            "network.bif.state_count",
            variable=name,
            declared_count=declared_count[:20],
            count=len(states),
        )


def _parse_variable(scanner: Scanner) -> tuple[str, list[str], str]:
    """Return the name, the states and the value of `NAMES_PROPERTY`."""
    name = scanner.read_name()
    states: list[str] = []
    name_property = ""
    scanner.expect_token("{")
    while not scanner.accept_token("}"):
        line = scanner.line
        if scanner.accept_token("property"):
            tokens = scanner.read_statement()
            if tokens[:1] == [NAMES_PROPERTY]:
                name_property = tokens[-1].strip('"')
        elif states:
            raise scanner.make_syntax_error(
                Message("network.syntax.either", first="property", second="}")
            )
        else:
            for token in "type", "discrete", "[":
                scanner.expect_token(token)
            declared_count = scanner.read_name()
            scanner.expect_token("]")
            scanner.expect_token("{")
            states = scanner.read_names("}")
            scanner.accept_token(";")
            _check_state_count(name, declared_count, states, line)
    return name, states, name_property


def _parse_cpd(scanner: Scanner, line: int) -> CPDDefinition:
    scanner.expect_token("(")
    child = scanner.read_name()
    if not scanner.accept_token("|"):
        scanner.accept_token(",")
    definition = CPDDefinition(line, child, scanner.read_names(")"), is_child_major=True)
    scanner.expect_token("{")
    has_default = False
    while not scanner.accept_token("}"):
        line = scanner.line
        if matches := list(scanner.iter_fast_matches(_SIMPLE_ROWS)):
            definition.rows += _parse_simple_rows(matches[0][0])
        elif scanner.accept_token("("):
            labels = tuple(scanner.read_names(")"))
            definition.rows.append((line, labels, _parse_values(scanner)))
        elif not has_default and scanner.accept_token("default"):
            has_default = True
            definition.rows.append((line, None, _parse_values(scanner)))
        elif definition.values is None and scanner.accept_token("table"):
            definition.values = _parse_values(scanner)
            definition.value_lines = [line] * len(definition.values)
        elif scanner.accept_token("property"):
            scanner.read_statement()
        else:
            raise scanner.make_syntax_error(Message("network.syntax.row_or", token="}"))
    return definition


def _parse_values(scanner: Scanner) -> list[float]:
    values = [float(match[1]) for match in scanner.iter_fast_matches(_SIMPLE_NUMBER)]
    while not scanner.accept_token(";"):
        if scanner.token in ("(", "}"):
            raise scanner.make_syntax_error(Message("network.syntax.row_terminator"))
        values.append(scanner.read_probability())
    return values
