"""What the generators accept and refuse, their structures, and their sweeps from the command line."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest

import del_opt as do
from del_opt import generators
from tests.commands import run

# Each generator's arguments for an MDP, and other values of its θ.
FAMILIES = {
    "admission_control": ({"n_states": 4, "fee": 7, "uniformisation": 2}, {"arrival": 1.5, "service": 0.5}),
    "service_rate_control": ({"n_states": 3, "cost": [0, 2]}, {"arrival": 0.1, "services": [0.2, 0.9]}),
    "inventory": ({"censored": True}, {"demand": [0, 0.5, 0, 0, 0.25, 0.25]}),
    "machine_replacement": ({"n_states": 4, "cost": 3}, {"wear": [0, 1]}),
    "rooms": ({"layout": ["S.#", "..G"], "goal_reward": 0.5}, {"slip": 0}),
    "strens_chain": ({"n_states": 3}, {"slip": 0.7}),
    "corridor": ({"n_states": 3}, {"slip": 0.3, "near": 0.2, "far": 1}),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_a_structure_holds_the_generator_at_every_theta_and_pickles(name):
    fixed, moved = FAMILIES[name]
    make = getattr(generators, name)
    companion = getattr(generators, f"{name}_structures")
    assert inspect.signature(make).parameters == inspect.signature(companion).parameters

    structures = pickle.loads(pickle.dumps(companion(**fixed)))
    other = make(**fixed, **moved)
    for structure in structures.values():
        structure.check(other)
    np.testing.assert_allclose(structures["parametric"].family(other).theta, np.hstack([*moved.values()]), atol=1e-9)


def test_a_structure_refuses_another_known_argument():
    with pytest.raises(do.StructureError, match="not in Parametric"):
        generators.admission_control_structures()["parametric"].check(generators.admission_control(holding=0.02))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("admission_control", {"arrival": 3, "service": 4}, "raise uniformisation from 1 to at least"),
        ("admission_control", {"arrival": np.nan}, "arrival"),
        ("admission_control", {"n_states": 2.5}, "n_states"),
        ("service_rate_control", {"services": 0.4}, "at least two speeds"),
        ("service_rate_control", {"cost": [1, 2, 3]}, "one for each of the 2 speeds"),
        ("inventory", {"demand": 3}, "must list the chances"),
        ("inventory", {"demand": [3, 5, 2]}, "sum to 1, not 10"),
        ("inventory", {"demand": [1, 0]}, "always 0"),
        ("inventory", {"demand": [1.5, -0.5]}, "negative"),
        ("inventory", {"censored": "no"}, "True or False"),
        ("machine_replacement", {"wear": [0.7, 0.7]}, "at most 1"),
        ("rooms", {"layout": "S.?G"}, r"line 1 of the map has '\?' in cell 3"),
        ("rooms", {"layout": "S#G"}, "no goal of the map can be reached"),
        ("rooms", {"layout": "maps/two.txt"}, "read_text"),
        ("rooms", {"layout": [[0, 1]]}, "text of a map"),
        ("inventory", {"demand": {0.5: 0.5, 1: 0.5}}, "whole numbers"),
        ("rooms", {"layout": "S.."}, "no goal"),
        ("deep_sea", {"size": 1}, "size"),
        ("six_arms", {"ceiling": 1}, "ceiling"),
        ("strens_chain", {"slip": 1.5}, "slip"),
        ("corridor", {"far": "high"}, "far"),
        ("sysadmin", {"n": 1}, "n must"),
        ("sysadmin", {"topology": "tree"}, "'ring', 'star'"),
        ("sysadmin", {"reboot": 2}, "reboot"),
        ("puddle_world", {"size": 1}, "size"),
        ("puddle_world", {"radius": 0}, "radius"),
        ("puddle_world_structures", {"slip": 2}, "slip"),
        ("mountain_car", {"reward_model": 0.5}, "reward"),
    ],
)
def test_bad_arguments_are_refused(name, arguments, message):
    with pytest.raises(do.InputError, match=message):
        getattr(generators, name)(**arguments)


@pytest.mark.parametrize("name", [*sorted(FAMILIES.keys() - {"rooms"}), "deep_sea", "puddle_world", "mountain_car"])
def test_a_size_past_the_limits_is_refused(name):
    with pytest.raises(do.LimitError):
        getattr(generators, name)(10**10)


@pytest.mark.parametrize(
    "typed",
    ["S.#\r\n..G\r\n", "\ufeffs . X\n. . g", "\n\tS.#  \n\t..G\n\n", "S.#\n    ..G", ("S_W\n", "__G\n"), "S.\n..G"],
)
def test_a_map_may_be_typed_in_many_ways(typed):
    assert generators.rooms(typed) == generators.rooms(["S.#", "..G"])
    assert generators.rooms(np.array([[*"S.#"], [*"..G"]])) == generators.rooms(typed)


def test_demand_by_label_goes_by_its_units_and_not_its_order():
    counted = pd.Series([3, 3, 3, 1]).value_counts(normalize=True)
    assert generators.inventory(demand=counted) == generators.inventory(demand=[0, 0.25, 0, 0.75])


@pytest.mark.parametrize(
    "arguments",
    [
        "admission_control n_states=3 arrival=0.2,0.3",
        "service-rate-control n_states=3 services=[0.4,0.5],[0.4,0.6]",
        "inventory capacity=3 censored=true,false",
        "machine_replacement n_states=3 cost=0,1",
        'rooms layout=["S.G"],["S.",".G"]',
        "deep_sea size=2,3",
        "six_arms ceiling=6600,7000",
        "strens_chain slip=0.1,0.2",
        "corridor n_states=3,4",
        "puddle_world size=2,3 --structure unstructured --structure known-moves",
        "mountain_car size=3,4 --structure unstructured",
    ],
)
def test_each_generator_sweeps_from_the_command_line(arguments, tmp_path):
    output = tmp_path / "table.csv"
    assert run("sweep", *arguments.split(), "--method", "partial", "--output", output) == 0
    table = pd.read_csv(output)
    assert set(table.status) == {"solved"}
    assert (table.structure == "unstructured").sum() == 2


def test_a_sweep_reads_maps_from_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "map.txt").write_text("S.#\r\n..G\r\n", encoding="utf-8-sig")
    arguments = ["sweep", "rooms", "layout=map.txt", "--structure", "unstructured", "--method", "partial"]
    assert run(*arguments, "--output", "table.csv", "--store", "store.jsonl") == 0
    expected = do.regret_constant(generators.rooms("S.#\n..G"), method="partial").value
    assert pd.read_csv("table.csv").value.item() == pytest.approx(expected)

    (tmp_path / "map.txt").write_text("S..G")
    assert run(*arguments, "--store", "store.jsonl") != 0


def test_a_long_river_takes_memory_by_its_moves():
    with do.limits(dense_entries=10 * 20_000):
        river = do.generators.river_swim(20_000)
    assert river.is_sparse
    assert river.kernel[[2 * 777]].data.tolist() == [0.05, 0.55, 0.4]
    assert do.generators.river_swim(50).transitions.shape == (50, 2, 50)
