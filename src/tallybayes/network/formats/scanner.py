"""The tokenizer of BIF and Hugin NET.

Most of a file consists of simple blocks, without comments, escapes or unusual characters. The
*fast path* matches each such block with one regular expression instead of token by token.
"""

import re
from collections.abc import Iterator

from tallybayes.i18n import Message
from tallybayes.network.formats.builder import LineError, parse_probability

SIMPLE_NAME = r"[\w.+<>-]++"
SIMPLE_NAMES = rf'(?:(?:{SIMPLE_NAME}(?![^\s,(){{}}])|"{SIMPLE_NAME}")\s*+,?+\s*+)*+'


def split_simple_names(text: str) -> list[str]:
    """Return the names in a match of `SIMPLE_NAMES`."""
    return text.replace(",", " ").replace('"', " ").split()


class TokenGrammar:
    """A format's tokens, given the patterns of a comment and of its start, and the punctuation."""

    def __init__(self, comment: str, comment_start: str, punctuation: str) -> None:
        word = rf'(?:\w++|(?!{comment_start})[^\s"{re.escape(punctuation)}])++'
        string = r'"(?:[^"\\]++|\\.)*+"'
        self.pattern = re.compile(rf"(?:\s++|{comment})*+({string}|{word}|.|)", re.DOTALL)
        self.punctuation = frozenset(punctuation)


class Scanner:
    """A tokenizer with one `token` of lookahead, which is on `line` and empty at the end."""

    def __init__(self, text: str, grammar: TokenGrammar, use_fast_path: bool) -> None:
        self._text = text
        self._grammar = grammar
        self._use_fast_path = use_fast_path
        self._token_start = 0
        self._token_end = 0
        self.token = ""
        self.line = 1
        self.read_token()

    def read_token(self) -> str:
        """Consume and return the lookahead token."""
        consumed = self.token
        match = self._grammar.pattern.match(self._text, self._token_end)
        assert match
        start, self._token_end = match.span(1)
        self.token = match[1]
        if self.token:
            self.line += self._text.count("\n", self._token_start, start)
        self._token_start = start
        if self.token == '"':
            raise LineError(self.line, "network.syntax.unterminated_string")
        if self.token == "/" and self._text.startswith("/*", start):
            raise LineError(self.line, "network.syntax.unterminated_comment")
        return consumed

    def iter_fast_matches(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        """On the fast path, consume consecutive matches of `pattern` without counting lines."""
        position = self._token_start
        while self._use_fast_path and (match := pattern.match(self._text, position)):
            position = match.end()
            yield match
        if position > self._token_start:
            self._token_start = self._token_end = position
            self.read_token()

    def make_syntax_error(self, expected: str | Message) -> LineError:
        """Return the error for finding the lookahead token instead of `expected`."""
        if isinstance(expected, str):
            expected = Message("network.syntax.token", token=expected)
        if not self.token:
            return LineError(self.line, "network.syntax.unexpected_end", expected=expected)
        token = self.token.strip('"')[:40]
        return LineError(self.line, "network.syntax.unexpected", expected=expected, token=token)

    def accept_token(self, token: str) -> bool:
        """Consume the lookahead if it equals the lowercase `token`, and return whether it did."""
        if is_match := self.token.lower() == token:
            self.read_token()
        return is_match

    def expect_token(self, token: str) -> None:
        """Consume `token`, or raise `LineError`."""
        if not self.accept_token(token):
            raise self.make_syntax_error(token)

    def read_name(self) -> str:
        """Consume a word or a quoted string, and return it unquoted."""
        if not self._is_name_next():
            raise self.make_syntax_error(Message("network.syntax.name"))
        token = self.read_token()
        return re.sub(r'\\(["\\])', r"\1", token[1:-1]) if token[0] == '"' else token

    def read_names(self, terminator: str) -> list[str]:
        """Consume names, with or without commas, up to and including `terminator`."""
        names = []
        while not self.accept_token(terminator):
            if not self._is_name_next():
                raise self.make_syntax_error(Message("network.syntax.name_or", token=terminator))
            names.append(self.read_name())
            self.accept_token(",")
        return names

    def read_probability(self) -> float:
        """Consume a number and an optional comma."""
        if not self.token:
            raise self.make_syntax_error(Message("network.syntax.probability"))
        value = parse_probability(self.token, self.line)
        self.read_token()
        self.accept_token(",")
        return value

    def read_statement(self) -> list[str]:
        """Consume the tokens through the next semicolon, and return those before it."""
        tokens = []
        while not self.accept_token(";"):
            if self.token in ("", "{", "}"):
                raise self.make_syntax_error(";")
            tokens.append(self.read_token())
        return tokens

    def _is_name_next(self) -> bool:
        return bool(self.token) and self.token not in self._grammar.punctuation
