import io
import json
import re
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from math import inf
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import del_opt as do
from del_opt._support.size_limits import active_limits, require_within


def refused_cheaply(call, message):
    tracemalloc.start()
    try:
        with pytest.raises(do.DelOptError, match=message):
            call()
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.fixture(autouse=True)
def readers_imported():
    """So that imports do not count as memory taken."""
    assert callable(do.load)


def test_limits_nest_and_are_restored_after_an_error():
    before = active_limits()
    with do.limits(states=2):
        with do.limits(states=inf):
            require_within("states", 10**30)
        require_within("states", 2)
        with pytest.raises(do.LimitError, match=r"3 states: the limit is 2.*limits\(states="), do.limits(pairs=50):
            do.generators.river_swim(3)
        assert active_limits()["pairs"] == before["pairs"]
    assert active_limits() == before


def test_a_thread_does_not_change_the_limits_of_another():
    block = do.limits(states=2)
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(block.__enter__).result()["states"] == 2
        assert active_limits()["states"] > 2
        thread.submit(block.__exit__, None, None, None).result()


@pytest.mark.parametrize("overrides", [{"sates": 5}, {"states": -1}, {"states": "many"}, {"states": float("nan")}])
def test_bad_limits_are_refused(overrides):
    with pytest.raises(do.InputError), do.limits(**overrides):
        pass


@pytest.mark.slow
def test_arrays_that_only_declare_a_huge_shape():
    refused_cheaply(lambda: do.MDP(sparse.coo_array((10**12, 10**11)), [0]), "states: the limit")
    refused_cheaply(lambda: do.MDP(np.broadcast_to(1.0, (10**5, 2, 10**5)), [0]), "dense array")
    refused_cheaply(lambda: do.from_mdptoolbox([sparse.coo_array((10**9, 10**9))], [0]), "states: the limit")
    refused_cheaply(lambda: do.from_quantecon([0], [[1]], [0], [10**9]), "pairs: the limit")


@pytest.mark.parametrize(
    ("n_states", "n_actions", "message"),
    [(10**12, 1, "states: the limit"), (1, 10**400, "pairs: the limit"), (4 * 10**6, 5, "only 1 outcomes")],
)
def test_a_tiny_sparse_file_that_declares_a_huge_shape(tmp_path, n_states, n_actions, message):
    columns = {"states": [0], "actions": [0], "next_states": [0], "probabilities": [1], "rewards": [0]}
    (tmp_path / "m.json").write_text(json.dumps({"outcomes": {"n_states": n_states, "n_actions": n_actions} | columns}))
    refused_cheaply(lambda: do.load(tmp_path / "m.json"), message)


@pytest.mark.parametrize(
    ("shape", "kind", "message"),
    [
        ((10**6, 4, 10**6), "<f8", "dense array"),
        ((5000, 4, 5000), "<f8", "declares the shape"),
        ((10**12, 0), "<U1", "dense array"),
        ((10**8,), "<U0", "declares the shape"),
    ],
)
def test_a_tiny_archive_that_declares_a_huge_shape(tmp_path, shape, kind, message):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": kind, "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        archive.writestr("transitions.npy", header.getvalue())
    refused_cheaply(lambda: do.load(tmp_path / "m.npz"), message)


def test_an_archive_counts_at_its_unpacked_size(tmp_path):
    np.savez_compressed(tmp_path / "m.npz", transitions=np.zeros(10**6))
    with do.limits(file_bytes=10**6):
        refused_cheaply(lambda: do.load(tmp_path / "m.npz"), "once unpacked")


@pytest.mark.parametrize("limit", ["file_bytes", "text_bytes"])
@pytest.mark.parametrize("name", ["m.json", "m.csv"])
def test_file_size(tmp_path, name, limit):
    do.save(do.generators.river_swim(), tmp_path / name)
    with do.limits(**{limit: 100}), pytest.raises(do.LimitError, match=f"{name}.*{limit}="):
        do.load(tmp_path / name)


@pytest.mark.parametrize("depth", [32, 100_000])
def test_nesting(tmp_path, depth):
    (tmp_path / "m.json").write_text('{"transitions": ' + "[" * depth + "]" * depth + "}")
    with pytest.raises(do.LimitError, match="nesting"):
        do.load(tmp_path / "m.json")


def test_a_method_past_its_limit_suggests_a_cheaper_way():
    mdp = do.generators.random_mdp(20_000, 2, successors=2)
    with pytest.raises(do.LimitError, match="Unstructured"):
        do.regret_constant(mdp, do.Lipschitz(np.arange(20_000), [0, 1]), "envelope")


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "file-formats.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+)` \| ([\d.e]+) \|", page, re.MULTILINE)
    assert {name: float(most) for name, most in rows} == active_limits()
