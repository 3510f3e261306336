"""Language detection, and the report's text in English and Chinese."""

from string import Formatter

import polars as pl
import pytest

import tallybayes as tb
from tallybayes.diagnostics import Diagnostic
from tallybayes.i18n import Translator
from tallybayes.i18n.catalog import load_domain
from tallybayes.jobs import read_dataset
from tallybayes.likelihoods.registry import COLUMN_KINDS
from tallybayes.reporting.analysis.diagnostics import ReportDiagnostic
from tallybayes.reporting.language import detect_language
from tallybayes.reporting.sections.formatting import format_feature

NUMBERS = [1.5, 2.5, 0.5, 3.5]
CITIES = ["北京", "上海", "上海", "北京"]
ENGLISH = ["the food was cold and late", "what a lovely meal", "never again", "好吃 and very cheap"]
CHINESE = ["饭菜都凉了", "非常好吃", "再也不点了", "very good 很便宜"]
JAPANESE = ["寒くて遅かった", "美味しい料理です", "最悪だった", "安いです"]


@pytest.mark.parametrize(
    ("columns", "target", "expected"),
    [
        ({"text": ENGLISH}, "label", "en"),
        ({"text": ENGLISH}, "类别", "en"),
        ({"age": NUMBERS, "income": NUMBERS, "city": CITIES}, "label", "en"),
        ({"age": NUMBERS, "income": NUMBERS, "客户经理备注信息": NUMBERS}, "label", "en"),
        ({"text": JAPANESE}, "label", "en"),
        ({"text": CHINESE, "stars": NUMBERS}, "label", "zh"),
        ({f"x{index}": NUMBERS for index in range(9)}, "类别", "zh"),
        ({"年龄": NUMBERS, "BMI": NUMBERS, "评论": ENGLISH}, "类别", "zh"),
    ],
)
def test_detected_language_is_majority_language(columns, target, expected):
    data = pl.DataFrame(columns | {target: [0, 1, 0, 1]}).write_csv().encode()
    assert detect_language(read_dataset(data, target, keep=list(columns))) == expected


def test_chinese_templates_have_same_fields_formulas_and_columns():
    def extract_fields(template):
        prose = "".join(template.split("$")[::2])
        return {name for _, name, _, _ in Formatter().parse(prose) if name}

    chinese_templates = load_domain("zh", "report")
    for key, english in load_domain("en", "report").items():
        chinese = chinese_templates[key]
        assert extract_fields(chinese) == extract_fields(english), key
        assert sorted(chinese.split("$")[1::2]) == sorted(english.split("$")[1::2]), key
        assert chinese.count("|") == english.count("|"), key


@pytest.mark.parametrize("kind", COLUMN_KINDS)
def test_each_column_kind_has_display_name(kind):
    assert Translator("en").has_key(f"report.kind.{kind}")


def test_diagnostic_of_test_file_is_translated_with_prefix():
    entry = ReportDiagnostic(Diagnostic("jobs.sampled", details={"rows": 5000}), "test")
    text = entry.message.translate("zh")
    assert text.startswith("测试集：")
    assert "5,000 行的随机样本" in text
    assert entry.to_record()["text"].startswith("Test file: ")


@pytest.mark.usefixtures("stub_figures")
def test_chinese_page_translates_diagnostics_and_locations_but_summary_does_not(tmp_path):
    data = b"x,y\n1.5,true\n2.5,true\n9.5,false\n"
    report = tb.report(data, "y", tmp_path, model="gaussian", compare="none", lang="zh")
    assert "模型从未预测出类别" in report.html
    assert "第 4 行" in report.html
    assert any("was never predicted" in entry["text"] for entry in report.summary["notes"])
    assert report.summary["mistakes"][0]["place"] == "row 4"


def test_latin_values_are_spaced_from_chinese_unless_quoted():
    translate = Translator("zh").translate
    text = translate(
        "report.comparison.loses", model="a", other="TAN", accuracy=0.5, other_accuracy=0.6
    )
    assert "低于 TAN（" in text
    assert "“T恤”" in translate("report.results.positive", label="T恤")


def test_missing_value_is_translated():
    assert format_feature("年龄", "missing", "quantile", Translator("zh")) == "年龄 = 缺失"


@pytest.mark.parametrize("category", ["present", "1 to 3", "> 5", "true"])
def test_user_category_is_not_translated(category):
    assert format_feature("杂音", category, "categorical", Translator("zh")) == f"杂音 = {category}"
