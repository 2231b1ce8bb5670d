"""Tables and logs of costs are minimised."""

import numpy as np
import pandas as pd
import pytest

import del_opt as do
from tests.files.samples import FORMS, TABLE, VALUES, in_form, machine, played

COSTS = TABLE.rename(columns={"reward": "cost"})
LEAST = machine(-VALUES, reward_model=do.Bernoulli(-1, 0))


@pytest.mark.parametrize("form", FORMS)
def test_a_column_of_costs(form, tmp_path):
    source = in_form(COSTS, form, tmp_path)
    assert do.load(source) == do.load(source, columns={"reward": "cost"}) == LEAST
    assert "minimised" in do.load(source).notes[0]


def test_the_constant_is_that_of_one_minus_the_costs():
    assert do.regret_constant(do.load(COSTS)).value == pytest.approx(do.regret_constant(machine(1 - VALUES)).value)


def test_other_names_for_costs(tmp_path):
    losses = TABLE.rename(columns={"reward": "loss"})
    assert do.load(losses, columns={"cost": "loss"}) == do.load(TABLE, columns=list(COSTS)) == LEAST
    assert do.load(COSTS.rename(columns={"cost": "Costs"}), columns=list(TABLE)) == LEAST
    TABLE.to_csv(path := tmp_path / "bare.csv", header=False, index=False)
    assert do.load(path, columns={name: at for at, name in enumerate(COSTS)}) == LEAST
    for columns in (None, {"reward": "loss"}):
        with pytest.raises(do.InputError, match=r"columns=\{'cost': 'loss'\}"):
            do.load(losses, columns=columns)
    with pytest.raises(do.InputError, match="may hold minus the costs"):
        do.load(COSTS.assign(cost=-COSTS.cost), columns={"reward": "cost"}, reward_model=do.Bernoulli(-1, 0))


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_a_declared_range_is_that_of_the_costs(unit):
    scaled = COSTS.assign(cost=COSTS.cost * unit)
    for declared, negated in (
        (do.Bernoulli(0, 2 * unit), do.Bernoulli(-2 * unit, 0)),
        (do.Joint(-unit, 3 * unit), do.Joint(-3 * unit, unit)),
        (do.Gaussian(unit), do.Gaussian(unit)),
    ):
        assert do.load(scaled, reward_model=declared) == machine(-VALUES * unit, reward_model=negated)
    with pytest.raises(do.InputError, match="the range is that of the costs"):
        do.load(scaled, reward_model=do.Bernoulli(-unit, 0))
    with pytest.raises(do.InputError, match="negative rewards"):
        do.load(scaled, reward_model=do.Poisson())


def test_an_episode_that_is_over_costs_nothing():
    ending = COSTS.assign(done=COSTS.index == 2)
    assert do.load(ending, horizon=3, start="good").mdp.rewards[:2] == pytest.approx(-VALUES)
    with pytest.raises(do.InputError, match="costs run from 0 to"):
        do.load(ending, horizon=3, start="good", reward_model=do.Bernoulli(0.1, 1))


def test_both_a_reward_and_a_cost():
    both = TABLE.assign(cost=TABLE.reward)
    with pytest.raises(do.InputError, match="'cost' may hold costs"):
        do.load(both)
    assert do.load(both, columns={"cost": None}) == do.load(both, columns={"reward": "reward"}) == machine()
    assert do.load(both, columns={"reward": None}) == do.load(both, columns={"cost": "cost"}) == LEAST
    with pytest.raises(do.InputError, match="both a reward and a cost"):
        do.load(both, columns={"cost": "cost", "reward": "reward"})


def test_a_separate_table_of_costs():
    moves, by_pair = COSTS.drop(columns="cost"), COSTS.groupby(["state", "action"]).cost.first()
    for costs in (by_pair, by_pair.reset_index(), COSTS):
        assert do.load(moves, rewards=costs) == LEAST
    assert do.load(moves, rewards=by_pair.rename("spent"), columns={"cost": "spent"}) == LEAST
    assert do.load(COSTS, rewards=TABLE, columns={"cost": None}) == machine()
    assert do.load(TABLE, rewards=TABLE, columns={"reward": None}) == machine()
    for table, options, message in (
        (COSTS, {"rewards": TABLE}, "the transitions have the column 'cost'"),
        (moves, {"rewards": by_pair.rename("loss")}, "a column to minimise"),
        (moves, {"rewards": by_pair.unstack(), "columns": {"cost": "spent"}}, "neither table has"),
        (moves, {"rewards": TABLE.assign(cost=0.5)}, "may hold costs"),
    ):
        with pytest.raises(do.InputError, match=message):
            do.load(table, **options)


def test_a_log_of_costs(tmp_path):
    log = played().iloc[:, :4]
    costs = log.rename(columns={"reward": "cost"})
    by_hand = log.assign(reward=-log.reward)
    expected = do.estimate_mdp(by_hand, reward_model=do.Bernoulli(-2, 0)).mdp
    for given in (costs, do.load_log(in_form(costs, "csv", tmp_path))):
        assert do.estimate_mdp(given, reward_model=do.Bernoulli(0, 2)).mdp == expected
    resampled = do.resample_constant(by_hand, resamples=2, reward_model=do.Bernoulli(-1, 0))
    assert do.resample_constant(costs, resamples=2).interval == resampled.interval
    with pytest.raises(do.InputError, match="may hold costs"):
        do.load_log(log.assign(cost=np.arange(len(log))))


def test_costs_in_a_document_are_refused(tmp_path):
    np.savez(tmp_path / "m.npz", transitions=LEAST.transitions, costs=VALUES)
    pd.Series({"transitions": [[[1]]], "rewards": [0], "discount": 0.9}).to_json(tmp_path / "m.json")
    for name, message in (("m.npz", "minus the costs"), ("m.json", 'belongs in "episodes"')):
        with pytest.raises(do.InputError, match=message):
            do.load(tmp_path / name)
