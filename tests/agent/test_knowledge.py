"""An agent is given what its structure calls known, and nothing else of the MDP that it plays."""

import gc
from functools import reduce
from itertools import permutations
from operator import and_
from types import FunctionType, ModuleType, SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

import del_opt as do

KERNELS = np.array(
    [
        [[[0.9, 0.1], [0.2, 0.8]], [[0.5, 0.5], [0.1, 0.9]]],
        [[[0.6, 0.4], [0.7, 0.3]], [[0.3, 0.7], [0.8, 0.2]]],
    ]
)
FEATURES = np.array([[[1.0, 0.0], [0.0, 1.0]], [[0.5, 0.6], [0.9, 0.4]]])


def build(theta):
    return theta[0] * KERNELS[0] + (1 - theta[0]) * KERNELS[1], FEATURES @ theta[1:]


THETA = np.array([0.7, 0.3, 0.6])
TRUTH = do.MDP(*build(THETA))
OTHER = do.MDP(*build(np.array([0.2, 0.7, 0.1])))


class KnowsOneRow(do.Structure):
    splits = True

    def scope(self, n_states, n_actions):
        return do.Scope(sparse.csr_array([[True, True], [False, False]]), np.array([0, 1, 0, 0]), np.arange(4) != 2)


QUICK = {
    "unstructured": do.Unstructured(),
    "rewards": do.KnownRewards(),
    "transitions": do.KnownTransitions(),
    "known-support": do.KnownSupport(),
    "support": do.Support(np.ones((2, 2, 2), dtype=bool)),
    "tied": do.Tied([[0, 1], [2, 3]]),
    "linear-rewards": do.LinearRewards(FEATURES),
    "mixture": do.LinearMixture(KERNELS),
    "parametric": do.Parametric(build, [0.5, 0.4, 0.4], (0, 1)),
}
OTHERS = {
    "curved": do.Parametric(build, THETA, (0, 1), affine=False),
    "scope": KnowsOneRow(),
    "candidates": do.Candidates([OTHER, TRUTH]),
    "lipschitz": do.Lipschitz([0, 1], [0, 1], L=1.5),
    "unimodal": do.Unimodal(),
    "convex": do.Convex(lambda P, R: [R[0] <= R[2]]),
}
STRUCTURES = QUICK | OTHERS
POSINGS = {
    "horizon": {"horizon": 2},
    "stationary": {"horizon": 2, "stationary": True},
    "discount": {"discount": 0.7},
}


def structure_of(names):
    return reduce(and_, [STRUCTURES[name] for name in names])


def decoy(names):
    """An MDP that agrees with the truth only in what these structures call known."""
    rows = OTHER.dense_kernel()
    means = OTHER.rewards.flatten()
    if "scope" in names:
        rows[1] = TRUTH.dense_kernel()[1]
        means[2] = TRUTH.rewards.flat[2]
    transitions = TRUTH.transitions if "transitions" in names else rows.reshape(2, 2, 2)
    return do.MDP(transitions, TRUTH.rewards if "rewards" in names else means)


def by_hand(agent):
    return SimpleNamespace(reset=lambda state: None, play=agent.act, update=agent.observe)


def assert_plays_alike(names, steps, posing=None, preset="practical"):
    def posed(mdp):
        return mdp if posing is None else do.Episodic(mdp, start=0, **POSINGS[posing])

    def agent(known=None):
        return do.DEL(2, 2, do.Oracle(structure_of(names), known=known), preset, growth=1.0)

    simulated = do.simulate(posed(TRUTH), agent(), steps)
    assert simulated.oracle_failures == 0
    agents = [agent(posed(decoy(names)))]
    if posing is None and not {"rewards", "transitions", "known-support", "scope"} & set(names):
        agents.append(agent())
    for each in agents:
        assert np.array_equal(do.simulate(posed(TRUTH), by_hand(each), steps).visits, simulated.visits)


@pytest.mark.parametrize("name", STRUCTURES)
def test_simulate_plays_as_by_hand(name):
    assert_plays_alike([name], 300 if name in QUICK else 30)


@pytest.mark.many_cases
@pytest.mark.parametrize("names", list(permutations(QUICK, 2)), ids=" & ".join)
def test_so_does_every_order_of_two(names):
    assert_plays_alike(names, 100)


@pytest.mark.slow
@pytest.mark.parametrize(
    "names",
    [
        *permutations(["mixture", "linear-rewards", "support"]),
        *(
            order
            for other in ("scope", "candidates", "lipschitz", "convex")
            for name in ("rewards", "mixture", "linear-rewards", "parametric")
            for order in permutations([name, other])
        ),
    ],
    ids=" & ".join,
)
def test_so_do_the_dearer_intersections(names):
    assert_plays_alike(names, 12)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in STRUCTURES if name != "curved"])
def test_so_does_the_papers_algorithm(name):
    assert_plays_alike([name], 12, preset="experiment")


@pytest.mark.parametrize("posing", POSINGS)
@pytest.mark.parametrize(
    "names",
    [
        *(["unstructured"], ["rewards"], ["parametric"], ["transitions", "parametric"], ["parametric", "rewards"]),
        *(pytest.param([name], marks=pytest.mark.slow) for name in ["mixture", "linear-rewards", "tied", *OTHERS]),
    ],
    ids=" & ".join,
)
def test_so_do_episodes(names, posing):
    assert_plays_alike(names, 12 if names[0] in ("mixture", "linear-rewards", *OTHERS) else 100, posing)


def numbers_within(root):
    found, seen, waiting = [], set(), [root]
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, type | ModuleType | FunctionType):
            continue
        seen.add(id(item))
        if isinstance(item, np.ndarray) and item.dtype == float:
            found.append(item.ravel())
        waiting += gc.get_referents(item)
    return np.concatenate(found)


@pytest.mark.parametrize("posing", [None, *POSINGS])
def test_no_unknown_number_is_within_the_agent(posing):
    mdp = do.generators.random_mdp(3, 2, seed=4)
    agent = do.DEL(3, 2, do.Oracle(do.KnownRewards()))
    do.simulate(mdp if posing is None else do.Episodic(mdp, start=0, **POSINGS[posing]), agent, 20)
    held = numbers_within(agent)
    assert np.isin(mdp.rewards, held).all()
    assert not np.isin(mdp.kernel.data, held).any()


@pytest.mark.parametrize("name", ["mixture", "linear-rewards"])
def test_a_linear_structure_learns_the_half_that_it_does_not_set(name):
    agent = do.DEL(2, 2, do.Oracle(STRUCTURES[name]), growth=0.3)
    regrets = [run.pseudo_regret[-1] for run in do.experiment(TRUTH, agent, 40_000, seeds=4).runs["DEL"]]
    uniform_play = 40_000 * do.plan(TRUTH).gaps.mean()
    assert min(regrets) > 0
    assert np.mean(regrets) < uniform_play / 10


def test_a_mask_that_allows_no_move_reveals_none():
    mask = np.ones((2, 2, 2), dtype=bool)
    mask[1, 0] = False
    with pytest.raises(do.StructureError, match=r"leaves \(state 1, action 0\) no law"):
        do.simulate(TRUTH, do.DEL(2, 2, do.Oracle(do.Support(mask))), 10)
