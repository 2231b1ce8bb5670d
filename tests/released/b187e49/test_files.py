"""Version 2 of every format, and versions 3 and 4 of certificates.

Commit b187e49 wrote all that is in files/, from studies.py and ../interface.py. Never write those files again.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import del_opt as do
from del_opt.episodic.problem import base_of
from tests.released.b187e49 import studies

FILES = Path(__file__).parent / "files"
VALUES = json.loads((FILES / "values.json").read_text())


def overlaps(k, lower, upper):
    return k.lower <= (upper or np.inf) * (1 + 1e-9) and lower <= k.upper * (1 + 1e-9)


@pytest.mark.parametrize("path", sorted(FILES.glob("model_*")), ids=lambda path: path.name)
def test_models_open_whole(path):
    name = path.stem.removeprefix("model_")
    loaded, built = do.load(path), studies.models()[name]
    assert loaded == built
    assert base_of(loaded).notes == base_of(built).notes
    assert overlaps(do.regret_constant(loaded), *VALUES["models"][name])


@pytest.mark.parametrize("suffix", ["json", "npz"])
def test_a_support_opens_whole(suffix):
    loaded = do.load_structures(FILES / f"model_horizon.{suffix}")["support"]
    assert (loaded.mask != studies.structures()["support"].mask).nnz == 0


def test_a_partial_bound_above_k_opens_and_is_found_false():
    certificate = do.Certificate.load(FILES / "certificate_dropped-partial.json")
    assert certificate.lower > VALUES["certificates"]["dropped"][1]
    assert not do.verify(certificate)


@pytest.mark.parametrize("name", [name for name in VALUES["certificates"] if name != "dropped-partial"])
def test_certificates_verify_and_their_brackets_hold(name):
    question = studies.questions()[name]
    verdict = do.verify(FILES / f"certificate_{name}.json", question["structure"] if "theta" in name else None)
    assert verdict, verdict.failures
    assert overlaps(do.regret_constant(**question), *VALUES["certificates"][name])


@pytest.mark.parametrize("name", ["theta", "start-law"])
def test_a_result_keeps_its_keys_and_values(name):
    now = do.regret_constant(**studies.questions()[name]).to_dict()
    stored = json.loads((FILES / f"result_{name}.json").read_text())
    assert set(stored) <= set(now)
    assert now["value"] == pytest.approx(stored["value"], rel=1e-4)
    assert now.get("episodes") == stored.get("episodes")


def test_a_store_resumes_with_nothing_solved_again(tmp_path):
    store = shutil.copy(FILES / "store.jsonl", tmp_path)
    assert do.sweep(studies.swept, studies.POINTS, store=store).value.tolist() == VALUES["store"]
    assert Path(store).read_bytes() == (FILES / "store.jsonl").read_bytes()


@pytest.mark.parametrize("name", VALUES["agents"])
def test_agents_keep_their_samples_and_go_on(name):
    problem, oracle = studies.agents()[name]
    agent = do.DEL.load(FILES / f"agent_{name}.npz", oracle)
    assert agent.counts.tolist() == VALUES["agents"][name]
    do.simulate(problem, agent, 1000, seed=1)
    assert agent.steps == agent.counts.sum() == 3000
