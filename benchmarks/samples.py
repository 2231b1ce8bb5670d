"""The sample complexity T*: how long a given ratio of the two ends takes, and what the default effort gives.

Run it as `OMP_NUM_THREADS=1 python -m benchmarks.samples`. Every certificate is verified.
"""

import sys
from pathlib import Path
from time import process_time

import numpy as np

import del_opt as do
from del_opt.generators import admission_control, admission_control_structures, random_mdp, river_swim

CASES = Path(__file__).parents[1] / "tests" / "cases" / "identification"
KNOWN = do.KnownTransitions()


def questions():
    """Each has a name, an MDP, a structure, a discount, a way to sample, and a `tol` or None for the default effort."""
    for name, discount in (("2x2", 0.5), ("3x2", 0.9), ("4x3", 0.7)):
        yield (
            f"random, {name.replace('x', ' x ')}",
            do.load(CASES / f"random_{name}.json"),
            None,
            discount,
            "generative",
            None,
        )
    yield "RiverSwim, 6 states", river_swim(6), None, 0.9, "generative", 0.1
    yield "RiverSwim, 6 states", river_swim(6), None, 0.95, "online", 0.1
    yield "random, 5 x 10", random_mdp(5, 10), None, 0.7, "generative", None
    yield "random, 5 x 10", random_mdp(5, 10), None, 0.95, "online", None
    yield "RiverSwim, 12 states", river_swim(12), None, 0.95, "generative", None
    queue = admission_control(14, holding=0.15)
    available = np.array(queue.available)
    available[-1, 1] = False  # In a full queue, the two actions tie.
    rates = admission_control_structures(14, holding=0.15)["parametric"]
    yield "queue, 14 states, two unknown rates", queue.replace(available=available), rates, 0.95, "online", None
    yield "random, 100 x 10", random_mdp(100, 10), None, 0.9, "generative", None
    yield "sparse random, 500 x 2", random_mdp(500, 2, successors=3), None, 0.9, "online", None
    yield "random, 100 x 10, known transitions", random_mdp(100, 10), KNOWN, 0.9, "generative", None


def main():
    sys.stdout.reconfigure(line_buffering=True)
    do.sample_complexity(random_mdp(2, 2), discount=0.5, sampling="online")  # loads the compiled code
    print("| MDP | Discount | Sampling | Lower | Upper / lower | Seconds | Seconds to verify |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for name, mdp, structure, discount, sampling, tol in questions():
        effort = {} if tol is None else {"tol": tol, "time_limit": 600}
        start = process_time()
        t = do.sample_complexity(mdp, structure, discount=discount, sampling=sampling, **effort)
        solved = process_time()
        assert do.verify(t.certificate())
        times = f"{solved - start:.1f} | {process_time() - solved:.2f}"
        print(f"| {name} | {discount} | {sampling} | {t.lower:,.7g} | {t.upper / t.lower:.4f} | {times} |")


if __name__ == "__main__":
    main()
