"""The `tallybayes network` commands."""

import io
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import tallybayes as tb


@pytest.fixture
def run_command(cli, asia):
    """A function that runs `tallybayes network ...` in a directory that contains asia.bif."""
    asia.save("asia.bif")
    return lambda arguments, code=0: cli("network", *arguments.split(), code=code)


def test_query_prints_each_kind_of_result(run_command):
    output = run_command("query asia.bif lung -e smoke=yes").out
    assert output.split()[:3] == ["lung", "yes", "0.100000"]
    assert "probability 0.500000" in run_command("query asia.bif -e smoke=yes").out
    marginals = run_command("query asia.bif -e smoke=yes --json").json["marginals"]
    assert marginals["bronc"]["yes"] == pytest.approx(0.6)
    joint = run_command("query asia.bif smoke lung --joint --json").json["joint"]
    assert joint[0] == {"states": ["yes", "yes"], "probability": pytest.approx(0.05)}
    explanation = run_command("query asia.bif --most-probable -e dysp=yes --json").json
    assert explanation["states"]["bronc"] == "yes"
    estimate = run_command("query asia.bif lung -e smoke=yes --samples 9999 --seed 1 --json").json
    assert estimate["marginals"]["lung"]["yes"] == pytest.approx(0.1, abs=0.02)


def test_query_parses_states_with_equals_signs_and_na_words(run_command):
    data = {"x=y": [">=7.5", "<7.5", "<7.5"], "n": ["None", "+", "+"], "k": [1, 2, 2]}
    network = tb.BayesianNetwork([("x=y", "k"), ("n", "k")]).fit(data)
    network.save("special.net")
    result = run_command("query special.net k -e x=y=>=7.5 -e n=None --json").json
    assert result["marginals"]["k"]["1"] == pytest.approx(2 / 3)
    run_command("sample special.net -n 30 --seed 0 -o rows.csv")
    frame = pl.read_csv(io.StringIO(run_command("query special.net k --data rows.csv").out))
    expected = network.predict_proba(network.sample(30, 0), "k")[:, 0]
    assert frame["p_1"].to_list() == pytest.approx(expected)


def test_sample_learn_and_convert_round_trip(run_command):
    run_command("sample asia.bif -n 5000 --seed 0 -o rows.csv")
    result = run_command("learn rows.csv -o new.xml --require smoke->lung --drop asia --json").json
    assert ["smoke", "lung"] in result["edges"]
    run_command("convert new.xml -o new.net.gz")
    network = tb.read_network("new.net.gz")
    assert [list(edge) for edge in network.edges] == result["edges"]
    assert network.query("lung", {"smoke": "yes"})["yes"] == pytest.approx(0.1, abs=0.02)
    assert run_command("learn rows.csv -o fixed.bif --edge tub->xray").out == "tub -> xray\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("query asia.bif -e smoke", "--evidence must have the form VARIABLE=STATE"),
        ("query asia.bif -e smoke=yes -e smoke=no", "two states"),
        ("query asia.bif --seed 1", "--seed requires --samples"),
        ("query asia.bif --joint --samples 5", "only one of --joint, --most-probable"),
        ("query asia.bif -o x.csv", "require --data"),
        ("query asia.bif --sheet first", "require --data"),
        ("query asia.bif --data rows.csv", "exactly one variable"),
        ("query asia.bif lung --data rows.csv", 'rows.csv, column "xray", row 3: "odd"'),
        (
            "learn rows.csv -o x.bif --edge smoke->xray --tabu 3",
            "--tabu 3 applies only to structure learning and cannot be combined with --edge.",
        ),
        ("learn rows.csv -o x.bif --require smoke", "parent->child"),
        ("learn rows.csv -o x.bif --drop smok", 'Did you mean "smoke"'),
        ("sample asia.bif -n -1", "--rows must be an integer of at least 0"),
        ("convert asia.bif -o asia.bif", "also an input"),
        ("draw asia.bif -o asia.doc", "must end in"),
    ],
)
def test_invalid_arguments_exit_with_message(run_command, arguments, message):
    Path("rows.csv").write_text("smoke,xray\nyes,no\nno,odd\n")
    assert message in run_command(arguments, code=2).err


def test_draw_writes_png(run_command):
    run_command("draw asia.bif -e smoke=yes -o asia.png")
    assert Path("asia.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "unneeded_modules"),
    [
        ("convert asia.bif -o asia.net", {"numba", "polars"}),
        ("query asia.bif lung", {"numba", "polars"}),
        ("sample asia.bif -o rows.csv", {"numba"}),
    ],
)
def test_command_skips_unneeded_imports(run_command, arguments, unneeded_modules):
    script = "import sys, tallybayes.cli as c; c.app(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", script, "network", *arguments.split()]
    modules = subprocess.check_output(command, text=True).split()
    assert not {"sklearn", *unneeded_modules}.intersection(modules)


def run_query_process(evidence):
    """Run the query in a process that cannot import Numba."""
    script = "import sys; sys.modules['numba'] = None; from tallybayes.cli import main; main()"
    command = [sys.executable, "-W", "error", "-c", script, "network", "query", "asia.bif"]
    command += ["--json", *(f"--evidence={name}={state}" for name, state in evidence.items())]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("evidence", [{}, {"xray": "yes", "smoke": "no"}])
def test_query_process_matches_library(run_command, asia, evidence):
    marginals = json.loads(run_query_process(evidence).stdout)["marginals"]
    expected = asia.marginals(evidence)
    assert marginals == {name: pytest.approx(expected[name], 1e-14) for name in expected}


def test_query_process_exits_with_2_for_impossible_evidence(run_command):
    process = run_query_process({"either": "no", "tub": "yes"})
    assert process.returncode == 2
    assert "impossible" in process.stderr
