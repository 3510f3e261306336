"""The compiled tokenizer, compared with a regular-expression reference and with examples."""

import re
import sys
import unicodedata

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tallybayes as tb
from tallybayes.preprocessing.text.character_table import UNSPACED_RANGES
from tallybayes.preprocessing.text.tokenizer import Tokenizer

SPECIAL_CHARACTERS = (
    "aB1 ,'’\x00\n好的ｶﾞกั\u0301\u0345´İßǰΣς\u200b\u200d\ufe0f👍🏽ﷺ㈱½ﬁ각\u1161\u11a8\ud800"
)
TEXTS = st.lists(
    st.text(st.sampled_from(SPECIAL_CHARACTERS) | st.characters(exclude_categories=()))
    | st.text(SPECIAL_CHARACTERS),
    max_size=5,
)
NGRAM_RANGES = st.sampled_from([(1, 1), (1, 2), (2, 4)])


def normalize_text(text, lowercase, normalize):
    if normalize:
        text = unicodedata.normalize("NFKC", text).replace("’", "'")
    if lowercase:
        text = text.casefold()
        if normalize:
            text = unicodedata.normalize("NFKC", text)
    return text


def classify_character(character):
    """Return i (invisible), m (mark), l (letter), s (single), a (apostrophe) or _ (separator)."""
    category = unicodedata.category(character)
    code_point = ord(character)
    if (category == "Cf" and code_point != 0x200B) or 0xFE00 <= code_point <= 0xFE0F:
        return "i"
    if category.startswith("M") or 0x1F3FB <= code_point <= 0x1F3FF:
        return "m"
    if category.startswith(("L", "N")):
        return "s" if re.match(f"[{UNSPACED_RANGES}]", character) else "l"
    if character in "'’":
        return "a"
    return "s" if category.startswith("S") or category in ("Cn", "Co") else "_"


def tokenize_with_regex(
    text, unit="auto", ngram_range=(1, 1), lowercase=True, normalize=True, stop_words=()
):
    text = normalize_text(text, lowercase, normalize)
    # Each token is paired with the separator that follows it inside an n-gram.
    tokens = [(character, "") for character in text]
    if unit == "auto":
        text = "".join(character for character in text if classify_character(character) != "i")
        matches = re.finditer("(l(?:a?[lm])*)|sm*", "".join(map(classify_character, text)))
        tokens = [(text[slice(*match.span())], " " if match[1] else "") for match in matches]
    tokens = [token for token in tokens if token[0] not in stop_words]
    return [
        "".join(map("".join, tokens[start : start + n - 1])) + tokens[start + n - 1][0]
        for n in range(ngram_range[0], ngram_range[1] + 1)
        for start in range(len(tokens) - n + 1)
    ]


def extract_letters(documents):
    return [
        [character for character in "".join(terms) if classify_character(character) in "ls"]
        for terms in documents
    ]


@settings(max_examples=400)
@given(TEXTS, st.sampled_from(["auto", "char"]), NGRAM_RANGES, st.booleans(), st.booleans())
@example(
    ["好 \u0301", "好´", "好\u200d\u0301", "\u0301", "a'\u0301 a''b"], "auto", (1, 2), True, True
)
def test_terms_match_reference(texts, unit, ngram_range, lowercase, normalize):
    params = (unit, ngram_range, lowercase, normalize)
    expected = [tokenize_with_regex(text, *params) for text in texts]
    assert Tokenizer(*params).tokenize(texts) == expected


@settings(max_examples=200)
@given(TEXTS, NGRAM_RANGES)
def test_stop_word_removal_matches_reference(texts, ngram_range):
    params = {"ngram_range": ngram_range, "stop_words": ("a", "ss", "的", "👍")}
    expected = [tokenize_with_regex(text, **params) for text in texts]
    assert Tokenizer(**params).tokenize(texts) == expected


@given(TEXTS, st.sampled_from([(), ("b1", "好的")]))
def test_segmentation_and_user_words_change_only_boundaries(texts, user_words):
    documents = Tokenizer("word", user_words=user_words).tokenize(texts)
    assert extract_letters(documents) == extract_letters(map(tokenize_with_regex, texts))


def test_megabyte_of_combining_marks_is_one_token():
    [[first, second]] = Tokenizer().tokenize(["cafe\u0301 x" + "\u0301\u0316" * 250_000])
    assert first == "café"
    assert sorted(second) == ["x", *"\u0301" * 250_000, *"\u0316" * 250_000]


def test_all_normalizable_characters_match_reference():
    texts = [
        f"{character}a{character}好{character}"
        for character in map(chr, range(sys.maxunicode + 1))
        if unicodedata.decomposition(character) or character != character.casefold()
    ]
    assert Tokenizer().tokenize(texts) == list(map(tokenize_with_regex, texts))


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ({}, "这家店很好吃，下次再来", "这|家|店|很|好|吃|下|次|再|来"),
        ({"tokens": "word"}, "我爱北京，iPhone手机", "我|爱|北京|iphone|手机"),
        ({"tokens": "word"}, "手机ＡＢ 北⽅", "手机|ab|北方"),
        ({"tokens": "char"}, "A b，", "a| |b|,"),
        ({}, "ＦＲＥＥ free 👍", "free|free|👍"),
        ({}, "好吃(´▽`)", "好|吃|▽|`"),
        ({}, "Straße cafe\u0301 fr\u200dee I’m 'a' $5", "strasse|café|free|i'm|a|$|5"),
        ({}, "नमस्ते привет 안녕", "नमस्ते|привет|안녕"),
        ({"lowercase": False}, "ＦＲＥＥ free", "FREE|free"),
        ({"normalize": False}, "ＦＲＥＥ free", "ｆｒｅｅ|free"),
        ({"ngram_range": (2, 2)}, "so good 很好", "so good|good 很|很好"),
        ({"stop_words": "english"}, "It is not the good one, no", "not|good|one|no"),
        ({"stop_words": "chinese"}, "这个 不 好 的", "不|好"),
        ({"stop_words": "both", "tokens": "word"}, "我们 不 喜欢 the 服务", "不|喜欢|服务"),
        ({"stop_words": ["然后", "As Well"]}, "然后好 as well as", "好|as"),
        (
            {"user_words": ["C++", "New York"]},
            "c++ in NEW YORK, new yorker",
            "c++|in|new york|new|yorker",
        ),
        ({"user_words": ["蓝瘦", "蓝瘦香菇"], "tokens": "word"}, "蓝瘦香菇蓝瘦", "蓝瘦香菇|蓝瘦"),
        ({"user_words": ["ab" * 2000]}, "x " + "ab" * 2000, "x|" + "ab" * 2000),
        ({"stop_words": ["the"], "ngram_range": (1, 2)}, ["The", "A b", "", "c!"], "a b|c!|a b c!"),
        ({}, 110, "110"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_tokenize_examples(options, text, expected):
    assert tb.TextNB(**options).tokenize([text]) == [expected.split("|")]
