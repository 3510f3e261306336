"""The model decides the encoding of a file that is valid in several."""

import pytest

from tallybayes.tables import ColumnSpec, read_source

TRAINING_CSV = "sex,y\n男,a\n女,b\n"


def read_cell(text, encoding, **kwargs):
    return read_source(f"sex,y\n{text},b\n".encode(encoding), **kwargs).frame["sex"][0]


@pytest.mark.parametrize(("text", "encoding"), [("女", "gbk"), ("女", "utf-8"), ("男生", "utf-8")])
def test_training_encoding_applies_unless_the_file_is_chinese_utf8(text, encoding):
    input_schema = read_source(TRAINING_CSV.encode("gbk")).input_schema
    assert read_cell(text, encoding, input_schema=input_schema) == text


@pytest.mark.parametrize("training_encoding", ["gbk", "utf-8"])
@pytest.mark.parametrize(("text", "encoding"), [("女", "gbk"), ("café", "utf-8")])
def test_known_categories_determine_the_encoding(training_encoding, text, encoding):
    input_schema = read_source(TRAINING_CSV.encode(training_encoding)).input_schema
    column_specs = {"sex": ColumnSpec("category", ("男", "女", "café"))}
    assert read_cell(text, encoding, input_schema=input_schema, column_specs=column_specs) == text


def test_utf8_file_is_not_decoded_with_a_single_byte_training_encoding():
    input_schema = read_source("sex,y\nféminin,a\nmâle,b\n".encode("cp1252")).input_schema
    assert read_cell("café", "utf-8", input_schema=input_schema) == "café"
