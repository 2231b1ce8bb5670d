"""K against the two-cluster MDP's ε: python models/study_mixing.py [FOLDER].

An action misses the cluster that it aims for with probability ε. At ε = 1/2 both actions lead to the same
place, so the gap in the second cluster closes; beyond it, the optimal policy is another.
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import del_opt as do
from del_opt import generators


def build(epsilon, n_states=8):
    structures = {"unstructured": do.Unstructured()} | generators.two_cluster_structures(n_states)
    return generators.two_cluster(n_states, epsilon=epsilon, noisy=True), structures


def unstructured(epsilon, n_states):
    return build(epsilon, n_states)[0]


def study(folder, count=20):
    epsilons = (np.arange(count) + 0.5) / count
    table = do.sweep(build, {"epsilon": epsilons})
    do.export_table(table, folder / "study_mixing.csv")
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    do.plots.lines(table, log_y=True, ax=left).set(xlabel="ε", ylim=(1, None))
    square = do.sweep(unstructured, {"epsilon": epsilons, "n_states": [2, 4, 8, 16, 32, 64]})
    do.plots.heat_map(square, log=True, ax=right).set(xlabel="ε", ylabel="number of states S")
    figure.savefig(folder / "study_mixing.png", dpi=100)
    return table


if __name__ == "__main__":
    table = study(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
    print(
        do.export_table(table.pivot(index=["epsilon", "policy_change"], columns="structure", values="value"), digits=4)
    )
