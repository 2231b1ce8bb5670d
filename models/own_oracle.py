"""An allocation oracle of your own, built on an extended Pyomo model.

It takes the library's LP for the agent's estimate, and adds one rule: every suboptimal pair gets at least a
tenth of the mean rate, so that no pair rests on the few samples of a large estimated gap.
"""

import pyomo.environ as pyo

import del_opt as do


class EvenOracle(do.AllocationOracle):
    def __init__(self, share=0.1):
        self.share = share

    def enough(self, estimate):
        return bool((estimate.attained >= self.rates(estimate))[estimate.gaps > 0].all())

    def rates(self, estimate):
        programme = do.linear_programme(estimate.mdp)
        model = programme.to_pyomo()
        mean = pyo.quicksum(model.rate.values()) / max(1, len(model.rate))
        model.even = pyo.Constraint(model.pairs, rule=lambda m, *pair: m.rate[pair] >= self.share * mean)
        return programme.solve(model).rates


if __name__ == "__main__":
    mdp = do.generators.two_cluster(4, noisy=True)
    for oracle in (do.Oracle(), EvenOracle(), EvenOracle(share=1.0)):
        run = do.simulate(mdp, do.DEL(4, 2, oracle, growth=0.5), horizon=20_000)
        print(f"{type(oracle).__name__}: pseudo-regret {run.pseudo_regret[-1]:.1f}, {run.oracle_failures} failures")
