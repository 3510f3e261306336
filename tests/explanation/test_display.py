"""The text and HTML representations of explanations."""

import re
from html import unescape

import pytest

import tallybayes as tb


@pytest.fixture
def long_explanation():
    terms = [f"w{index}" for index in range(400)]
    model = tb.TextNB().fit([" ".join(terms[:250]), " ".join(terms[200:])], ["a", "b"])
    return model.explain([" ".join(terms)])


def test_small_contributions_are_summed_into_one_table_row(long_explanation):
    _, *rows, total_row = long_explanation[0].to_display_table().rows
    assert rows[-1][0] == "385 more"
    assert sum(float(row[1]) for row in rows) == pytest.approx(float(total_row[1]), abs=1e-3)


def test_joint_probability_below_float_range_is_displayed(long_explanation):
    assert re.search(r"= joint +[\d.]+e-10\d\d", repr(long_explanation.worked()))


def test_markup_and_control_characters_are_escaped():
    markup = "<script>alert(1)</script>\x1b[2J"
    X = {markup: [markup, "b"], "t": [markup, "b"]}
    model = tb.MixedNB({"t": "text"}).fit(X, [markup, "b"])
    explanation = model.explain({markup: [markup, markup + "x"], "t": [markup, markup]})
    posterior = tb.posterior({markup: 1}, {markup: 1})
    for result in explanation, explanation.worked(), model.top_features(), posterior:
        html = result._repr_html_()
        assert "<script" not in html
        assert "&lt;script" in html
        assert "\x1b" not in str(result) + html


def test_terms_are_highlighted_in_the_raw_text():
    model = tb.TextNB().fit(["free prize 免费", "see you"], ["spam", "ham"])
    text = "ＦＲＥＥ carefree, You 免 & Prize"
    html = model.explain([text], ["spam", "ham"])._repr_html_()
    red_channels_and_terms = re.findall(r'<span style="background:rgba\((\d+)[^>]*>([^<]*)', html)
    assert red_channels_and_terms == [
        ("0", "ＦＲＥＥ"),
        ("213", "You"),
        ("0", "免"),
        ("0", "Prize"),
    ]
    assert text in unescape(re.sub("<[^>]*>", "", html))
