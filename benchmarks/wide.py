"""Brackets of the tight constant with no structure, on MDPs with many away states or long routes.

Run it as `python -m benchmarks.wide [NAME ...]`. It takes about ten minutes.
"""

import json
import sys
import warnings
from pathlib import Path
from time import process_time

from scipy.stats import gmean

import del_opt as do

CASES = Path(__file__).parents[1] / "tests" / "cases" / "wide"
KNOWN = json.loads((CASES / "expected.json").read_text())
"""Brackets that were proved in other ways, which each new one must overlap."""


def timed(job, *arguments, **options):
    start = process_time()
    return job(*arguments, **options), process_time() - start


def verified(k):
    certificate = k.certificate()
    return do.verify(certificate) and certificate.lower >= k.lower * (1 - 1e-4)


def table(names):
    print("| MDP | Default: seconds | Lower | Upper / lower | 60 s: lower | Upper | Upper / lower | Verified in |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    ratios = []
    shares = []
    for name in names:
        problem = do.load(CASES / f"{name}.npz")
        quick, seconds = timed(do.regret_constant, problem)
        long = do.regret_constant(problem, time_limit=60, progress=False)
        assert all(k.lower <= KNOWN[name][1] and KNOWN[name][0] <= k.upper for k in (quick, long))
        is_verified, checking = timed(verified, long)
        assert is_verified
        ratios.append(long.upper / long.lower)
        shares.append(quick.lower / long.lower)
        by_default = f"{seconds:.1f} | {quick.lower:.5g} | {quick.upper / quick.lower:.2f}"
        with_time = f"{long.lower:.5g} | {long.upper:.5g} | {ratios[-1]:.3f} | {checking:.0f} s"
        print(f"| `{name}` | {by_default} | {with_time} |", flush=True)
    print(f"With 60 s, upper / lower has the geometric mean {gmean(ratios):.3f}, and is at most {max(ratios):.3f}.")
    print(f"The default lower bound is at least {min(shares):.3f} of that with 60 s.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", do.DelOptWarning)
    for name in ("rough_10", "inventory_20"):  # These load the compiled code.
        do.regret_constant(do.load(CASES / f"{name}.npz"))
    table(sys.argv[1:] or KNOWN)
