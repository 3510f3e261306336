"""Parsing and writing of BIF, XMLBIF and Hugin NET."""

import gzip
import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallybayes as tb
from tallybayes.network.formats import files

SUFFIXES = [".bif", ".xml", ".net"]
BIF = """network n { property "example"; }
variable rain { type discrete [ 2 ] { yes, no }; } // a comment
variable wet { type discrete [ 3 ] { <5, "5 to 9", a/b }; property position = (1, 2); }
probability ( rain ) { table 0.2, 0.8; }
probability ( wet | rain ) { /* out of order */
  (no) 0.7, 0.2, 0.1;
  (yes) 0.1, 0.3, 6e-1;
}
"""
NET = """net { name = "a \\"b\\"; }"; } % a comment
node rain { states = ("yes" "no"); position = (1 2); }
discrete node wet { states = ("<5" "5 to 9" "a/b"); }
potential (rain) { data = (0.2 0.8); }
potential (wet | rain) { data = ((0.1 0.3 0.6) % rain=yes
  (0.7 0.2 0.1)); }
"""
XML = """<?xml version="1.0"?>
<BIF VERSION="0.3"><NETWORK><NAME>n</NAME>
<VARIABLE TYPE="nature"><NAME>rain</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME></VARIABLE>
<VARIABLE><NAME>wet</NAME><OUTCOME>&lt;5</OUTCOME><OUTCOME>5 to 9</OUTCOME><OUTCOME>a/b</OUTCOME>
</VARIABLE><DEFINITION><FOR>rain</FOR><TABLE>0.2 0.8</TABLE></DEFINITION>
<DEFINITION><FOR>wet</FOR><GIVEN>rain</GIVEN><TABLE>0.1 0.3 0.6 <!-- rain
-->
0.7 0.2 0.1</TABLE></DEFINITION></NETWORK></BIF>
"""
BIF_ROWS = "(no) 0.7, 0.2, 0.1;\n  (yes) 0.1, 0.3, 6e-1;"
# Every block of these two matches the fast path.
SIMPLE_BIF = """network "n" { // example
}
variable a { type discrete [2] {x, "y"}; } variable b { type discrete [1] {z}; }
probability (a) { table 0.2, 0.8; } probability (b | a) { (y) 1; (x) 1.0; }"""
SIMPLE_NET = """net { a = 1; }
node a { at = (1 2); states = (x "y"); label = "a"; } node b { states = (z); }
potential (a) { data = (0.2 0.8); } potential (b | a) { data = ((1) (1.0)); % y
}"""


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content):
        path = tmp_path / "network"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tb.read_network(path)

    return write_and_read


def assert_networks_equal(actual, expected):
    assert repr((actual.edges, actual.states)) == repr((expected.edges, expected.states))
    for node in expected.nodes:
        np.testing.assert_array_equal(actual.array(node), expected.array(node))


@pytest.mark.parametrize(
    "text",
    [
        BIF,
        NET,
        XML,
        "\n\n" + XML,
        BIF.replace("(no)", "default"),
        BIF.replace(BIF_ROWS, "table 0.1 0.7 0.3 0.2 0.6 0.1;").replace(
            "wet | rain", '"wet" "rain"'
        ),
    ],
    ids=["bif", "net", "xml", "xml after blank lines", "default row", "flat table"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_all_dialects_and_encodings_give_same_network(read_content, text, encoding):
    network = read_content(text.replace("\n", "\r\n").replace("rain", "天气").encode(encoding))
    assert network.edges == [("天气", "wet")]
    assert network.table("wet")["yes"] == {"<5": 0.1, "5 to 9": 0.3, "a/b": 0.6}
    assert network.array("wet")[1].tolist() == [0.7, 0.2, 0.1]


@pytest.mark.parametrize(
    ("text", "old", "new", "line", "reason"),
    [
        (BIF, "(no) 0.7, 0.2, 0.1;", "", 5, 'lacks the row for "no"'),
        (BIF, "(yes)", "(no)", 7, "already defined on line 6"),
        (BIF, "(yes)", "(maybe)", 7, '"maybe" is not a state of "rain"'),
        (BIF, "(yes)", "(yes, no)", 7, "names 2 state"),
        (BIF, "0.7,", "", 6, "needs 3 values, got 2"),
        (BIF, "0.7", "0.4", 6, 'the row for "no" sums to 0.7'),
        (BIF, "0.7", "nan", 6, 'found "nan"'),
        (BIF, "0.7", "1e999", 6, r"outside \[0, 1\]"),
        (BIF, "0.1;", "0.1", 7, 'expected ";"'),
        (BIF, "[ 3 ]", "[ 4 ]", 3, "declares 4 states"),
        (BIF, "| rain", "| rein", 5, 'Did you mean "rain"'),
        (BIF, "| rain", "| wet", 5, "twice"),
        (BIF, "yes, no", "yes, yes", 2, "more than one state"),
        (BIF, "variable wet", "variable rain", 3, "declared on line 2"),
        (BIF, "probability ( rain ) { table 0.2, 0.8; }", "", 2, "has no table"),
        (BIF, "( rain ) { table", "( rain | wet ) { default", 5, "cycle"),
        (BIF, "*/", "", 5, "comment is not terminated"),
        (BIF, '9"', "9", 3, "quoted string is not terminated"),
        (BIF, ";\n}\n", ";\n", 7, "the end of the file"),
        (BIF, "network n", "a,b", 1, "not the start of a network"),
        (NET, "0.7", "0.1", 6, "sums to 0.4"),
        (NET, "0.7", "", 5, "has 5 value"),
        (NET, "0.1));", "0.1);", 6, 'expected "\\)"'),
        (NET, "discrete node", "continuous node", 3, "continuous"),
        (NET, "data = (0.2 0.8);", "", 4, "no data"),
        (XML, "0.7", "0,7", 8, 'found "0,7"'),
        (XML, "0.7", "0.1", 8, "sums to 0.4"),
        (XML, "</GIVEN>", "", 8, "mismatched tag"),
        (XML, "<FOR>wet</FOR>", "", 6, "one <FOR>"),
        (XML, "nature", "decision", 3, "decision"),
        (XML, "<BIF ", '<!DOCTYPE BIF [<!ENTITY a "b">]><BIF ', 2, "entities"),
    ],
)
def test_parse_error_names_line_and_reason(read_content, text, old, new, line, reason):
    with pytest.raises(tb.InputError, match=f"network, line {line}: .*{reason}"):
        read_content(text.replace(old, new, 1))


@pytest.mark.parametrize("text", [BIF, NET, XML, SIMPLE_BIF, SIMPLE_NET], ids=range(5))
@pytest.mark.slow
def test_fast_path_changes_no_result_or_error(read_content, text, monkeypatch):
    def get_outcome(content):
        try:
            network = read_content(content)
        except tb.InputError as error:
            return str(error)
        return network.states, [network.table(node) for node in network.nodes]

    def disable_fast_path(file_format):
        return file_format._replace(parse=lambda content, _: file_format.parse(content, False))

    mutations = [text[:index] for index in range(len(text))]
    for index in range(len(text)):
        mutations += [text[:index] + new + text[index + 1 :] for new in ("", *",e_(")]
    fast_outcomes = list(map(get_outcome, mutations))
    monkeypatch.setattr(files, "FORMATS", list(map(disable_fast_path, files.FORMATS)))
    assert list(map(get_outcome, mutations)) == fast_outcomes


def test_size_limits_are_enforced(read_content, monkeypatch):
    names = [f"v{index}" for index in range(29)]
    text = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in names)
    with pytest.raises(tb.InputError, match="exceeds the limit of 30 parents"):
        read_content(text + f"probability ({' '.join(names)}) {{ default 0.5 0.5; }}")
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    with pytest.raises(tb.InputError, match="content exceeds the limit"):
        read_content(gzip.compress(b" " * 2000))


def test_file_errors_raise_input_error(read_content, tmp_path):
    with pytest.raises(tb.InputError, match="truncated"):
        read_content(gzip.compress(BIF.encode())[:-9])
    with pytest.raises(tb.InputError, match="cannot be read"):
        tb.read_network(tmp_path / "absent.bif")
    with pytest.raises(tb.InputError, match="must end in"):
        read_content(BIF).save(tmp_path / "network.txt")


@pytest.mark.parametrize("text", [BIF, NET, XML], ids=["bif", "net", "xml"])
def test_mutated_file_loads_or_reports_line(read_content, text):
    rng = random.Random(0)
    tokens = re.findall(r"\w+|.", text, re.DOTALL)
    replacements = [*tokens, *'"\\%&\x7f-', "/*", "1e999", "default", "table"]
    replacements += ["tallybayes_names", "天"]
    loaded_count = 0
    for _ in range(700):
        mutated = list(tokens)
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(mutated))
            inserted = rng.choices(replacements, k=rng.randint(0, 2))
            mutated[start : start + rng.randint(0, 3)] = inserted
        try:
            network = read_content("".join(mutated))
        except tb.InputError as error:
            assert re.search(r", line \d+: ", str(error))
            continue
        loaded_count += 1
        assert all(np.allclose(network.array(node).sum(axis=-1), 1) for node in network.nodes)
    assert 0 < loaded_count < 700


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".bif.gz", ".xmlbif.gz", ".NET.GZ"])
def test_round_trip_keeps_text_and_type_of_names(tmp_path, suffix):
    data = {
        "天气": ["晴", "雨"],
        "a b": ["(0, 5]", "(5, 9]"],
        "n": [10, 20],
        "table": [True, False],
    }
    network = tb.BayesianNetwork([("天气", "a b"), ("n", "a b"), ("n", "table")]).fit(data)
    path = tmp_path / f"network{suffix}"
    network.save(path)
    loaded = tb.read_network(path)
    assert_networks_equal(loaded, network)
    assert list(loaded.query("n", {"天气": "晴", "a b": "(0, 5]"})) == [10, 20]
    assert loaded.marginals({"n": 20})["n"] == {10: 0, 20: 1}
    assert loaded.sample(5)["n"].dtype.is_integer()


NAMES = st.text(max_size=4) | st.integers() | st.floats(-1e30, 1e30)
NAME_LISTS = st.lists(NAMES, min_size=2, max_size=3, unique_by=(str, lambda name: name))


@given(NAME_LISTS, NAME_LISTS, st.sampled_from(SUFFIXES))
def test_arbitrary_names_round_trip(tmp_path_factory, variables, states, suffix):
    path = tmp_path_factory.getbasetemp() / f"arbitrary{suffix}"
    parent, child = variables[:2]
    tables = {parent: np.eye(len(states))[0], child: np.eye(len(states))}
    network = tb.BayesianNetwork([(parent, child)], tables, states=dict.fromkeys(tables, states))
    network.save(path)
    assert_networks_equal(tb.read_network(path), network)


def test_public_networks_load_and_round_trip(shared, tmp_path):
    directory = shared / "data" / "networks"
    paths = sorted(directory.iterdir())
    assert len(paths) >= 20
    for index, path in enumerate(paths):
        network = tb.read_network(path)
        copy_path = tmp_path / f"copy{SUFFIXES[index % 3]}"
        network.save(copy_path)
        assert_networks_equal(tb.read_network(copy_path), network)
    alarm = tb.read_network(directory / "aima-alarm.xml")
    assert alarm.query("B", {"J": True, "M": True})["true"] == pytest.approx(0.284, abs=5e-4)
    for name in "chest_clinic_hugin.net", "asia_unbbayes.net":
        assert tb.read_network(directory / name).query("D")["yes"] == pytest.approx(0.436, abs=5e-4)
