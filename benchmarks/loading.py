"""How the time to load a model grows with its size, beside pandas reading the same CSV table unchecked."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time
from timeit import timeit

import pandas as pd

import del_opt as do

ROWS = (100_000, 1_000_000)
MOST_RATIO = 15
ACTIONS, SUCCESSORS = 4, 5


def readers_of(rows: int, folder: Path) -> dict[str, Callable[[], object]]:
    folder.mkdir()
    mdp = do.generators.random_mdp(rows // (ACTIONS * SUCCESSORS), ACTIONS, successors=SUCCESSORS)
    labelled = mdp.replace(state_labels=[f"s{state}" for state in range(mdp.n_states)])
    for name, model in {"model.csv": mdp, "text.csv": labelled, "model.json": mdp, "model.npz": mdp}.items():
        do.save(model, folder / name)
        assert do.load(folder / name) == model
    sheet = (folder / "model.csv").read_text().replace(",", ";").replace(".", ",")
    (folder / "sheet.csv").write_text(sheet)
    return {
        "CSV": partial(do.load, folder / "model.csv"),
        "CSV, text labels": partial(do.load, folder / "text.csv"),
        "CSV, decimal commas": partial(do.load, folder / "sheet.csv"),
        "CSV as a log": partial(do.load_log, folder / "model.csv", columns={"probability": None}),
        "JSON": partial(do.load, folder / "model.json"),
        "NPZ": partial(do.load, folder / "model.npz"),
        "pandas.read_csv alone": partial(pd.read_csv, folder / "model.csv"),
    }


def cpu_seconds(read: Callable[[], object], times: int) -> float:
    """The mean over `times` calls. CPU time depends less than the clock does on what else the machine runs."""
    return timeit(read, "import gc; gc.enable()", timer=process_time, number=times) / times


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        few, many = (readers_of(rows, Path(folder) / str(rows)) for rows in ROWS)
        small, large = {}, {}
        for name in few:
            # The sizes take turns and do equal work, so that both meet the same load on the machine.
            rounds = [(cpu_seconds(few[name], ROWS[1] // ROWS[0]), cpu_seconds(many[name], 1)) for _ in range(3)]
            small[name], large[name] = map(min, zip(*rounds, strict=True))
    print(f"| Reader | {ROWS[0]:,} rows | {ROWS[1]:,} rows | Ratio |\n|---|---|---|---|")
    for name in small:
        print(f"| {name} | {small[name]:.2f} s | {large[name]:.2f} s | {large[name] / small[name]:.1f} |")
    if any(large[name] > MOST_RATIO * small[name] for name in small if name.startswith("CSV")):
        sys.exit(f"missed: ten times the rows took more than {MOST_RATIO} times as long")


if __name__ == "__main__":
    main()
