"""`plan` at 10,000 and 100,000 states, on shapes that take many steps to cross, beside mdpsolver.

Run it as `OMP_NUM_THREADS=1 python -m benchmarks.planning`, after `pip install mdpsolver`. Times are processor times.
With the word `solvers`, it shows what each further policy iteration and chain solver buys over the general one.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from math import ceil
from multiprocessing import get_context
from time import process_time
from unittest.mock import patch

import numpy as np
from scipy import sparse

import del_opt as do
from benchmarks import shapes
from benchmarks.certificates import best_of_three
from benchmarks.constants import mdpsolver_job
from del_opt._support.arrays import entry_rows, ranks_within
from del_opt._support.compiled import LightLoop
from del_opt.agent.estimation.replanning import replan
from del_opt.agent.travel import evaluation as optimistic
from del_opt.constants.engine.stopping import STOP, Moves, optimal_stopping
from del_opt.formulations.network import Network
from del_opt.formulations.question import Question
from del_opt.planning import long_iteration
from del_opt.planning.chain import Chain
from del_opt.planning.evaluation import Evaluator, adjoint
from del_opt.planning.homes import Homes
from del_opt.planning.linear_systems import LinearSystems
from del_opt.planning.occupancy import occupancy
from del_opt.planning.policy_iteration import PolicyIteration

SIZES = (10_000, 100_000)
PATIENCE = 10  # mdpsolver's seconds
SHAPES = {
    "slippery grid": shapes.grid,
    "corridor": shapes.corridor,
    "grid with a goal": partial(shapes.grid, goal=True),
    "grid as slippery as FrozenLake": partial(shapes.grid, slip=2 / 3, seed=1),
    "rooms": partial(shapes.grid, room=10),
    "queue": shapes.queue,
    "two queues": shapes.two_queues,
}


def our_seconds(mdp):
    given = mdp.transitions.copy(), mdp.rewards.copy()
    return best_of_three(lambda: do.plan(do.MDP(*given)))


def _by_mdpsolver(mdp, tolerance):
    import resource

    solve = mdpsolver_job(mdp, tolerance)
    began = process_time()
    resource.setrlimit(resource.RLIMIT_CPU, (ceil(began) + PATIENCE,) * 2)
    policy = solve()
    return process_time() - began, policy


def theirs(mdp, solved, tolerance):
    """Its time, and at how many states its policy is not optimal."""
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, policy = pool.submit(_by_mdpsolver, mdp, tolerance).result()
    except BrokenProcessPool:
        return f"over {PATIENCE} s"
    wrong = np.count_nonzero(~solved.optimal[np.arange(mdp.n_states), policy])
    return f"{seconds:.2f} s" + f", {wrong:,} wrong" * bool(wrong)


def seconds_of(job):
    """The least time of one call, over batches of about 0.1 s."""
    once, _ = best_of_three(job)
    count = int(0.1 / max(once, 1e-5))
    return best_of_three(lambda: [job() for _ in range(count)])[0] / count if count > 1 else once


def race(general, special):
    slow, quick = seconds_of(general), seconds_of(special)
    return f"{slow:.2g} s", f"{quick:.2g} s", f"{slow / quick:.1f} times as fast"


def long_policy_iteration():
    mdp = shapes.grid(40_000)

    def plain():
        with patch.object(long_iteration, "_LEAST_STATES", np.inf):
            do.plan(mdp)

    return race(plain, lambda: do.plan(mdp))


def incomplete_elimination():
    mdp = shapes.grid(40_000)

    def plain():
        with patch.object(long_iteration, "PreconditionedSystems", LinearSystems):
            do.plan(mdp)

    return race(plain, lambda: do.plan(mdp))


def replanning():
    """Both start from the optimal policy, as an agent nearly does."""
    mdp = do.generators.two_cluster(16)
    solved = do.plan(mdp)
    arrays = mdp.kernel.toarray(), mdp.rewards.copy(), mdp.available.copy(), solved.policy.copy()
    return race(
        lambda: PolicyIteration(mdp.kernel, mdp.rewards, 1e-13).finish(solved.policy, solved.bias),
        lambda: replan(*arrays),
    )


def network_of(mdp):
    question = Question.checked(mdp, do.Unstructured(), "exact", None)
    return Network.of(question, Homes.of(mdp, question.plan))


def stopping():
    """Both start from the optimal policy. The chances differ in each call of a search, so each builds its own input."""
    network = network_of(do.generators.rooms())
    end = network.n_nodes
    floors = np.random.default_rng(0).uniform(size=end)
    columns = entry_rows(network.exits.indptr)
    moves = Moves(columns, network.source[columns], network.exits.indices, network.exits.data)
    special = partial(optimal_stopping, network, moves, -network.gaps, floors, margins=lambda _: 1e-13)
    found = special(np.full(end, STOP))

    # In the MDP, action 0 stops, which leads to one more state.
    actions = 1 + ranks_within(network.source)
    n_actions = actions.max() + 1
    pairs = network.source * n_actions + actions
    rows = np.concatenate([pairs[columns], np.arange(end + 1) * n_actions])
    targets = np.append(moves.targets, np.full(end + 1, end))
    policy = np.append(np.where(found.policy == STOP, 0, actions[found.policy]), 0)

    def general():
        rewards = np.full((end + 1, n_actions), -np.inf)
        rewards[:, 0] = np.append(floors, 0)
        rewards.flat[pairs] = -network.gaps
        chances = np.append(moves.chances, np.ones(end + 1))
        kernel = sparse.csr_array((chances, (rows, targets)), (rewards.size, end + 1))
        return PolicyIteration(kernel, rewards, 1e-13).finish(policy, np.zeros(end + 1))[1][:end]

    np.testing.assert_allclose(general(), found.potential)
    return race(general, lambda: special(found.policy))


def optimistic_evaluation(n_states):
    """To the same six digits, from no guess."""
    mdp = do.generators.random_mdp(n_states, 1, successors=5)
    kernel = mdp.kernel
    rewards = mdp.rewards.ravel().copy()
    chain = optimistic.Chain(kernel.indptr.astype(int), kernel.indices.astype(int), kernel.data.copy(), rewards)

    def general():
        evaluator = Evaluator(Chain(kernel.indptr, kernel.indices, kernel.data), LinearSystems())
        evaluator.gains_and_bias(rewards, np.zeros(n_states), leak=1e-9, accuracy=1e-6)

    return race(general, lambda: optimistic.evaluate(chain, 0, np.zeros(n_states), 0.0, 1e-6))


def stationary_law():
    """The largest relative error on a line that drifts towards both ends, whose law is known in closed form."""
    states = np.arange(60)
    upwards = np.where(states < 30, 0.25, 0.75)
    moves = [(upwards, np.minimum(states + 1, states[-1])), (1 - upwards, np.maximum(states - 1, 0))]
    mdp = shapes.from_moves([moves], np.full((len(states), 1), 0.5))
    exact = 3.0 ** -np.minimum(states, states[::-1])
    exact /= exact.sum()
    laws = adjoint(mdp.kernel, 1.0, np.zeros(len(states))), occupancy(mdp, do.plan(mdp))
    return *(f"an error of {np.abs(law / exact - 1).max():.1g}" for law in laws), "the digits of stiff chains"


SOLVERS = {
    "`LongIteration` | a grid of 40,000 states": long_policy_iteration,
    "`replan` | two clusters, 16 states": replanning,
    "`optimal_stopping` | two rooms, 31 states": stopping,
    "`IncompleteElimination` | a grid of 40,000 states": incomplete_elimination,
    "`elimination.py` | a random chain of 16 states": partial(optimistic_evaluation, 16),
    "the agent's BiCGSTAB | a random chain of 256 states": partial(optimistic_evaluation, 256),
    "`occupancy` | two wells, 60 states": stationary_law,
}


def main():
    LightLoop.may_wait = False
    if sys.argv[1:] == ["solvers"]:
        print("| Solver | On | `PolicyIteration` or `LinearSystems` | This one | It buys |")
        for name, comparison in SOLVERS.items():
            print(f"| {name} | {' | '.join(comparison())} |", flush=True)
        return
    print("| MDP | 10,000 states | 100,000 states | Ratio | mdpsolver, 10,000 | 100,000 | 100,000, at 1e-3 |")
    for name in sys.argv[1:] or SHAPES:
        small, large = map(SHAPES[name], SIZES)
        (short, of_small), (long, of_large) = our_seconds(small), our_seconds(large)
        others = theirs(small, of_small, 1e-9), theirs(large, of_large, 1e-9), theirs(large, of_large, 1e-3)
        print(f"| {name} | {short:.2f} s | {long:.2f} s | {long / short:.1f} | {' | '.join(others)} |", flush=True)


if __name__ == "__main__":
    main()
