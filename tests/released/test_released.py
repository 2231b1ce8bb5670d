"""Version 1 of every format, and the released interfaces.

Commit 4020d71 wrote all that is in files/, from studies.py, side_rooms.py and interface.py.
Never write those files again.
"""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import del_opt as do
from del_opt.files.dicts import structure_to_dict
from tests.released import interface, side_rooms, studies

FILES = Path(__file__).parent / "files"
VALUES = json.loads((FILES / "values.json").read_text())


@pytest.mark.parametrize("suffix", ["json", "npz", "csv"])
@pytest.mark.parametrize("name", VALUES["models"])
def test_models_open_whole(name, suffix):
    loaded, built = do.load(FILES / f"model_{name}.{suffix}"), studies.models()[name]
    assert loaded == built
    assert (loaded.precision, loaded.notes) == (built.precision, built.notes)
    assert do.regret_constant(loaded, method="partial").value == pytest.approx(VALUES["models"][name], rel=1e-9)


@pytest.mark.parametrize("suffix", ["json", "npz"])
def test_structures_open_whole(suffix):
    loaded = do.load_structures(FILES / f"model_labelled.{suffix}")
    assert list(loaded) == list(studies.structures())
    for name, built in studies.structures().items():
        assert structure_to_dict(loaded[name]) == structure_to_dict(built)


def test_a_result_keeps_its_keys_and_values():
    now = do.regret_constant(studies.models()["labelled"]).to_dict()
    for key, value in json.loads((FILES / "result.json").read_text()).items():
        if key == "version":
            assert now[key] >= value
        elif key == "tie_tol":
            assert 0 < now[key] < 10 * value
        elif key in ("gaps", "rates", "shares", "duals") or isinstance(value, float):
            assert np.array(now[key], float) == pytest.approx(np.array(value, float), rel=1e-9, nan_ok=True), key
        else:
            assert now[key] == value


@pytest.mark.parametrize("name", VALUES["certificates"])
def test_certificates_verify_and_their_brackets_hold(name):
    verdict = do.verify(FILES / f"certificate_{name}.json", studies.budget() if name == "convex" else None)
    assert verdict, verdict.failures
    lower, value = VALUES["certificates"][name]
    method = {"method": "partial"} if name == "partial" else {}
    now = do.regret_constant(**studies.questions()[name], **method)
    assert now.status is do.Status.SOLVED
    assert now.lower <= value * (1 + 1e-9)
    assert lower <= now.value * (1 + 1e-9)


def test_a_store_resumes_with_nothing_solved_again(tmp_path):
    store = shutil.copy(FILES / "store.jsonl", tmp_path)
    assert do.sweep(studies.swept, studies.POINTS, "partial", store=store).value.tolist() == VALUES["store"]
    assert Path(store).read_bytes() == (FILES / "store.jsonl").read_bytes()


def stored_values(name):
    lines = (FILES / name).read_text().splitlines()[1:]
    return [row["value"] for line in lines for row in json.loads(line)["rows"]]


def test_a_store_with_no_partial_rows_is_served_as_it_is(tmp_path):
    store = shutil.copy(FILES / "store_ergodic.jsonl", tmp_path)
    table = do.sweep(side_rooms.side_room, side_rooms.ERGODIC_POINTS, side_rooms.METHODS, store=store)
    assert table.value.tolist() == stored_values("store_ergodic.jsonl")
    assert Path(store).read_bytes() == (FILES / "store_ergodic.jsonl").read_bytes()


def test_partial_rows_are_solved_again_aloud_and_stay_within_reach(tmp_path):
    store = Path(shutil.copy(FILES / "store_partial.jsonl", tmp_path))
    before = store.read_bytes()
    old = stored_values("store_partial.jsonl")

    def resumed(methods):
        return do.sweep(side_rooms.side_room, side_rooms.POINTS, methods, store=store)

    with warnings.catch_warnings(action="error"), pytest.raises(do.DelOptWarning):
        resumed(side_rooms.METHODS)
    assert store.read_bytes() == before

    with pytest.warns(do.DelOptWarning, match=r"2 row\(s\) of the store .* solved again.*'partial'"):
        table = resumed(side_rooms.METHODS)
    assert table.kind.tolist() == ["exact", "upper estimate"] * 3
    assert table.value[0] == pytest.approx(4.238, abs=1e-3)
    assert table.value[2:4].tolist() == old[2:]
    assert f"{old[0]!r} here (partial bound)" in table.notes[0]
    assert f"{old[1]!r} here (unproved)" in table.notes[1]
    assert store.read_bytes().startswith(before)

    partial = resumed(["partial", "envelope"])
    assert (partial.method[0], partial.value[0], partial.upper[0]) == ("partial", old[0], np.inf)
    assert "An earlier del_opt stored this row" in partial.notes[0]

    finished = store.read_bytes()
    with warnings.catch_warnings(action="error"):
        assert resumed(side_rooms.METHODS).equals(table)
    assert store.read_bytes() == finished


@pytest.mark.parametrize("name", VALUES["agents"])
def test_agents_keep_their_samples_and_go_on(name):
    agent = do.DEL.load(FILES / f"agent_{name}.npz", studies.oracles()[name])
    assert agent.counts.tolist() == VALUES["agents"][name]
    do.simulate(studies.models()["labelled"], agent, 1000, seed=1)
    assert (agent.steps, agent.policy.tolist()) == (3000, [1, 1])


@pytest.fixture(scope="module")
def current():
    return interface.interface()


@pytest.fixture(params=[FILES, FILES.parent / "b187e49" / "files"], ids=["4020d71", "b187e49"])
def released(request):
    return json.loads((request.param / "interface.json").read_text())


# No released manual for users names these, and all but one took an object that has no public name.
INTERNAL_TO_WITNESS = {"distance_from_structure", "excess", "flaw", "flaw_in_laws", "information"}
# Nor this one, by which the agent chose its algorithm from the methods that a subclass overrode.
INTERNAL_TO_ORACLE = {"is_unchanged"}


def accepts_the_same_calls(new, old):
    def by_position(parameters):
        return [each for each in parameters if each[1].startswith("POSITIONAL")]

    added = [each for each in new if each not in old]
    return (
        all(each in new for each in old)
        and by_position(new)[: len(by_position(old))] == by_position(old)
        and all(default is not None or kind.startswith("VAR") for _, kind, default in added)
    )


def test_functions_take_the_released_calls(current, released):
    for name, old in released["functions"].items():
        assert accepts_the_same_calls(current["functions"][name], old), name


def test_classes_keep_their_members_and_bases(current, released):
    for name, members in released["classes"].items():
        for member, old in members.items():
            if name == "Witness" and member in INTERNAL_TO_WITNESS:
                continue
            if name == "Oracle" and member in INTERNAL_TO_ORACLE:
                continue
            new = current["classes"][name][member]
            assert accepts_the_same_calls(new, old) if isinstance(old, list) else new == old, (name, member)
    for name, bases in released["bases"].items():
        assert set(bases) <= set(current["bases"][name]), name


def test_commands_keep_their_flags(current, released):
    for command, options in released["commands"].items():
        for name, new in current["commands"][command].items():
            assert name in options or not new["required"], (command, name)
        for name, old in options.items():
            new = current["commands"][command][name]
            assert set(old["flags"]) <= set(new["flags"]), (command, name)
            assert (new["default"], new["required"]) == (old["default"], old["required"]), (command, name)
