"""K against the Lipschitz constant: python models/study_lipschitz.py [FOLDER].

The MDP is fixed, and the learner knows less as L grows, so K rises to its value without structure.
"""

import sys
from pathlib import Path

import numpy as np

import del_opt as do
from del_opt import generators


def study(folder, n_states=16, count=12):
    mdp = generators.two_cluster(n_states, noisy=True)

    def build(L):
        lipschitz = generators.two_cluster_structures(n_states, L=L)["lipschitz"]
        return mdp, {"unstructured": do.Unstructured(), "lipschitz": lipschitz}

    table = do.sweep(build, {"L": np.geomspace(1.6, 32, count)}, ["exact", "envelope"])
    do.export_table(table, folder / "study_lipschitz.csv")
    ax = do.plots.lines(table[(table.structure == "lipschitz") | (table.method == "exact")], log_x=True)
    ax.set(xlabel="Lipschitz constant L", ylim=(0, None))
    ax.figure.savefig(folder / "study_lipschitz.png", dpi=110)
    return table


if __name__ == "__main__":
    table = study(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
    print(do.export_table(table.pivot(index="L", columns=["structure", "method"], values="value"), digits=4))
