"""The checker of T*: its inequalities hold for MDPs drawn at random, and it refuses forgeries."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import del_opt as do
from del_opt.constants.engine.cutting_planes import Separator
from del_opt.constants.proofs.samples.bernstein import closed_form, confirmed
from del_opt.constants.proofs.samples.families import StepBoxes
from del_opt.constants.proofs.samples.forms import LiftProof
from del_opt.constants.proofs.samples.lagrangian import Lagrangian
from del_opt.constants.proofs.samples.problem import Problem
from del_opt.constants.proofs.setting import Setting
from del_opt.constants.proofs.shapes import Damaged
from del_opt.constants.samples import encloser, search
from del_opt.constants.samples.encloser import Encloser
from del_opt.constants.samples.lifting import Lifting
from del_opt.constants.samples.members import Members, family_in
from del_opt.constants.samples.problem import Identification
from del_opt.constants.samples.stages import InStages
from del_opt.generators import bandit, random_mdp, river_swim
from tests.identification import advantages, case, dense, divergences, mixed, values


def span_and_mixture():
    mdp = case("random_3x2")
    kernels = [mdp.transitions, random_mdp(3, 2, seed=5).transitions]
    return mdp, do.LinearMixture(kernels) & do.LinearRewards(np.dstack([mdp.rewards, np.tile([0, 1], (3, 1))]))


QUESTIONS = {
    "tree": lambda: do.sample_complexity(case("random_3x2"), discount=0.9, sampling="online", tol=1e-3),
    "one box": lambda: do.sample_complexity(random_mdp(11, 2, seed=1), discount=0.8, tol=0.05),
    "convex": lambda: do.sample_complexity(case("random_3x2"), do.KnownTransitions(), discount=0.9),
    "union": lambda: do.sample_complexity(bandit([0.5, 0.6, 0.52, 0.5]), do.Unimodal(), tol=1e-2),
    "family": lambda: do.sample_complexity(*span_and_mixture(), discount=0.9, tol=0.01),
    "members": lambda: do.sample_complexity(
        bandit([0.6, 0.5]), do.Candidates([bandit([0.6, 0.5]), bandit([0.4, 0.5])])
    ),
}


@cache
def certificate(name):
    return QUESTIONS[name]().certificate()


def with_information(own, **fields):
    return replace(own, samples=own.samples._replace(information=own.samples.information._replace(**fields)))


def for_the_checker(problem):
    return Problem(Setting(problem.mdp, problem.structure, problem.question.plan), problem.discount)


def refused(forged, why):
    return any(why in failure for failure in do.verify(forged).failures)


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_certificate_survives_its_file_and_no_better_end_does(name, tmp_path):
    certificate(name).save(tmp_path / "c.json")
    own = do.Certificate.load(tmp_path / "c.json")
    assert "<= T* <=" in do.verify(own).claim
    assert do.verify(tmp_path / "c.json")

    above = 1.001 * own.upper / own.lower
    assert refused(replace(own, lower=1.001 * own.lower), "below the lower end")
    heavier = [each._with(weight=above * each.weight) for each in own.witnesses]
    assert refused(replace(own, lower=above * own.lower, witnesses=heavier), "not feasible")
    assert refused(replace(own, upper=0.999 * own.upper), "above the upper end")
    fewer = replace(own, upper=own.upper / above, rates=own.rates / above)
    assert refused(fewer, "where 1 is needed") or refused(fewer, "leaves out")
    if own.samples.information.enclosure is not None:  # A wider one is sound, and leaves it to the multipliers.
        problem = Identification.checked(own.mdp, own.structure, own.samples.discount)
        narrowing = Encloser(problem, fewer.rates.ravel(), 1.0)
        for _ in range(10):
            narrowing.narrow()
        fewer = with_information(fewer, enclosure=narrowing.for_proof())
    assert refused(fewer, "where 1 is needed")
    for factor in (1 / above, 1e30):
        lifts = tuple(each.times(factor) for each in own.samples.information.lifts)
        assert refused(with_information(fewer, lifts=lifts), "where 1 is needed")


def test_a_proof_is_for_its_own_question():
    tree, convex, union = map(certificate, ("tree", "convex", "union"))
    assert not do.verify(replace(tree, samples=tree.samples._replace(discount=0.5)))
    assert refused(replace(tree, samples=tree.samples._replace(discount=1.0)), "out of range")
    assert refused(replace(tree, samples=tree.samples._replace(is_online=False)), "not feasible")
    assert refused(replace(convex, samples=convex.samples._replace(is_online=True, duals=np.zeros(3))), "not a flow")
    assert refused(replace(tree, structure=do.KnownTransitions()), "outside the structure")
    assert not do.verify(replace(convex, structure=do.Unstructured()))
    assert not do.verify(replace(union, structure=do.Unstructured()))
    assert not do.verify(replace(tree, samples=None))
    assert refused(replace(union, mdp=bandit([0.6, 0.6, 0.52, 0.5])), "tie")


def test_a_witness_must_beat_the_policy():
    own = certificate("tree")
    rows, means = own.mdp.dense_kernel(), own.mdp.rewards.ravel()
    first, *rest = own.witnesses
    short = first._with(
        rows=0.99 * first.rows + 0.01 * rows[first.pairs], means=0.99 * first.means + 0.01 * means[first.pairs]
    )
    assert refused(replace(own, witnesses=[short, *rest]), "still optimal")
    assert refused(replace(own, witnesses=[first._with(lifted=0), *rest]), "optimal or unavailable")
    assert refused(replace(own, witnesses=[first._with(rows=1.01 * first.rows), *rest]), "not a probability law")


def test_a_tree_must_cover_its_enclosure():
    own = certificate("tree")
    lifts = own.samples.information.lifts
    first, *rest = sorted(lifts, key=lambda each: -len(each.axes))
    one_leaf = first._replace(axes=np.zeros(1, int), middles=np.zeros(0), multipliers=first.multipliers[:4])
    for forged, why in [
        (one_leaf, "where 1 is needed"),
        (first._replace(axes=first.axes[:-1]), "ends before"),
        (first._replace(axes=np.append(first.axes, 0)), "goes on"),
        (first._replace(middles=first.middles + 10), "where 1 is needed"),
        (first._replace(multipliers=-first.multipliers), "negative multiplier"),
        (first._replace(multipliers=np.nan * first.multipliers), "not finite"),
    ]:
        assert refused(with_information(own, lifts=(forged, *rest)), why), why
    assert refused(with_information(own, lifts=tuple(rest)), "where 1 is needed")
    assert refused(with_information(own, parents=np.array([1, 0, 2])), "no tree")
    assert refused(with_information(own, parents=np.arange(3)), "no tree")


@pytest.mark.parametrize("name", ["tree", "one box"])
def test_an_enclosure_must_hold_the_value(name):
    own = certificate(name)
    within = own.samples.information.enclosure
    one_less = np.where(within.apart == within.apart.max(), 0.5, 1) * within.apart
    nothing = {"low": 0 * within.low, "high": 0 * within.high, "apart": 0 * within.apart}
    for forged, why in [
        ({"low": 0.5 * within.low}, "leaves out"),
        ({"high": 0.5 * within.high}, "leaves out"),
        ({"apart": one_less}, "leaves out"),
        ({"low": within.high, "high": within.low, "apart": -within.apart}, "leaves out"),
        (nothing, "leaves out"),
        (nothing | {"rise": 0.0, "fall": 0.0}, "leaves out"),
        (nothing | {"rise": -1.0, "fall": -1.0}, "leaves out"),
        ({"centre": 0 * within.centre}, "no distribution"),
        ({"apart": np.nan * within.apart}, "not finite"),
    ]:
        assert refused(with_information(own, enclosure=within._replace(**forged)), why), forged
    assert refused(with_information(own, enclosure=None), "no enclosure")


def test_a_tree_of_steps_must_reach_every_member_that_matters():
    own = certificate("family")
    tree = own.samples.information.steps
    flat = tree.basis.reshape(-1, 3) * [1, 1, 0]
    one_box = tree._replace(axes=np.zeros(1, int), middles=np.zeros(0))
    assert refused(with_information(own, steps=one_box._replace(basis=1e-9 * tree.basis)), "where 1 is needed")
    assert refused(with_information(own, steps=one_box), "where 1 is needed")
    assert refused(with_information(own, steps=tree._replace(basis=flat.ravel())), "does not span")
    assert refused(replace(own, structure=do.Unstructured()), "not affine")


@np.errstate(all="ignore")
def test_no_member_undercuts_the_bound_of_its_box():
    random = np.random.default_rng(0)
    mdp, structure = mixed()
    problem = Identification.checked(mdp, structure, 0.9)
    family = family_in(problem)
    members = Members(problem, family)
    rates = random.uniform(1, 10, 6)
    boxes = StepBoxes(for_the_checker(problem), family, rates)
    terms = members.directions.objective(rates)
    closest = 0
    nearest = family.step_to(do.sample_complexity(mdp, structure, discount=0.9, tol=0.1).witnesses[0].theta)
    for step in nearest * (1 + random.normal(scale=0.3, size=(100, 2))):
        rows, means = structure.build(family.theta_at(step))
        is_member = rows.min() > 0 and 0 < means.min() <= means.max() < 1
        if is_member and advantages(rows, means, problem.question.plan.policy, 0.9).max() > 1e-9:
            for below, above in random.random((6, 2, 2)) ** 4 * np.abs(nearest).max():
                bound = boxes.bound(step - below, step + above)
                assert members.bound(terms, step - below, step + above).value == pytest.approx(bound, rel=1e-6)
                closest = max(closest, bound / (rates @ divergences(mdp, rows, means).ravel()))
    assert 0.99 < closest <= 1


def test_every_branch_of_a_union_needs_its_proof():
    own = certificate("union")
    lifts = own.samples.information.lifts
    assert any(each.constraints for each in lifts)
    kept = tuple(each for each in lifts if not each.constraints or each.constraints[0].branch != 1)
    assert refused(with_information(own, lifts=kept), "where 1 is needed")


@pytest.mark.parametrize("damage", [{"discount": "0.9"}, {"is_online": 1}, {"information": []}, {"other": 0}])
def test_a_damaged_file_is_refused(damage, tmp_path):
    path = tmp_path / "c.json"
    certificate("convex").save(path)
    document = json.loads(path.read_text(encoding="utf-8"))
    path.write_text(json.dumps(document | {"samples": document["samples"] | damage}), encoding="utf-8")
    with pytest.raises(do.InputError):
        do.verify(path)


@pytest.mark.many_cases
@pytest.mark.parametrize("seed", range(6))
@np.errstate(all="ignore")
def test_no_drawn_mdp_escapes_the_enclosure_or_undercuts_a_bound(seed):
    random = np.random.default_rng(seed)
    mdp = random_mdp(3, 2, successors=2 + seed % 2, seed=seed) if seed % 3 else river_swim(3)
    mdp = mdp.replace(reward_model=do.Gaussian(0.3)) if seed > 3 else mdp
    problem = Identification.checked(mdp, do.Unstructured(), 0.7)
    policy = problem.question.plan.policy
    old_rows, old_means = dense(mdp)
    rates = random.uniform(1, 10, 6)
    checked = for_the_checker(problem)
    n_confusing = 0
    for _ in range(60):
        shares = random.random((2, 3, 2)) ** 4
        rows = old_rows + shares[0, ..., None] * (random.dirichlet(np.full(3, 0.3), (3, 2)) - old_rows)
        means = old_means + shares[1] * (random.random((3, 2)) - old_means)
        information = rates @ divergences(mdp, rows, means).ravel()
        narrowing = Encloser(problem, rates, information)
        for _ in range(3):
            narrowing.narrow()
        stated = narrowing.for_proof()
        within = confirmed(checked, rates, stated, information)
        change = values(rows, means, policy, 0.7) - values(old_rows, old_means, policy, 0.7)
        assert (change[:, None] - change <= within.apart + 1e-12).all()
        assert (within.low - change).max() <= (within.high - change).min()
        too_small = stated._replace(apart=0.99 * np.minimum(within.apart, np.ptp(change)).ravel())
        with pytest.raises(Damaged, match="leaves out"):
            confirmed(checked, rates, too_small, information)

        for pair in np.flatnonzero(advantages(rows, means, policy, 0.7) > 1e-9):
            n_confusing += 1
            lifting = Lifting(problem, pair, rates)
            multipliers = lifting.balanced(random.exponential(3) * (problem.shares_of(pair) + random.random(4) / 5))
            lagrangian = Lagrangian(checked, pair, rates)
            at_own_value = lagrangian.at(multipliers[None], change[None])[0]
            assert lifting.at(multipliers, change[None]).values[0] == pytest.approx(at_own_value)
            assert at_own_value <= information

            root = np.zeros(3, int)
            assert lagrangian.shown_by(LiftProof(pair, multipliers, root[:1]), within, root) <= at_own_value
            on_one_box = lagrangian.shown_by(LiftProof(pair, multipliers), within, root)
            assert lifting.on_enclosure(multipliers, narrowing.enclosure) == pytest.approx(on_one_box)
            assert on_one_box <= at_own_value
            in_closed_form = closed_form(checked, rates, within)[np.searchsorted(problem.rivals, pair)]
            assert narrowing.information(np.array([pair]))[0] <= in_closed_form <= information
    assert n_confusing > 2


def flattered(method, change):
    return lambda *arguments: change(method(*arguments))


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("name", "owner", "method", "change"),
    [
        ("tree", Lifting, "at", lambda found: found._replace(values=1.01 * found.values)),
        ("one box", Lifting, "on_enclosure", lambda bound: 1.06 * bound),
        ("one box", encloser, "spreads_of", lambda found: found._replace(variances=0.9 * found.variances)),
        ("family", Members, "bound", lambda found: found._replace(value=1.01 * found.value)),
    ],
)
def test_a_fault_in_the_searchs_arithmetic_is_caught(name, owner, method, change, monkeypatch):
    monkeypatch.setattr(owner, method, flattered(getattr(owner, method), change))
    faulty = QUESTIONS[name]().certificate()
    assert refused(faulty, "where 1 is needed") or refused(faulty, "leaves out")


BITES = {
    "FirstBound": (
        lambda: do.sample_complexity(case("random_3x2"), discount=0.9, time_limit=0),
        lambda t: t.upper < 500,
    ),
    "NearestModels": (lambda: do.sample_complexity(bandit([0.5, 0.45, 0.43])), lambda t: t.status == "solved"),
    "OneEnclosure": (QUESTIONS["one box"], lambda t: t.status == "solved"),
    "ThetaBranching": (QUESTIONS["family"], lambda t: t.status == "solved"),
    "ValueBranching": (QUESTIONS["tree"], lambda t: t.status == "solved"),
}


def test_every_separator_has_a_question():
    kinds = {*Separator.__subclasses__(), *InStages.__subclasses__()} - {InStages}
    own = {each.__name__ for each in kinds if each.__module__.startswith(search.__package__)}
    assert own == set(BITES)


@pytest.mark.parametrize("name", BITES)
def test_each_separator_is_needed(name, monkeypatch):
    solve, is_good = BITES[name]
    assert is_good(solve())
    monkeypatch.setattr(getattr(search, name), "start", lambda self, budget: ())
    monkeypatch.setattr(getattr(search, name), "is_done", lambda self: True)
    assert not is_good(solve())
