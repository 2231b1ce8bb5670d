"""No edit of a certificate makes `verify` accept a false claim."""

import json
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.optimize import linprog

import del_opt as do
from del_opt.constants.engine.flows import balancing_cost, positive_flow
from del_opt.constants.routes.travelling import network_of
from del_opt.formulations.question import Question
from tests import proof_cases
from tests.released import studies as first_studies
from tests.released.b187e49 import studies
from tests.travelling_cases import case

EXTREMES = [0.0, -1.0, 1e-300, 5e-324, 1e-17, 1e17, -1e17, 1e154, 1e300, -1e300, 1.7e308]
NOISY_ROOM = do.MDP([[[1, 0], [0, 1]], [[1, 0], [1, 0]]], [[0.6, 0.3], [0.4, 0.2]], reward_model=do.Gaussian(0.5))
COUNTS = NOISY_ROOM.replace(rewards=[[3.0, 0.0], [2.0, 1.0]], reward_model=do.Poisson())
QUESTIONS = {
    **{name: each for name, each in studies.questions().items() if name not in ("sparse", "dropped-partial")},
    **{name: first_studies.questions()[name] for name in ("gaussian-lipschitz", "candidates", "convex", "tied")},
    "noisy-boxes": {"mdp": NOISY_ROOM},
    "noisy-potential": {"mdp": NOISY_ROOM, "method": "envelope"},
    "joint-boxes": {"mdp": do.MDP(studies.SIDE_ROOM, studies.SIDE_PAY, reward_model=do.Joint())},
    "count-boxes": {"mdp": COUNTS},
    "count-cycles": {"mdp": COUNTS, "structure": do.KnownTransitions()},
    **proof_cases.questions(),
}


@cache
def solved(name):
    """The certificate, and a bracket on K."""
    question = QUESTIONS[name]
    return do.regret_constant(**question).certificate(), do.regret_constant(**question | {"method": "exact"})


def numbers_in(holder, kind=float):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, dict | list):
            yield from numbers_in(value, kind)
        elif isinstance(value, kind):
            yield holder, key


def edit(part, random):
    """Replace or scale one number of it, a few, or all."""
    places = list(numbers_in(part))
    share = random.choice([1 / max(len(places), 1), 0.3, 1])
    value = float(random.choice(EXTREMES))
    scales = random.random() < 0.4
    for holder, key in places:
        if random.random() < share:
            new = float(random.choice(EXTREMES)) if random.random() < 0.3 else value
            holder[key] = float(np.clip(holder[key] * new, -1.7e308, 1.7e308)) if scales else new


def renumber(part, random):
    """Move one of its indices a little."""
    places = list(numbers_in(part, int))
    if places:
        holder, key = places[random.integers(len(places))]
        holder[key] += int(random.choice([-1, 1, 2]))


def forged(document, truth, random):
    """One false end, with rates or weights that fit it, and then random edits of the rest of its proof."""
    document = deepcopy(document)
    flow = document.get("flow", {})
    factor = float(random.choice([0.98, 0.5, 1e-9, 0]))
    if random.random() < 0.6 or not document["witnesses"]:
        scale = factor * truth.lower / document["upper"]
        rates = (np.array(document["rates"]) * scale).tolist()
        document.update(lower=0, witnesses=[], upper=document["upper"] * scale, rates=rates)
        if flow and random.random() < 0.3:
            size = len(flow["duals"])
            other = [{"members": True}, {"potential": [0.1] * size}, {"boxes": [[0.1] * (size + 1)] * size}]
            flow = document["flow"] = {"duals": flow["duals"], **other[random.integers(3)]}
        parts = [{key: value for key, value in flow.items() if key != "duals"}] * 3 + [document["rates"]]
        multipliers = document["multipliers"]
        parts += [multipliers, *multipliers.values(), *multipliers.get("parameters", {}).values()] * 2
        if random.random() < 0.3:
            renumber(multipliers, random)
    else:
        scale = truth.upper / max(factor, 1e-12) / document["lower"]
        document.update(lower=document["lower"] * scale, upper=None)
        for witness in document["witnesses"]:
            witness["weight"] *= scale
        parts = [document["witnesses"], document["witnesses"][0], flow.get("duals", [])]
    for _ in range(random.integers(3)):
        edit(parts[random.integers(len(parts))], random)
    return document


def loaded(path, structure):
    """With its structure inside it, so that the verdict rests on the file's own multipliers."""
    return replace(do.Certificate.load(path), structure=structure)


@pytest.mark.many_cases
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
@pytest.mark.parametrize("name", QUESTIONS)
def test_no_edit_proves_a_false_claim(name, seed, tmp_path):
    certificate, truth = solved(name)
    path = tmp_path / "k.json"
    certificate.save(path)
    assert truth.lower > 0
    assert do.verify(loaded(path, certificate.structure))
    document = json.loads(path.read_text())
    random = np.random.default_rng(seed)
    for _ in range(25):
        forgery = forged(document, truth, random)
        if seed == 2:  # as in an older file, for which the solvers are asked
            forgery["multipliers"] = None
        path.write_text(json.dumps(forgery))
        try:
            verdict = do.verify(loaded(path, certificate.structure))
        except do.InputError:
            continue
        assert not verdict, path.read_text()


@pytest.mark.parametrize("name", ["boxes", "potential", "tied"])
@pytest.mark.parametrize("field", ["lower", "upper", "tie_tol", "rates"])
def test_nan_proves_nothing(name, field):
    certificate, _ = solved(name)
    assert not do.verify(replace(certificate, **{field: getattr(certificate, field) * np.nan}))


def test_an_overflow_in_a_box_proves_nothing():
    certificate, truth = solved("noisy-boxes")
    flow = certificate.flow._replace(
        upper=certificate.flow.upper._replace(entries=[np.array([1e300, 1e300, 1e-300])] * 2)
    )
    cheap = {"upper": 1.01e-9 * certificate.upper, "rates": 1e-9 * certificate.rates}
    assert truth.lower > 2
    assert not do.verify(replace(certificate, lower=0.0, witnesses=(), flow=flow, **cheap))


def test_a_joint_witness_cannot_pay_for_one_law_and_gain_by_another():
    certificate, _ = solved("observed")
    (witness,) = certificate.witnesses
    nearer = witness.outcomes._replace(probabilities=np.array([0.749, 0.251]))
    forgery = replace(witness, outcomes=nearer, weight=100.0)
    verdict = do.verify(replace(certificate, witnesses=(forgery,), lower=100.0, upper=np.inf))
    assert "not those of its outcomes" in str(verdict)


def test_nearly_free_cycles_cannot_hide_a_trip():
    p, r = np.zeros((4, 3, 4)), np.zeros((4, 3))
    nearly = 0.5 - 1e-10
    moves = (0, 0, 0, 0.5), (0, 1, 1, 0), (0, 2, 2, 0.5), (1, 1, 3, 0.5), (2, 0, 0, nearly), (3, 0, 1, nearly)
    for state, action, to, mean in moves:
        p[state, action, to], r[state, action] = 1, mean
    p[1, 0, :2], r[1, 0] = 0.5, 0.6
    k = do.regret_constant(do.MDP(p, r), do.KnownRewards() & do.KnownSupport(), tol=0.1)
    assert do.verify(k.certificate())
    rates, played = k.certificate().rates.copy(), p.any(axis=2)
    rates[[0, 2, 1, 3], [2, 0, 1, 0]] += 0.51e9 * rates[0, 1]
    rates[0, 1] *= 1e-3
    cost = float(rates[played] @ k.plan.gaps[played])
    assert cost < k.lower / 2
    assert "trips unpaid" in str(do.verify(replace(k.certificate(), lower=0.0, witnesses=(), upper=cost, rates=rates)))


@pytest.mark.parametrize("name", ["side_room", "corridor_6", "grid_3", "replacement_10", "six_arms"])
def test_the_charge_for_an_imbalance_covers_the_cheapest_repair(name):
    network = network_of(Question.checked(case(name), None, "exact", None))
    balance = network.drifts.T.toarray()
    flow = positive_flow(network)
    random = np.random.default_rng(0)
    for _ in range(5):
        rates = flow * (1 + 1e-5 * random.normal(size=len(flow)))
        repair = 1e-5 * linprog(network.gaps, A_eq=balance, b_eq=-1e5 * balance @ rates).fun
        charge = balancing_cost(network, rates, network.gaps @ rates)
        assert 0 < repair <= charge < 0.5 * network.gaps @ rates


@pytest.mark.parametrize(
    ("means", "tie_tol", "model"),
    [
        ([0.6, 0.51], 0.095, None),
        ([0.6, 0.599], 0.002, None),
        ([0.9, 0.89, 0.1], 0.02, None),
        ([6e-12, 5.9e-12, 0], 2e-13, do.Gaussian(1)),
        ([1e6, 1e6 - 0.05, 1e6 - 1], 0.06, do.Gaussian(1)),
    ],
)
def test_a_tie_that_rounding_does_not_explain_needs_trust(means, tie_tol, model):
    certificate = do.regret_constant(do.generators.bandit(means, reward_model=model), tie_tol=tie_tol).certificate()
    assert not do.verify(certificate)
    assert do.verify(certificate, trust_tolerances=True)


def test_so_does_a_precision_that_hides_the_room_above_the_best_reward():
    k = do.regret_constant(do.generators.bandit([0.998, 0.5]).replace(precision=1e-3))
    assert k.upper == 0
    assert not do.verify(k.certificate())
    assert do.verify(k.certificate(), trust_tolerances=True)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("shares", ["horizon 3, stationary, from state 0", "3 state(s) and 2 action(s)"]),
        ("discount", ["discount 0.8, from state 'on', ending at 'over'"]),
        ("dropped", ["average reward", "state(s) 1 dropped", "Gaussian with sigma 0.5"]),
        ("gaussian-lipschitz", ["state_points=[0.0, 1.0]", "L=0.9, L_action=1.5", "L_reward=0.7"]),
        ("theta", ["build=second_arm", "bounds=[0.0, 1.0]"]),
    ],
)
def test_the_verdict_states_the_whole_question(name, said):
    verdict = str(do.verify(solved(name)[0]))
    assert [each for each in said if each not in verdict] == []


def with_a_state_that_is_never_reached(seed, model):
    random = np.random.default_rng(seed)
    rows = np.pad(random.dirichlet(np.ones(2), (3, 2)), ((0, 0), (0, 0), (0, 1)))
    rewards = np.vstack([random.uniform(0.1, 0.4, (2, 2)), [1.0, 0.9]])
    return do.MDP(rows, rewards, reward_model=model), do.MDP(rows[:2, :, :2], rewards[:2], reward_model=model)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("structure", "model"),
    [
        *((None, model) for model in (do.Bernoulli(), do.Gaussian(0.5), do.Joint(), do.Poisson())),
        (do.KnownRewards(), do.Gaussian(0.5)),
        (do.Convex(lambda P, R: [R <= 1.5]), do.Gaussian(0.5)),
    ],
    ids=str,
)
def test_the_partial_bound_drops_the_same_states_as_k(structure, model, seed):
    mdp, reachable = with_a_state_that_is_never_reached(seed, model)
    partial = do.regret_constant(mdp, structure, "partial")
    assert partial.lower == pytest.approx(do.regret_constant(reachable, structure).value, rel=2e-4)
    assert do.verify(partial.certificate())
    if partial.lower:
        assert not partial.witnesses[0].to_mdp(mdp).dense_kernel()[:4, 2].any()
