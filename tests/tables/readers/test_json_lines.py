"""The JSON Lines reader, and the equivalence of its two parsers."""

import json

import pytest
from polars.testing import assert_frame_equal

from tallybayes.exceptions import InputError
from tallybayes.tables import RowLocation, read_source
from tallybayes.tables.readers import json_lines

REGULAR_ROW = {"n": 1, "x ": 0.1, "ok": True, "文本": 'a "b" 😀\\'}
IRREGULAR_FIELDS = [
    *({"n": value} for value in (1.5, "7", True, None, 2**63, -(2**53) - 1, [1])),
    *({"x ": value} for value in (3, 1e-300, float("nan"), float("inf"), "n/a", 10**30)),
    *({"文本": value} for value in (1e5, True, "\ud83d", "\ude00x", "\0\n\u2028", {"a": 1}, "")),
    {"ok": 0},
    {"late": 1},
]


def read_with_both_parsers(text, monkeypatch):
    """Assert that the table is the same with and without Polars, and return the former."""
    monkeypatch.setattr(json_lines, "_MIN_POLARS_LENGTH", 500)
    table = json_lines.read_json_lines(text)
    monkeypatch.setattr(json_lines, "_MIN_POLARS_LENGTH", len(text))
    expected = json_lines.read_json_lines(text)
    assert_frame_equal(table.frame, expected.frame, check_exact=True)
    last_index = table.frame.height - 1
    assert table.get_row_location(last_index) == expected.get_row_location(last_index)
    return table


def test_mixed_types_absent_keys_and_line_numbers(write_file):
    text = '{"x": 1, "y": 1}\n\n{"x": NaN, "y": "1", "z": "\\ud83d!"}\r{"x": 2.5, "y": 1.0}\n'
    result = read_source(write_file(text, "no suffix"), label="y")
    assert result.frame.rows() == [(1, 1, None), (None, 1, "?!"), (2.5, 1, None)]
    assert result.get_row_location(1) == RowLocation("line", 3)
    with pytest.raises(InputError, match="line 5: the line is not one complete JSON object"):
        read_source(write_file(text + '{"x": ', "a.jsonl"))


@pytest.mark.parametrize("fields", IRREGULAR_FIELDS, ids=ascii)
def test_irregular_value_after_the_sample(fields, monkeypatch):
    lines = [json.dumps(row) for row in [*[REGULAR_ROW] * 60, REGULAR_ROW | fields]]
    assert read_with_both_parsers("\n".join(lines), monkeypatch).frame.height == 61


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r", "\n\n"])
@pytest.mark.parametrize("dump_options", [{}, {"ensure_ascii": False, "separators": (",", ":")}])
def test_line_endings(line_ending, dump_options, monkeypatch):
    text = (json.dumps(REGULAR_ROW, **dump_options) + line_ending) * 60
    table = read_with_both_parsers(text, monkeypatch)
    is_parsed_by_polars = table.row_positions is None
    assert is_parsed_by_polars == (line_ending in ("\n", "\r\n"))


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "no suffix"])
def test_array_of_objects(write_file, name):
    text = json.dumps([{"x": 1.5, "y": "a"}, {"y": "b"}], indent=2)
    assert read_source(write_file(text, name)).frame.rows() == [(1.5, "a"), (None, "b")]


@pytest.mark.parametrize(
    ("text", "message"), [('[{"x": 1}, 2]', "data row 2: each element"), ("[{", "not valid JSON")]
)
def test_invalid_array(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_source(write_file(text, "a.json"))


def test_distinct_key_per_line_is_rejected_before_expansion(write_file):
    text = "".join(f'{{"key{index}": 1}}\n' for index in range(20_000))
    with pytest.raises(InputError, match="20,000 rows of 20,000 columns"):
        read_source(write_file(text, "a.jsonl"))


def test_sparse_objects_give_the_same_frame(monkeypatch):
    text = "\n".join(
        map(json.dumps, [REGULAR_ROW, {}, *IRREGULAR_FIELDS, {"flag": True, "s": None}])
    )
    expected = json_lines.read_json_lines(text).frame
    monkeypatch.setattr(json_lines, "_MAX_SCATTERED_DENSITY", 1)
    assert_frame_equal(json_lines.read_json_lines(text).frame, expected)
