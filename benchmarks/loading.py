"""The time to load and save a model: how it grows, and its ratio to pandas reading the same CSV table unchecked."""

import csv
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from math import inf
from pathlib import Path
from time import process_time
from timeit import timeit

import pandas as pd

import del_opt as do

ROWS = (100_000, 1_000_000)
MOST_GROWTH = 15
PANDAS = "pandas.read_csv alone"
ACTIONS, SUCCESSORS = 4, 5


def calls_on(rows: int, folder: Path) -> dict[str, Callable[[], object]]:
    folder.mkdir()
    mdp = do.generators.random_mdp(rows // (ACTIONS * SUCCESSORS), ACTIONS, successors=SUCCESSORS)
    labelled = mdp.replace(state_labels=[f"s{state}" for state in range(mdp.n_states)])
    for name, model in {"model.csv": mdp, "text.csv": labelled, "model.json": mdp, "model.npz": mdp}.items():
        do.save(model, folder / name)
        assert do.load(folder / name) == model
    sheet = (folder / "model.csv").read_text().replace(",", ";").replace(".", ",")
    (folder / "sheet.csv").write_text(sheet)
    pd.read_csv(folder / "text.csv").to_csv(folder / "quoted.csv", index=False, quoting=csv.QUOTE_NONNUMERIC)
    return {
        "CSV": partial(do.load, folder / "model.csv"),
        "CSV, text labels": partial(do.load, folder / "text.csv"),
        "CSV, decimal commas": partial(do.load, folder / "sheet.csv"),
        "CSV, quoted labels": partial(do.load, folder / "quoted.csv"),
        "CSV as a log": partial(do.load_log, folder / "model.csv", columns={"probability": None}),
        "JSON": partial(do.load, folder / "model.json"),
        "NPZ": partial(do.load, folder / "model.npz"),
        "Saving a CSV": partial(do.save, mdp, folder / "saved.csv"),
        PANDAS: partial(pd.read_csv, folder / "model.csv"),
    }


def cpu_seconds(read: Callable[[], object], times: int) -> float:
    """The mean over `times` calls. CPU time depends less than the clock does on what else the machine runs."""
    return timeit(read, "import gc; gc.enable()", timer=process_time, number=times) / times


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        few, many = (calls_on(rows, Path(folder) / str(rows)) for rows in ROWS)
        small = dict.fromkeys(few, inf)
        large = dict.fromkeys(few, inf)
        # The calls take turns and both sizes do equal work, so that all meet the same load on the machine.
        for _, name in product(range(3), few):
            small[name] = min(small[name], cpu_seconds(few[name], ROWS[1] // ROWS[0]))
            large[name] = min(large[name], cpu_seconds(many[name], 1))

    print(f"| Call | {ROWS[0]:,} rows | {ROWS[1]:,} rows | Growth | Ratio to pandas |\n|---|---|---|---|---|")
    for name in small:
        growth = large[name] / small[name]
        ratio = large[name] / large[PANDAS]
        print(f"| {name} | {small[name]:.2f} s | {large[name]:.2f} s | {growth:.1f} | {ratio:.1f} |")
    if any(large[name] > MOST_GROWTH * small[name] for name in small if name.startswith("CSV")):
        sys.exit(f"missed: ten times the rows took more than {MOST_GROWTH} times as long")


if __name__ == "__main__":
    main()
