"""Under `Factored`, no proof shows more than is true: not a bound on a box, and not a forged certificate."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import rel_entr

import del_opt as do
from del_opt.constants.proofs.multipliers import TableTrees
from del_opt.constants.proofs.table_bounds import lift_of, of_rows
from del_opt.constants.separators.tables.batches import TableLifts
from del_opt.constants.separators.tables.bounds import Relaxation
from del_opt.constants.vetting import restated
from del_opt.divergences.box_tilts import box_around
from tests.factored_cases import random_case

CASE = random_case(5, (3, 3), n_rows=60)


@pytest.fixture(scope="module")
def certificate():
    found = do.regret_constant(CASE.mdp, CASE.structure & do.KnownRewards()).certificate()
    assert found.multipliers.tables.splits.any()
    return found


def with_trees(certificate, **changes):
    trees = certificate.multipliers.tables._replace(**changes)
    return replace(certificate, multipliers=certificate.multipliers._replace(tables=trees))


def cheaper(certificate, share=0.998):
    """A false upper end, with a lower one that is true."""
    return replace(certificate, rates=share * certificate.rates, upper=share * certificate.upper, lower=0.0)


@pytest.mark.parametrize(
    "case",
    [random_case(2, (2, 2, 2), n_rows=200), CASE, random_case(3, (3, 3, 3), n_rows=90, shared=True, zeros=0.2)],
    ids=["three coins", "three values", "several uses and zeros"],
)
def test_a_bound_is_below_the_lagrangian_all_over_its_box(case):
    question = do.regret_constant(case.mdp, case.structure & do.KnownRewards(), time_limit=0).programme.question
    setting = restated(question).setting
    lifts = TableLifts(question, question.liftable)
    tables = lifts.tables
    labels = sorted(case.tables)
    random = np.random.default_rng(0)
    rates = lifts.tables.rates(random.uniform(1, 5, len(setting.gaps)))
    n_points = 0
    for batch in (each.at([0]) for each in lifts.batches if each.slots):
        rows = batch.rows[:, 0]
        box = box_around(tables.chances[rows].T, tables.is_open[rows].T, rates.rows[rows])
        lift = lift_of(setting, tables, batch.pairs[0])
        for _ in range(8):
            price = random.uniform(0, 4) / batch.needs
            relaxed = Relaxation.of(lifts, batch, box.at(np.newaxis), rates, 1.0, None)
            [bound] = of_rows(lift, tables.chances, rates.rows, box.at(np.newaxis), price)[0] + price * lift.gap
            assert bound == pytest.approx(relaxed.bounds(price)[0][0], abs=1e-7)  # the search's own
            laws = (
                box.low + (1 - box.low.sum(axis=0)) * random.dirichlet(np.full(len(box.low), 0.7), (40, len(rows))).mT
            )
            for law in laws[(laws <= box.high).all(axis=(1, 2))][:6]:
                changed = {labels[row]: law[:, slot] for slot, row in enumerate(rows)}
                moved = (case.kernel(changed) - case.mdp.transitions).reshape(-1, case.mdp.n_states)[batch.pairs[0]]
                information = rates.rows[rows] @ [rel_entr(case.tables[key], new).sum() for key, new in changed.items()]
                assert bound <= information - price[0] * (moved @ setting.plan.bias - batch.needs[0]) + 1e-9
                n_points += 1
            place = random.integers(box.low.size)
            box = box.halves(place, random.uniform(box.low.flat[place], box.high.flat[place]))[random.integers(2)]
    assert n_points > 20


def test_the_first_box_holds_every_law_with_little_information():
    chances = np.array(list(CASE.tables.values())).T
    for rate in (1e-3, 3.0, 1e9):
        low = box_around(chances, chances > 0, np.full(chances.shape[1], rate)).low
        information = rate * (rel_entr(chances, low) + rel_entr(1 - chances, 1 - low))
        assert (information > 1).all()
        assert rate < 1e9 or (information < 1.1).all()


def test_the_file_holds_the_whole_proof(certificate, tmp_path, monkeypatch):
    certificate.save(tmp_path / "k.json")
    monkeypatch.delattr("del_opt.constants.provers.multipliers.multipliers_for")
    assert do.verify(tmp_path / "k.json")
    assert not do.verify(with_trees(certificate, **TableTrees()._asdict()))


def test_a_tree_is_needed_where_it_was_grown(certificate):
    trees = certificate.multipliers.tables
    leaves = trees.values[trees.splits == 0]
    for price in np.quantile(leaves, [0.1, 0.5, 0.9]):
        assert not do.verify(with_trees(certificate, splits=0 * trees.pairs, values=price + 0 * trees.pairs))


def test_no_edit_of_the_trees_proves_cheaper_rates(certificate):
    false = cheaper(certificate)
    trees = certificate.multipliers.tables
    random = np.random.default_rng(0)
    is_leaf = trees.splits == 0
    edits = [
        {},
        {"values": np.where(is_leaf, 1e300, trees.values)},
        {"values": np.where(is_leaf, -trees.values, trees.values)},
        {"values": np.where(is_leaf, trees.values, -5.0)},
        {"values": np.where(is_leaf, trees.values, 5.0)},
        {"values": trees.values * np.nan},
        {"values": trees.values[:-1]},
        {"splits": trees.splits[:-1], "values": trees.values[:-1]},
        {"splits": trees.splits * 1000},
        {"splits": 1 + trees.splits},
        {"pairs": trees.pairs[::-1]},
        {"pairs": trees.pairs[:1].repeat(len(trees.pairs))},
        {"pairs": trees.pairs + 10**6},
        {"shares": np.ones(3)},
        *({"values": trees.values * np.exp(0.05 * random.normal(size=len(is_leaf)))} for _ in range(4)),
    ]
    assert [edit for edit in edits if do.verify(with_trees(false, **edit))] == []
    assert not do.verify(replace(false, multipliers=None))  # The prover does its best.
    assert not do.verify(cheaper(certificate, 0.0))


def test_shares_cannot_hide_a_reward_that_is_free():
    mdp, structure, _ = random_case(1)
    linear = do.LinearRewards(np.dstack([mdp.rewards, np.random.default_rng(1).random((4, 2, 5))]))
    certificate = do.regret_constant(mdp, structure & linear).certificate()
    shares = certificate.multipliers.tables.shares
    assert do.verify(certificate)
    for forged in (shares, 0 * shares, 0.5 * shares, -shares, 1e12 * shares, 1e200 * shares):
        assert not do.verify(with_trees(cheaper(certificate), shares=forged))


def test_the_rates_of_a_smaller_structure_do_not_pass_for_a_larger_one():
    separate, shared = do.generators.sysadmin_structures(3).values()
    zero = do.regret_constant(do.generators.sysadmin(3), shared).certificate()
    assert do.verify(zero)
    assert not do.verify(zero, separate)
    assert not do.verify(zero, shared.parts[0])


@pytest.mark.parametrize("episodes", [{}, {"horizon": 3, "stationary": True}])
def test_a_witness_must_change_every_use_of_a_row_and_stay_a_product(episodes):
    mdp = do.generators.sysadmin(3)
    problem = do.Episodic(mdp, start=7, **episodes) if episodes else mdp
    certificate = do.regret_constant(problem, do.generators.sysadmin_structures(3)["separate tables"]).certificate()
    witness = max(certificate.witnesses, key=lambda each: len(each.pairs))
    own = witness.pairs == witness.lifted
    alone = replace(witness, pairs=witness.pairs[own], rows=witness.rows[own], means=witness.means[own])
    rows = witness.rows.copy()
    rows[own, np.flatnonzero(rows[own])[-4:]] += 1e-5 * np.array([1, -1, -1, 1])
    assert do.verify(replace(certificate, lower=0.0, witnesses=[witness]))
    for forged in (alone, replace(witness, rows=rows)):
        assert "outside the structure" in str(do.verify(replace(certificate, lower=0.0, witnesses=[forged])))
