"""Write the model files in this folder: python models/make_models.py [FOLDER]."""

import sys
from pathlib import Path

import del_opt as do
from del_opt import generators


def make_models(folder: Path) -> None:
    clusters = generators.two_cluster_structures(8)
    smooth = generators.smooth_random_mdp(6, 3, seed=0)
    arms = {"lipschitz": do.Lipschitz([0], range(8), L=0, L_action=0.16), "unimodal": do.Unimodal()}
    models = {
        "two_cluster.json": (generators.two_cluster(8), clusters),
        "two_cluster_noisy.json": (generators.two_cluster(8, noisy=True), clusters),
        "river_swim.json": (generators.river_swim(6), None),
        "river_swim.csv": (generators.river_swim(6), None),
        "river_swim_ergodic.json": (generators.river_swim(6, ergodic=True), None),
        "bandit.json": (generators.bandit([0.2, 0.35, 0.5, 0.62, 0.7, 0.58, 0.45, 0.3]), arms),
        "random.json": (generators.random_mdp(10, 3, seed=0), None),
        "smooth_random.json": (smooth, generators.smooth_random_structures(smooth)),
    }
    for name, (mdp, structures) in models.items():
        do.save(mdp, folder / name, structures=structures)


if __name__ == "__main__":
    make_models(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
