"""Messages, parameters, errors and diagnostics are formatted when they are displayed."""

import pickle

import pytest

import tallybayes as tb
from tallybayes.diagnostics import Diagnostic, merge_diagnostics
from tallybayes.exceptions import CellError
from tallybayes.i18n import Message, Parameter, Translator, use_parameter_formatter


def test_nested_message_is_translated():
    message = Message("cli.error", reason=Message("common.known_names", names=["a", "b"]))
    assert str(message) == 'Error: There are: "a", "b".'
    assert message.translate("zh") == "错误：可选值：“a”、“b”。"


def test_chinese_name_list_uses_enumeration_comma():
    assert Translator("zh").quote_names("ab") == "“a”、“b”"


def test_long_name_list_is_truncated():
    message = Message("common.known_names", names=range(14))
    assert str(message).endswith('"11" and 2 more.')
    assert message.translate("zh").endswith("“11”等 14 项。")


def test_values_are_not_interpreted_as_templates():
    assert str(Message("cli.note", text="{@keep} {0}")) == "Note: {@keep} {0}"


def test_parameter_uses_the_current_formatter():
    message = Message("cli.note", text=Parameter("encoding", "gbk"))
    with use_parameter_formatter(lambda parameter: parameter.name.upper()):
        assert str(message) == "Note: ENCODING"
    assert str(message) == "Note: encoding='gbk'"


def test_unknown_language_is_rejected():
    with pytest.raises(ValueError, match="got 'fr'"):
        Translator("fr")


def test_error_survives_pickling():
    error = CellError(Message("common.did_you_mean", name="a"), row=2, column="x")
    restored = pickle.loads(pickle.dumps(error))
    assert type(restored) is CellError
    assert str(restored) == 'column "x", row 3: Did you mean "a"?'


def test_library_error_has_a_chinese_text(tmp_path):
    path = tmp_path / "model.tb"
    path.write_text("text")
    with pytest.raises(tb.ModelFileError) as error_info:
        tb.load(path)
    assert "不是 tallybayes 模型文件" in error_info.value.message.translate("zh")


def test_merging_diagnostics_changes_the_count_and_not_the_column_name():
    diagnostic = Diagnostic("tables.rejoined", "week 2 notes", {"count": 2})
    other_column = Diagnostic("tables.rejoined", "other", {"count": 1})
    merged = merge_diagnostics([diagnostic, other_column, diagnostic])
    assert [(item.column, item.details["count"]) for item in merged] == [
        ("week 2 notes", 4),
        ("other", 1),
    ]
    assert '"week 2 notes"' in merged[0].text
    assert " 4 row" in merged[0].text
