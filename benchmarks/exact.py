"""The exact Lipschitz solver beside plain cutting planes, and its time and memory by size.

Run it as `python -m benchmarks.exact`.
"""

from functools import partial

import del_opt as do
from benchmarks.constants import in_own_process, smooth, timed

TOL = 1e-3


def two_cluster(n_states):
    return do.generators.two_cluster(n_states, noisy=True), do.generators.two_cluster_structures(n_states)["lipschitz"]


def seconds_to_solve(family, size, tol):
    do.regret_constant(*two_cluster(8))  # loads the compiled code
    seconds, found = timed(partial(do.regret_constant, *family(*size), tol=tol), 1)
    assert found.status is do.Status.SOLVED
    return seconds


def main():
    from benchmarks.baselines import lipschitz_constraints, plain_cutting_planes

    mdp, structure = two_cluster(32)
    ours, found = timed(partial(do.regret_constant, mdp, structure, tol=TOL))
    given = (
        mdp.dense_kernel(),
        mdp.rewards.ravel(),
        found.plan,
        [lipschitz_constraints(structure.distances(32, 2).rewards)],
    )
    theirs, (lower, upper) = timed(partial(plain_cutting_planes, *given, TOL), 1)
    assert max(lower, found.lower) <= min(upper, found.upper) * (1 + 1e-5)
    print(f"S = 32: {ours:.2f} s; plain cutting planes {theirs:.1f} s; {theirs / ours:.0f} times faster")
    print("| MDP | States | Pairs | Seconds to 1e-3 | Seconds to 1e-4 | Peak GB |\n|---|--:|--:|--:|--:|--:|")
    for name, family, sizes in (
        ("noisy two-cluster", two_cluster, [(8,), (16,), (32,), (64,), (96,)]),
        ("smooth random", smooth, [(8, 4), (16, 4), (32, 4), (64, 4)]),
    ):
        for size in sizes:
            (loose, first), (tight, second) = (
                in_own_process(seconds_to_solve, family, size, tol) for tol in (TOL, 1e-4)
            )
            pairs = family(*size)[0].available.size
            print(
                f"| {name} | {size[0]} | {pairs} | {loose:.2f} | {tight:.2f} | {max(first, second):.2f} |", flush=True
            )


if __name__ == "__main__":
    main()
