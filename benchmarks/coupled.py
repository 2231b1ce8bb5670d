"""Coupled structures at scale: the envelope's cost by its weights, `time_limit`, and a cap on memory.

Run it as `python -m benchmarks.coupled`, on Linux.
"""

import resource
import sys
import warnings
from functools import partial
from time import perf_counter

import numpy as np

import del_opt as do
from benchmarks.constants import in_own_process, smooth
from benchmarks.exact import processor_seconds, two_cluster

CAP = 2 * 2**30


def reseeded(n_states, n_actions):
    """Its lifts reach a fifth of all pairs, and its LP is hard."""
    mdp = do.generators.smooth_random_mdp(n_states, n_actions, seed=1)
    return mdp, do.generators.smooth_random_structures(mdp)["lipschitz"]


def envelope_seconds(family, size):
    do.regret_constant(*smooth(125, 4), "envelope")  # loads the compiled code
    solve = partial(do.regret_constant, *family(*size), "envelope")
    seconds, found = processor_seconds(solve)
    if seconds < 1:
        seconds = min(processor_seconds(solve)[0] for _ in range(3))
    return seconds, found.programme.weights.nnz


def envelope_by_weights():
    print(
        "| MDP | Pairs | Non-zero weights | Seconds | Seconds a million weights | Peak GB |\n|---|--:|--:|--:|--:|--:|"
    )
    for name, family, sizes in (
        ("smooth random, 4 actions", smooth, [(125, 4), (1250, 4)]),
        ("smooth random, 10 actions", smooth, [(50, 10), (500, 10)]),
        ("smooth random, 5 actions, seed 1", reseeded, [(100, 5), (1000, 5)]),
        ("noisy two-cluster", two_cluster, [(250,), (2500,)]),
    ):
        for size in sizes:
            (seconds, weights), peak = in_own_process(envelope_seconds, family, size)
            pairs = size[0] * (size[1] if len(size) > 1 else 2)
            print(f"| {name} | {pairs:,} | {weights:,} | {seconds:.3f} | {seconds / weights * 1e6:.1f} | {peak:.2f} |")


def with_a_budget(n_states):
    """A `Convex` structure: the rewards add up to no more than they do."""
    mdp = do.generators.random_mdp(n_states, 4)
    return mdp, do.Convex(lambda P, R: [R @ np.ones(mdp.rewards.size) <= mdp.rewards.sum()])


def unimodal(n_states):
    mdp = do.generators.random_mdp(n_states, 4)
    return mdp.replace(rewards=np.sort(mdp.rewards)), do.Unimodal()


LIMITED = {
    "exact, smooth, 1,000 pairs": lambda: smooth(250, 4),
    "exact, smooth, 4,000 pairs": lambda: smooth(1000, 4),
    "exact, two-cluster, 2,000 pairs": lambda: two_cluster(1000),
    "exact, Convex, 1,000 pairs": lambda: with_a_budget(250),
    "exact, Unimodal, 1,000 pairs": lambda: unimodal(250),
    "envelope, smooth, 5,000 pairs": lambda: (*smooth(500, 10), "envelope"),
    "envelope, two-cluster, 5,000 pairs": lambda: (*two_cluster(2500), "envelope"),
    "pinsker, smooth, 5,000 pairs": lambda: (*smooth(1250, 4), "pinsker"),
    "pinsker, two-cluster, 5,000 pairs": lambda: (*two_cluster(2500), "pinsker"),
}


def limited(name):
    warnings.simplefilter("ignore", do.DelOptWarning)
    for small in (smooth(40, 4), with_a_budget(4)):
        do.regret_constant(*small, tol=0.1)  # loads the compiled code
    question = LIMITED[name]()
    for limit in (0, 1, 3, 10):
        start = perf_counter()
        k = do.regret_constant(*question, time_limit=limit)
        seconds = perf_counter() - start
        share = (seconds - limit) / max(1, limit / 5)
        ends = f"{k.lower:.5g} to {k.upper:.5g}"
        print(f"{name}, limit {limit}: {seconds:.2f} s, {share:.0%} of the allowance; {ends}", flush=True)
        if k.status != "time limit":
            break


def capped(name):
    """What comes of a sparse MDP with 7,000 states and 4 actions, when the process may have only `CAP` bytes."""
    warnings.simplefilter("ignore", do.DelOptWarning)
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    rng = np.random.default_rng(0)
    features = rng.dirichlet(np.ones(8), (7000, 4))
    mdp = do.generators.random_mdp(7000, 4, successors=5).replace(rewards=features @ rng.uniform(size=8))
    better = np.where(do.plan(mdp).optimal, mdp.rewards, 0.99)
    structure = {
        "LinearRewards": do.LinearRewards(features),
        "Candidates": do.Candidates([mdp, mdp.replace(rewards=better)]),
        "Convex": do.Convex(lambda P, R: [R <= 0.99]),
        "Lipschitz": do.Lipschitz(range(7000), range(4), L=2),
    }[name]
    start = perf_counter()
    try:
        outcome = do.regret_constant(mdp, structure, time_limit=60).status
    except do.LimitError:
        outcome = "refused"
    return f"{outcome} in {perf_counter() - start:.2f} s"


def main():
    sys.stdout.reconfigure(line_buffering=True)
    envelope_by_weights()
    for name in LIMITED:
        in_own_process(limited, name)
    for name in ("LinearRewards", "Candidates", "Convex", "Lipschitz"):
        outcome, peak = in_own_process(capped, name)
        print(f"{name} under a cap of 2 GB: {outcome}, with {peak:.2f} GB")


if __name__ == "__main__":
    main()
