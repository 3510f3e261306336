r"""Converting formulas from a subset of LaTeX to MathML and to Word's OMML.

The subset has subscripts, superscripts, lowercase Greek letters, `\frac`, `\sqrt`, `\hat`,
`\mathrm`, and the commands in the tables below.
"""

import re
import unicodedata
from html import escape
from typing import Literal, NamedTuple

from tallybayes.reporting.document import Formula

type _NodeType = Literal[
    "row", "scripts", "nary", "frac", "sqrt", "hat", "letter", "name", "number", "space", "operator"
]

_TOKEN = re.compile(r"\\mathrm\{[^}]*\}|\\[a-zA-Z]+|\\,|\d+|\S")
_SYMBOLS: dict[str, tuple[_NodeType, str]] = {
    r"\mid": ("operator", "|"),
    r"\in": ("operator", "∈"),
    r"\ne": ("operator", "≠"),
    r"\cdot": ("operator", "·"),
    "-": ("operator", "−"),
    r"\,": ("space", "\u2009"),
    r"\sum": ("nary", "∑"),
    r"\prod": ("nary", "∏"),
}
_FUNCTIONS = (r"\ln", r"\exp", r"\max", r"\arg")
# The node type and the number of arguments.
_COMMANDS: dict[str, tuple[_NodeType, int]] = {
    r"\frac": ("frac", 2),
    r"\sqrt": ("sqrt", 1),
    r"\hat": ("hat", 1),
}
_UNSPACED_OPERATORS = "()[]/"
_OMML_FONT = '<w:rPr><w:rFonts w:ascii="Cambria Math" w:hAnsi="Cambria Math"/></w:rPr>'


class _MathNode(NamedTuple):
    """A syntax tree. The children of "scripts" and "nary" are operand, subscript, superscript."""

    node_type: _NodeType
    text: str = ""
    children: tuple[_MathNode, ...] = ()


_EMPTY = _MathNode("row")


def render_mathml(formula: Formula) -> str:
    r"""Return the content of a MathML `math` element.

    >>> render_mathml(Formula(r"\mu_k"))
    '<mrow><msub><mi>μ</mi><mi>k</mi></msub></mrow>'
    """
    return _convert_to_mathml(_parse_formula(formula))


def render_omml(formula: Formula) -> str:
    """Return the content of an OMML `m:oMath` element."""
    return _convert_to_omml(_parse_formula(formula))


def _parse_formula(formula: Formula) -> _MathNode:
    token_stack = _TOKEN.findall(formula.latex)[::-1]
    return _parse_row(token_stack)


def _parse_row(token_stack: list[str]) -> _MathNode:
    """Consume tokens up to a closing brace or the end."""
    children = []
    while token_stack and token_stack[-1] != "}":
        node = _parse_atom(token_stack)
        scripts = {}
        while token_stack and token_stack[-1] in ("_", "^"):
            position = token_stack.pop()
            scripts[position] = _parse_atom(token_stack)
        subscript = scripts.get("_", _EMPTY)
        superscript = scripts.get("^", _EMPTY)
        if node.node_type == "nary":  # OMML requires an operand, which is the rest of the row
            node = _MathNode("nary", node.text, (_parse_row(token_stack), subscript, superscript))
        elif scripts:
            node = _MathNode("scripts", children=(node, subscript, superscript))
        children.append(node)
    return _MathNode("row", children=tuple(children))


def _parse_atom(token_stack: list[str]) -> _MathNode:
    token = token_stack.pop()
    if token == "{":
        row = _parse_row(token_stack)
        token_stack.pop()
        return row
    if token in _COMMANDS:
        node_type, argument_count = _COMMANDS[token]
        arguments = tuple(_parse_atom(token_stack) for _ in range(argument_count))
        return _MathNode(node_type, children=arguments)
    if token in _SYMBOLS:
        return _MathNode(*_SYMBOLS[token])
    if token in _FUNCTIONS or token.startswith(r"\mathrm"):
        return _MathNode("name", token.removeprefix(r"\mathrm").strip("\\{}"))
    if token.startswith("\\"):
        letter_name = token[1:].replace("lambda", "lamda")  # Unicode's spelling
        return _MathNode("letter", unicodedata.lookup(f"GREEK SMALL LETTER {letter_name}"))
    if token.isalpha():
        return _MathNode("letter", token)
    return _MathNode("number" if token.isdigit() else "operator", token)


def _convert_to_mathml(node: _MathNode) -> str:
    text = escape(node.text)
    children = [_convert_to_mathml(child) for child in node.children]
    content = "".join(children)
    match node.node_type:
        case "row":
            return f"<mrow>{content}</mrow>"
        case "scripts":
            if node.children[2] == _EMPTY:
                return f"<msub>{children[0]}{children[1]}</msub>"
            return f"<msubsup>{content}</msubsup>"
        case "nary":
            operand, lower, upper = children
            return f"<mrow><munderover><mo>{text}</mo>{lower}{upper}</munderover>{operand}</mrow>"
        case "frac":
            return f"<mfrac>{content}</mfrac>"
        case "sqrt":
            return f"<msqrt>{content}</msqrt>"
        case "hat":
            return f'<mover accent="true">{content}<mo>ˆ</mo></mover>'
        case "letter":
            return f"<mi>{text}</mi>"
        case "name":
            return f'<mo lspace="0.17em" rspace="0.17em">{text}</mo>'
        case "number":
            return f"<mn>{text}</mn>"
        case "space":
            return f"<mtext>{text}</mtext>"
        case "operator":
            spacing = ' lspace="0" rspace="0"' if text in _UNSPACED_OPERATORS else ""
            return f'<mo stretchy="false"{spacing}>{text}</mo>'


def _convert_to_omml(node: _MathNode) -> str:
    children = [_convert_to_omml(child) for child in node.children]
    match node.node_type:
        case "row":
            return "".join(children)
        case "scripts":
            base, subscript, superscript = children
            if not superscript:
                return _format_omml_element("sSub", e=base, sub=subscript)
            if not subscript:
                return _format_omml_element("sSup", e=base, sup=superscript)
            return _format_omml_element("sSubSup", e=base, sub=subscript, sup=superscript)
        case "nary":
            operand, lower, upper = children
            properties = f'<m:chr m:val="{node.text}"/><m:limLoc m:val="undOvr"/>'
            if not upper:
                properties += '<m:supHide m:val="1"/>'
            return _format_omml_element("nary", naryPr=properties, sub=lower, sup=upper, e=operand)
        case "frac":
            return _format_omml_element("f", num=children[0], den=children[1])
        case "sqrt":
            properties = '<m:degHide m:val="1"/>'
            return _format_omml_element("rad", radPr=properties, deg="", e=children[0])
        case "hat":
            return _format_omml_element("acc", accPr='<m:chr m:val="\u0302"/>', e=children[0])
        case _:
            return _format_omml_run(node)


def _format_omml_element(tag: str, **children: str) -> str:
    content = "".join(f"<m:{name}>{child}</m:{name}>" for name, child in children.items())
    return f"<m:{tag}>{content}</m:{tag}>"


def _format_omml_run(node: _MathNode) -> str:
    # LibreOffice parses a bare bar as "or", and Word adds space only around functions it knows.
    is_padded_text = node.node_type == "name" or node.text == "|"
    text = f"\u2009{node.text}\u2009" if is_padded_text else node.text
    style = "<m:rPr><m:nor/></m:rPr>" if is_padded_text or node.node_type == "space" else ""
    return f'<m:r>{style}{_OMML_FONT}<m:t xml:space="preserve">{escape(text)}</m:t></m:r>'
