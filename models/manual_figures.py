"""Draw the figures of the manual's pages into the folder that is given. It needs Gymnasium."""

import sys
from pathlib import Path

import gymnasium
from matplotlib.figure import Figure

import del_opt as do

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")

mdp = do.generators.two_cluster(8, noisy=True)
smooth = do.Lipschitz([-0.1, -0.067, -0.033, 0, 1, 1.033, 1.067, 1.1], [0, 1], L=2, L_action=2)
left, right = (figure := Figure(figsize=(10, 3.6), layout="constrained")).subplots(1, 2)
do.plots.constants(do.compare(mdp, {"smooth": smooth}), left)
do.plots.rates(do.regret_constant(mdp, smooth), right)
figure.savefig(folder / "tutorial.png", dpi=90)

mdp = do.generators.smooth_random_mdp(10, 4)
found = do.gradient(mdp, do.generators.smooth_random_structures(mdp)["lipschitz"])
left, right = (figure := Figure(figsize=(10, 3.4), layout="constrained")).subplots(1, 2)
do.plots.influence(found, left)
do.plots.influence(found, right, of="transition")
figure.savefig(folder / "influence.png", dpi=90)

room = do.generators.rooms(["S...", ".##.", "...G"], slip=0.2)
river = do.Episodic(do.generators.river_swim(6), horizon=10, start=0)
left, right = (figure := Figure(figsize=(10, 3.9), layout="constrained")).subplots(1, 2)
do.plots.rates(do.regret_constant(room, method="partial"), left)
do.plots.rates(do.regret_constant(river), right)
figure.savefig(folder / "grids.png", dpi=90)

lake = do.regret_constant(do.from_gymnasium(gymnasium.make("FrozenLake-v1", map_name="8x8")))
# Of the witnesses that change a whole route, the one with the most weight.
witness = max((each for each in lake.witnesses if len(each.pairs) > 2), key=lambda each: each.weight)
left, right = (figure := Figure(figsize=(12, 4.8), layout="constrained")).subplots(1, 2)
do.plots.flow(lake, (8, 8), ax=left)
do.plots.flow(lake, (8, 8), witness=witness, ax=right)
figure.savefig(folder / "flow.png", dpi=100)

river = do.generators.river_swim(6)
left, right = (figure := Figure(figsize=(10, 3.6), layout="constrained")).subplots(1, 2)
do.plots.rates(do.regret_constant(river), left).set_title("to minimise regret")
identifying = do.sample_complexity(river, discount=0.9, sampling="online", tol=0.05, time_limit=300)
do.plots.rates(identifying, right).set_title("to identify the policy")
figure.savefig(folder / "samples.png", dpi=90)
