"""What a sweep costs beyond its solves, and what a second worker gains.

    OMP_NUM_THREADS=1 python benchmarks/sweeps.py [overhead | workers]

The second figure needs two idle cores.
"""

import argparse
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import median
from time import perf_counter

import pandas as pd
from joblib.externals.loky import get_reusable_executor

import del_opt as do
from del_opt import generators

LIPSCHITZ = do.Lipschitz(range(5), range(3), L=2)


def small(seed):
    return generators.random_mdp(5, 3, seed=seed)


def small_lipschitz(seed):
    return small(seed), LIPSCHITZ


def small_both(seed):
    return small(seed), [do.Unstructured(), LIPSCHITZ]


def smooth(seed):
    mdp = generators.smooth_random_mdp(60, 4, seed=seed)
    return mdp, generators.smooth_random_structures(mdp)


@dataclass
class Stopwatch:
    build: Callable
    seconds: float = 0.0

    def __call__(self, seed):
        start = perf_counter()
        built = self.build(seed)
        self.seconds += perf_counter() - start
        return built


def timed(build, count, method, **options):
    start = perf_counter()
    table = do.sweep(build, {"seed": range(count)}, method, **options)
    seconds = perf_counter() - start
    assert (table.status == "solved").all()
    return table, seconds


def overhead(count=10_000):
    """The time outside `regret_constant`: in the study's own function, which builds each MDP, and in `sweep`."""
    studies = {
        "unstructured, exact": (small, "exact"),
        "Lipschitz, envelope": (small_lipschitz, "envelope"),
        "both, envelope": (small_both, "envelope"),
    }
    rows = []
    for (name, (build, method)), stored in product(studies.items(), (False, True)):
        timed(build, 10, method)
        building = Stopwatch(build)
        with tempfile.TemporaryDirectory() as folder:
            store = Path(folder) / "store.jsonl" if stored else None
            table, seconds = timed(building, count, method, store=store, progress=False)
        outside, built = 1 - table.seconds.sum() / seconds, building.seconds / seconds
        shares = {"outside the solves": outside, "building MDPs": built, "the sweep itself": outside - built}
        rows.append({"study": name, "store": stored, "seconds": seconds} | {k: f"{v:.1%}" for k, v in shares.items()})
    print(f"{count:,} random MDPs of 5 states and 3 actions, with no progress bar\n")
    print(do.export_table(pd.DataFrame(rows), digits=3))


def workers(duration=60, repeats=3):
    """One worker and two take turns, since a machine's speed drifts. The time of two includes starting them."""
    timed(smooth, 2, "envelope")
    count = round(duration * 30 / timed(smooth, 30, "envelope")[1])
    ratios = []
    for _ in range(repeats):
        (serial, one), (parallel, two) = (timed(smooth, count, "envelope", workers=each) for each in (1, 2))
        get_reusable_executor(reuse=True).shutdown()
        assert ((serial.value - parallel.value).abs() <= 1e-9 * serial.value).all()
        ratios.append(one / two)
        print(f"{count:,} envelopes of 60 states: one worker {one:.1f} s, two {two:.1f} s, ratio {one / two:.2f}")
    print(f"two workers are {median(ratios):.2f} times as fast as one, in the median")


if __name__ == "__main__":
    figures = {"overhead": overhead, "workers": workers}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("figure", nargs="?", choices=figures, help="both, unless one is named")
    chosen = parser.parse_args().figure
    for name in [chosen] if chosen else figures:
        figures[name]()
