"""Agreement and file exchange with pyAgrum and pgmpy."""

from itertools import pairwise

import numpy as np
import pytest

import tallybayes as tb


@pytest.fixture
def pyagrum():
    return pytest.importorskip("pyagrum")


@pytest.fixture
def pgmpy_io():
    pytest.importorskip("pgmpy", minversion="1.1")
    return pytest.importorskip("pgmpy.readwrite")


@pytest.fixture(params=["asia", "escaped names"])
def network(request, asia):
    if request.param == "asia":
        return asia
    data = {
        "天气": ["晴", "雨", "晴", "晴"],
        "a b": ["(0, 5]", "(5, 9]", '<&">', "table"],
        "node": [10, 20, -1, 10],
        "x": [0.5, 1.5, 0.5, 0.5],
        "default_rate": ["0-3_days", "1_e5", "a-b.c", "007"],
        "my_table": ["variable_1", "probability_2", "node_3", "potential_4"],
        "node_variable": ["default_1", "table_2", "e1", "data_4"],
        "probability_potential": ["a", "states_b", "property_c", "network_d"],
    }
    edges = [("天气", "a b"), ("node", "a b"), *pairwise(list(data)[3:])]
    return tb.BayesianNetwork(edges, nodes=data).fit(data, alpha=1e-6)


def save_network(network, directory, suffix):
    path = str(directory / f"network{suffix}")
    network.save(path)
    return path


@pytest.mark.parametrize(
    "name", ["child", "insurance", "alarm", "hepar2", "andes", "pigs", "water"]
)
def test_marginals_match_pyagrum(pyagrum, shared, tmp_path, name):
    network = tb.read_network(shared / "data" / "networks" / f"{name}.bif.gz")
    engine = pyagrum.LazyPropagation(pyagrum.loadBN(save_network(network, tmp_path, ".bifxml")))
    evidence = network.sample(1, seed=0).select(network.nodes[::-6]).row(0, named=True)
    states = network.states
    engine.setEvidence({node: states[node].index(state) for node, state in evidence.items()})
    for node, posterior in network.marginals(evidence).items():
        expected = engine.posterior(node).toarray()
        np.testing.assert_allclose(list(posterior.values()), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("suffix", [".bif", ".bifxml", ".net"])
def test_pyagrum_reads_saved_files(pyagrum, network, tmp_path, suffix):
    peer = pyagrum.loadBN(save_network(network, tmp_path, suffix))
    peer_names = {node: peer.variable(index).name() for index, node in enumerate(network.nodes)}
    for node, peer_name in peer_names.items():
        axes = [peer_name, *(peer_names[parent] for parent in reversed(network.parents(node)))]
        table = peer.cpt(peer_name).reorganize(axes).toarray()
        np.testing.assert_allclose(table, network.array(node), atol=1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("suffix", "format_name"), [(".bif", "BIF"), (".xml", "XMLBIF"), (".net", "NET")]
)
def test_pgmpy_reads_saved_files(pgmpy_io, network, tmp_path, suffix, format_name):
    reader_class = getattr(pgmpy_io, f"{format_name}Reader")
    peer = reader_class(save_network(network, tmp_path, suffix)).get_model()
    assert peer.check_model()
    for node, peer_name in zip(network.nodes, peer.nodes, strict=True):
        table = np.moveaxis(peer.get_cpds(peer_name).values, 0, -1)
        np.testing.assert_allclose(table, network.array(node))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("suffix", "format_name"), [(".bif", "BIF"), (".bifxml", "XMLBIF"), (".net", "NET")]
)
def test_files_written_by_peers_load(pyagrum, pgmpy_io, asia, tmp_path, suffix, format_name):
    source_path = save_network(asia, tmp_path, suffix)
    pyagrum_path = str(tmp_path / f"pyagrum{suffix}")
    pyagrum.saveBN(pyagrum.loadBN(source_path), pyagrum_path)
    pgmpy_path = str(tmp_path / f"pgmpy{suffix}")
    pgmpy_model = getattr(pgmpy_io, f"{format_name}Reader")(source_path).get_model()
    getattr(pgmpy_io, f"{format_name}Writer")(pgmpy_model).write(pgmpy_path)
    for path in source_path, pyagrum_path, pgmpy_path:
        joint = tb.read_network(path).query(asia.nodes)
        assert joint == pytest.approx(asia.query(asia.nodes), abs=1e-6)
