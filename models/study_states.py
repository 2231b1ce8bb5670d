"""K against the number of states: python models/study_states.py [FOLDER].

On the paper's two-cluster MDP, K grows linearly without structure, and stays bounded with it (Theorem 3).
"""

import sys
from pathlib import Path

import del_opt as do
from del_opt import generators


def build(n_states):
    structures = {"unstructured": do.Unstructured()} | generators.two_cluster_structures(n_states)
    return generators.two_cluster(n_states, noisy=True), structures


def study(folder, sizes=(4, 8, 16, 32, 64)):
    table = do.sweep(build, {"n_states": sizes}, ["exact", "pinsker"])
    do.export_table(table, folder / "study_states.csv")
    ax = do.plots.lines(table, log_x=True, log_y=True)
    ax.set(xlabel="number of states S", xticks=sizes, ylim=(4, 3000))
    ax.set_xticks([], minor=True)
    ax.figure.savefig(folder / "study_states.png", dpi=110)
    return table


if __name__ == "__main__":
    table = study(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
    wide = table.dropna(subset="value").pivot(index="n_states", columns=["method", "structure"], values="value")
    print(do.export_table(wide.sort_index(axis="columns"), digits=4))
