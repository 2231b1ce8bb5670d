"""Brackets of the tight constant: by effort, against the brute force, and on huge sparse models.

Run it as `python -m benchmarks.communicating [widths] [seeds] [poisson] [huge]`. The widths need Gymnasium.
"""

import csv
import sys
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from time import process_time

import numpy as np
from scipy import sparse
from scipy.stats import gmean

import del_opt as do
from benchmarks import brute_force, shapes

CASES = Path(__file__).parents[1] / "tests" / "cases" / "communicating"
LARGER = [
    "corridor_6",
    "grid_3",
    "admission_12",
    "replacement_10",
    "deep_sea_5",
    "six_arms",
    "two_rooms",
    "two_rooms_certain",
]
SMALL = ["side_room", "corridor_3", "sparse_0", "sparse_1", "sparse_2", "sparse_3"]
GYMNASIUM = ["FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4"]
BONUS = {"CliffWalking-v1": 20}  # With none, every policy that keeps off the cliff is optimal, and K is 0.
STRUCTURES = {
    "unstructured": do.Unstructured(),
    "known_transitions": do.KnownTransitions(),
    "known_support": do.KnownSupport(),
    "known_rewards": do.KnownRewards(),
}


def timed_constant(*question, **options):
    from benchmarks.constants import timed

    return timed(partial(do.regret_constant, *question, **options), 1)


def width(k):
    return k.upper / k.lower if k.upper else 1.0


def widths():
    import gymnasium

    mdps = {name: do.load(CASES / f"{name}.json") for name in LARGER}
    mdps |= {name: do.from_gymnasium(gymnasium.make(name), bonus=BONUS.get(name, 0)) for name in GYMNASIUM}
    print("| MDP | Partial | Default: upper / lower | Seconds | 60 s: lower | Upper | Upper / lower |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    ratios = {}
    for name, mdp in mdps.items():
        floor = do.regret_constant(mdp, method="partial").lower
        seconds, quick = timed_constant(mdp)
        long = do.regret_constant(mdp, time_limit=60, progress=False)
        assert do.verify(long.certificate())
        ratios[name] = width(long)
        figures = f"{width(quick):.4f} | {seconds:.1f} | {long.lower:.6g} | {long.upper:.6g} | {width(long):.4f}"
        print(f"| `{name}` | {floor:.5g} | {figures} |", flush=True)
    print(f"Geometric mean over the first eight: {np.exp(np.mean([np.log(ratios[name]) for name in LARGER])):.4f}")


def seeded_question(seed, *, relabel=False):
    transitions, rewards = brute_force.small_mdp(seed)
    knows, sigma = brute_force.question(seed)
    if relabel:
        rng = np.random.default_rng(seed)
        states, actions = map(rng.permutation, rewards.shape)
        transitions = transitions[np.ix_(states, actions, states)]
        rewards = rewards[np.ix_(states, actions)]
    return do.MDP(transitions, rewards, reward_model=do.Gaussian(sigma) if sigma else None), STRUCTURES[knows]


def brute_force_brackets():
    with (Path(__file__).parent / "results" / "brute_force.csv").open() as file:
        return [(float(row["lower"]), float(row["upper"])) for row in csv.DictReader(file)]


def seeds():
    """The brute force's lower end has witnesses, and its upper end is an estimate."""
    brackets = brute_force_brackets()
    faults = {"open": [], "below": [], "above": [], "relabelled": [], "unverified": []}
    for seed, (lower, upper) in enumerate(brackets):
        k = do.regret_constant(*seeded_question(seed))
        other = do.regret_constant(*seeded_question(seed, relabel=True))
        found = {
            "open": k.kind != "exact",
            "below": k.upper < lower * (1 - 1e-6),
            "above": k.lower > upper * (1 + 1e-3),
            "relabelled": max(k.lower, other.lower) > min(k.upper, other.upper) * (1 + 1e-9),
            "unverified": not do.verify(k.certificate()),
        }
        for name in filter(found.get, found):
            faults[name].append(seed)
            print(f"seed {seed} is {name}: [{k.lower:.7g}, {k.upper:.7g}] against [{lower:.7g}, {upper:.7g}]")
    print(f"Of {len(brackets)} seeds:", {name: len(each) for name, each in faults.items()})


def poisson_questions(knows, scale, n_seeds=10):
    """The small cases and seeded small MDPs, some with means of 0, as counts whose means are `scale` times theirs."""
    stored = {name: do.load(CASES / f"{name}.json") for name in SMALL}
    tables = {name: (mdp.transitions, mdp.rewards) for name, mdp in stored.items()}
    tables |= {f"seed {seed}": brute_force.small_mdp(seed) for seed in range(n_seeds)}
    for name, (transitions, rewards) in tables.items():
        yield name, do.MDP(transitions, scale * rewards, reward_model=do.Poisson()), STRUCTURES[knows]


def poisson():
    """Upper / lower at the default effort, and after a minute for the four widest that stay open."""
    print("| Structure | Means up to | Closed | Geometric mean | Worst | Seconds in all |\n|---|--:|--:|--:|--:|--:|")
    still_open = []
    for knows, scale in product(["unstructured", "known_transitions", "known_support"], [0.01, 1, 100]):
        ratios = []
        n_closed = seconds = 0
        for name, *question in poisson_questions(knows, scale):
            start = process_time()
            k = do.regret_constant(*question)
            seconds += process_time() - start
            assert do.verify(k.certificate())
            ratios.append(width(k))
            n_closed += k.kind == "exact"
            if k.kind != "exact":
                still_open.append((width(k), f"{name}, {knows}, means up to {scale}", question))
        figures = f"{n_closed} of {len(ratios)} | {gmean(ratios):.4f} | {max(ratios):.4f} | {seconds:.1f}"
        print(f"| {knows.replace('_', ' ')} | {scale} | {figures} |", flush=True)
    for ratio, name, question in sorted(still_open, reverse=True)[:4]:
        k = do.regret_constant(*question, time_limit=60, progress=False)
        assert do.verify(k.certificate())
        print(f"{name}: {ratio:.4f} by default, and {width(k):.4f} with a minute", flush=True)


def shortcut_home(n_states):
    """Random moves, and one action that leads to the state that pays the most."""
    ends = np.random.default_rng(0).integers(n_states, size=(4 * n_states, 3))
    ends[::4] = 0
    return _from_ends(ends, np.full(ends.shape, 1 / 3), 4)


def certain_grid(side):
    x, y = np.divmod(np.arange(side**2), side)
    steps = [(0, 1), (1, 0), (0, -1), (-1, 0)]
    ends = np.array([np.clip(x + dx, 0, side - 1) * side + np.clip(y + dy, 0, side - 1) for dx, dy in steps])
    return _from_ends(ends.T.reshape(-1, 1), np.ones((4 * side**2, 1)), 4)


def slippery_grid(n_states):
    return shapes.grid(n_states)


def _from_ends(ends, chances, n_actions):
    n_states = len(ends) // n_actions
    pairs = np.repeat(np.arange(len(ends)), ends.shape[1])
    kernel = sparse.csr_array((chances.ravel(), (pairs, ends.ravel())), shape=(len(ends), n_states))
    rewards = np.random.default_rng(1).uniform(0.1, 0.5, (n_states, n_actions))
    rewards[0] = 0.9
    return do.MDP(kernel, rewards)


def huge():
    print("| MDP | States | Partial: seconds | Default: seconds | Ratio | Upper / lower |\n|---|--:|--:|--:|--:|--:|")
    sizes = (shortcut_home, 10_000), (shortcut_home, 100_000), (certain_grid, 100), (slippery_grid, 100_000)
    for family, size in sizes:
        mdp = family(size)
        theirs, _ = timed_constant(mdp, method="partial")
        ours, k = timed_constant(mdp)
        figures = f"{theirs:.2f} | {ours:.2f} | {ours / theirs:.1f} | {width(k):.3g}"
        print(f"| {family.__name__.replace('_', ' ')} | {mdp.n_states:,} | {figures} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", do.DelOptWarning)
    do.regret_constant(do.load(CASES / "corridor_3.json"))  # loads the compiled code
    for part in sys.argv[1:] or ["widths", "seeds", "poisson", "huge"]:
        {"widths": widths, "seeds": seeds, "poisson": poisson, "huge": huge}[part]()
