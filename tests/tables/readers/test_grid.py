"""Header rows and summary rows, which CSV files and sheets have in common."""

import pytest

from tallybayes.tables import RowLocation, read_source, read_table

BODY = "name,size,left\na,2.5,0\nb,7.25,1\nc,3.5,0\nd,8,1\ne,1.75,1\n"
SENTENCES = [
    "Stopped working after a week and nobody answers the phone",
    "The zip broke on the very first day so I sent the thing back",
    "Does what it says and the battery lasts for the whole trip",
    "Stopped working after a week and nobody answers the phone",
]


@pytest.mark.parametrize(
    "footer",
    ["Total,23,3", "合计,23,", "Grand total:,23,0.6", ",23,3", "Total,23,3\nAverage,4.6,0.6"],
)
def test_summary_rows_are_skipped(write_file, footer):
    result = read_source(write_file(f"{BODY}{footer}\n"))
    assert result.frame["size"].to_list() == [2.5, 7.25, 3.5, 8, 1.75]
    assert result.get_raw_frame().height == 5
    assert [(item.code, item.details["row"]) for item in result.diagnostics] == [
        ("summary_rows", 7)
    ]


@pytest.mark.parametrize("last_row", ["Total,9,1", "Average,4,1", ",9,1", "f,23,3"])
def test_row_without_both_caption_and_sum_is_data(write_file, last_row):
    assert read_table(write_file(f"{BODY}{last_row}\n")).height == 6


def test_total_that_is_not_a_sum_is_reported(write_file):
    result = read_source(write_file(f"{BODY}Total,9,1\n"))
    assert [item.code for item in result.diagnostics] == ["unconfirmed_total"]


def test_total_confirms_the_summary_rows_below_it(write_file):
    assert read_table(write_file(f"{BODY}Total,23,3\nTotal with tax,27.6,\n")).height == 5


def test_category_named_total_is_data(write_file):
    text = "loss,cars\npart,1\npart,2\ntotal,3\npart,1\ntotal,4\n"
    assert read_table(write_file(text)).height == 5


def test_total_is_skipped_below_data_that_contains_its_caption(write_file):
    text = "film,awards\nHeat,2\nTotal Recall,1\nUp,4\nTotal,7\n"
    assert read_table(write_file(text))["film"].to_list() == ["Heat", "Total Recall", "Up"]


def test_subtotals_with_decimal_commas_are_skipped(write_file):
    text = "name;size\na;1,5\nb;2\nNorth Total;3,5\nc;4\nSouth Total;4\nGrand Total;7,5\n"
    result = read_source(write_file(text))
    assert result.frame.rows() == [("a", 1.5), ("b", 2), ("c", 4)]
    assert result.get_row_location(2) == RowLocation("row", 5)


def test_total_of_a_longer_table_is_skipped_in_its_last_part(write_file):
    text = "name,size\n" + "a,2\nb,3\n" * 60 + "Total,9000\n"
    assert read_table(write_file(text)).height == 120


def test_repeated_header_is_skipped(write_file):
    text = "color,ok\nred,yes\nblue,no\nred,no\n"
    assert read_table(write_file(text * 2), label="ok")["ok"].to_list() == ["yes", "no", "no"] * 2


@pytest.mark.parametrize("label", [None, "ok"])
@pytest.mark.parametrize("groups", ["id,size,,ok", "id,size,size,ok"])
def test_two_header_rows_are_joined(write_file, groups, label):
    text = f"{groups}\n,height,width,\n1,2.5,3,yes\n2,4.5,5,no\n"
    frame = read_table(write_file(text), label=label)
    assert frame.columns == ["id", "size height", "size width", "ok"]
    assert frame.height == 2


def test_groups_distinguish_duplicate_names(write_file):
    text = ",before,,after,\nid,min,max,min,max\n1,2,3,4,5\n2,3,5,7,9\n"
    expected = ["id", "before min", "before max", "after min", "after max"]
    assert read_table(write_file(text)).columns == expected


@pytest.mark.parametrize(
    "first_line", ["The parcel came two days late and the box was crushed", "Not what I ordered"]
)
def test_first_sentence_is_data(write_file, first_line):
    lines = [first_line, *SENTENCES]
    assert read_table(write_file("\n".join(lines), "texts.txt")).to_series().to_list() == lines


@pytest.mark.parametrize("name", ["review text", "What did you think of the product you ordered?"])
def test_name_or_question_above_sentences_is_a_header(write_file, name):
    assert read_table(write_file("\n".join([name, *SENTENCES]))).columns == [name]
