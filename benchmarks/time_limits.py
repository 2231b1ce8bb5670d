"""How well `time_limit` is kept on the closed-form, finite, travelling, stationary and parametric routes.

Run it as `python -m benchmarks.time_limits`, or add a word to run only the questions that have it in their names.
"""

import sys
import warnings
from time import perf_counter

import numpy as np
from scipy import sparse

import del_opt as do
from benchmarks import shapes
from del_opt._support.compiled import LightLoop

random_mdp = do.generators.random_mdp


def with_a_home(mdp):
    """One more action leads to state 0, and pays the most there. So optimal play leaves all other states."""
    n_states, n_actions = mdp.rewards.shape
    homeward = sparse.csr_array((np.ones(n_states), (np.arange(n_states), np.zeros(n_states, int))), (n_states,) * 2)
    pairs = np.arange(mdp.rewards.size).reshape(n_states, n_actions)
    order = np.column_stack([pairs, pairs.size + np.arange(n_states)]).ravel()
    rewards = np.column_stack([mdp.rewards / 2, np.full(n_states, 0.5)])
    rewards[0, -1] = 0.9
    return do.MDP(sparse.vstack([mdp.kernel, homeward], format="csr")[order], rewards)


def with_candidates(mdp, count):
    """Each of the other models pays more for some pairs that optimal play does not use."""
    rng = np.random.default_rng(0)
    unused = ~do.plan(mdp).optimal
    others = [np.where(unused & (rng.random(unused.shape) < 0.05), 0.999, mdp.rewards) for _ in range(count)]
    return mdp, do.Candidates([mdp, *(mdp.replace(rewards=rewards) for rewards in others)])


def stationary(mdp, horizon):
    return (do.Episodic(mdp, horizon=horizon, start=0, stationary=True),)


def queue(size, affine=True, **posing):
    mdp = do.generators.service_rate_control(size)
    rates = do.generators.service_rate_control_structures(size)["parametric"]
    problem = do.Episodic(mdp, start=0, **posing) if posing else mdp
    return problem, do.Parametric(rates.build, rates.theta, rates.bounds, affine)


def in_episodes(mdp, structure, horizon):
    return *stationary(mdp, horizon), structure


QUESTIONS = {
    "closed form, random, 100,000 states": lambda: (random_mdp(100_000, 4, successors=5),),
    "closed form, random, 400,000 states": lambda: (random_mdp(400_000, 4, successors=5),),
    "closed form, dense, 1,500 states": lambda: (random_mdp(1500, 8),),
    "closed form, grid, 100,000 states": lambda: (shapes.grid(100_000), None, "partial"),
    "closed form, grid with a goal, 100,000 states": lambda: (shapes.grid(100_000, goal=True),),
    "finite, 300 states, 1,000 models": lambda: with_candidates(random_mdp(300, 4), 1000),
    "finite, 3,000 states, 30 models": lambda: with_candidates(random_mdp(3000, 4, successors=5), 30),
    "travelling, finite, 300 states, 300 models": lambda: with_candidates(with_a_home(random_mdp(300, 3)), 300),
    "travelling, random, 300 states": lambda: (with_a_home(random_mdp(300, 3, successors=5)),),
    "travelling, random, 3,000 states": lambda: (with_a_home(random_mdp(3000, 3, successors=5)),),
    "travelling, random, 100,000 states": lambda: (with_a_home(random_mdp(100_000, 3, successors=5)),),
    "travelling, certain grid, 400 states": lambda: (shapes.grid(400, slip=0),),
    "travelling, certain grid, 2,500 states": lambda: (shapes.grid(2500, slip=0),),
    "travelling, certain grid, 100,000 states": lambda: (shapes.grid(100_000, slip=0),),
    "travelling, corridor, 10,000 states": lambda: (shapes.corridor(10_000, slip=0),),
    "travelling, envelope, 100,000 states": lambda: (shapes.grid(100_000, slip=0), None, "envelope"),
    "stationary, RiverSwim, horizon 6": lambda: stationary(do.generators.river_swim(6), 6),
    "stationary, RiverSwim, horizon 10,000": lambda: stationary(do.generators.river_swim(6), 10_000),
    "stationary, random, 30 states, horizon 20": lambda: stationary(random_mdp(30, 3, successors=2), 20),
    "stationary, dense, 200 states, horizon 20": lambda: stationary(random_mdp(200, 4), 20),
    "stationary, random, 1,000 states, horizon 50": lambda: stationary(random_mdp(1000, 4, successors=5), 50),
    "stationary, certain grid, 400 states, horizon 50": lambda: stationary(shapes.grid(400, slip=0), 50),
    "finite, 100 states, 300 models, horizon 20": lambda: in_episodes(*with_candidates(random_mdp(100, 4), 300), 20),
    "parametric, 50,000 states": lambda: queue(50_000),
    "parametric, horizon 300": lambda: queue(20, horizon=300),
    "parametric, one θ for a horizon of 3,000": lambda: queue(20, horizon=3000, stationary=True),
    "parametric, not affine, horizon 40": lambda: queue(10, affine=False, horizon=40),
}


def main():
    warnings.simplefilter("ignore", do.DelOptWarning)
    LightLoop.may_wait = False
    for small in (shapes.grid(2500), shapes.grid(2500, slip=0), shapes.grid(100, slip=0), shapes.grid(16, slip=0)):
        do.regret_constant(small)  # This loads the compiled code.
    do.regret_constant(*stationary(do.generators.river_swim(6), 4))
    for name, build in QUESTIONS.items():
        if not all(word in name for word in sys.argv[1:]):
            continue
        question = build()
        for limit in (0, 1, 3, 10):
            start = perf_counter()
            k = do.regret_constant(*question, time_limit=limit)
            seconds = perf_counter() - start
            share = (seconds - limit) / max(1, limit / 5)
            print(
                f"{name}, limit {limit}: {seconds:.2f} s, {share:.0%} of the allowance; {k.lower:.4g} to {k.upper:.4g}"
            )
            if k.status != "time limit":
                break


if __name__ == "__main__":
    main()
