"""The size of a sparse MDP's certificate, and the time to make, write, read and verify it, beside the solve.

With the word `lipschitz`, it gives the size of certificates under that structure, at 1,000 pairs.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from time import process_time
from typing import Any

import del_opt as do
from benchmarks import shapes
from benchmarks.constants import smooth
from benchmarks.exact import two_cluster

STATES = (500, 5_000, 50_000)
MOST_SOLVES = 5
MODELS: dict[str, Callable[[int], do.MDP]] = {
    "random graph": lambda size: do.generators.random_mdp(size, 4, successors=5),
    "slippery grid": shapes.grid,
    "grid with a goal": lambda size: shapes.grid(size, goal=True),
    "queue": shapes.queue,
    "two queues": shapes.two_queues,
    "admission control": lambda size: do.generators.admission_control(size - 1),
}


def best_of_three(job: Callable[[], Any]) -> tuple[float, Any]:
    seconds = []
    for _ in range(3):
        began = process_time()
        found = job()
        seconds.append(process_time() - began)
    return min(seconds), found


def measured(mdp: do.MDP, path: Path) -> tuple[float, float, float]:
    """The CPU seconds of the solve and of the certificate, and the file's bytes for each non-zero."""
    results = []
    solve, _ = best_of_three(lambda: results.append(do.regret_constant(mdp)))

    def certify() -> Any:
        results.pop().certificate().save(path)  # A result keeps its witnesses, so each is used once.
        return do.verify(path)

    seconds, verdict = best_of_three(certify)
    assert verdict, verdict
    return solve, seconds, path.stat().st_size / mdp.kernel.nnz


def under_lipschitz() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "certificate.json"
        for name, question in (("smooth random", smooth(250, 4)), ("noisy two-cluster", two_cluster(500))):
            found = do.regret_constant(*question, tol=0.02)
            began = process_time()
            found.certificate().save(path)
            made = process_time()
            assert do.verify(path)
            seconds = f"made in {made - began:.1f} s, verified in {process_time() - made:.1f} s"
            print(f"{name}: {path.stat().st_size / 1e6:.1f} MB, {seconds}", flush=True)


def main() -> None:
    warnings.simplefilter("ignore", do.DelOptWarning)
    if sys.argv[1:] == ["lipschitz"]:
        under_lipschitz()
        return
    sizes = tuple(map(int, sys.argv[1:])) or STATES
    print("| MDP | States | Non-zeros | Solve | Certificate | In solves | Bytes a non-zero |")
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        for name, build in MODELS.items():
            for size in sizes:
                mdp = build(size)
                solve, seconds, size_each = measured(mdp, Path(folder) / "certificate.json")
                print(
                    f"| {name} | {mdp.n_states:,} | {mdp.kernel.nnz:,} | {solve:.2f} s | {seconds:.2f} s "
                    f"| {seconds / solve:.1f} | {size_each:.0f} |",
                    flush=True,
                )
                if size <= 5_000 and seconds > max(MOST_SOLVES * solve, 1):
                    missed.append(name)
    if missed:
        sys.exit(f"over {MOST_SOLVES} solves and over a second: {', '.join(missed)}")


if __name__ == "__main__":
    main()
