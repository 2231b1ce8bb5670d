"""K on SysAdmin networks, at the default effort. Run it as `python -m benchmarks.factored [machines ...]`.

With the word `agent`, it gives the regret of DEL on six machines instead.
"""

import sys
import warnings
from time import process_time

import numpy as np

import del_opt as do
from tests.factored_cases import random_case

TARGETS = {6: (1.02, 10), 10: (1.1, 60)}  # up to so many machines: the most upper / lower, and the most seconds
HARD = [(2, 2, 2, 2, 2), (4, 4, 4), (8, 8)]  # With random rewards, the factors interact as much as they can.


def structures(n, topology):
    """Beside the generator's own, tables that read the whole action, so that one pair has up to n free rows."""
    known = do.generators.sysadmin_structures(n, topology)
    parents = [sorted({k, (k - 1) % n if topology == "ring" else 0}) for k in range(n)]
    return known | {
        "a table for each action": do.Factored.from_parents([2] * n, parents, n + 1) & do.KnownRewards(),
        "separate tables, free rewards": known["separate tables"].as_parts()[0],
    }


def main(machines):
    warnings.simplefilter("ignore", do.DelOptWarning)
    do.regret_constant(do.generators.sysadmin(6), structures(6, "ring")["separate tables"])  # loads the compiled loops
    missed = []
    print("| Machines | Topology | Structure | Lower | Upper / lower | Seconds |")
    for n in machines:
        widest, longest = TARGETS[6 if n <= 6 else 10]
        for topology in ("ring", "star"):
            mdp = do.generators.sysadmin(n, topology)
            for name, structure in structures(n, topology).items():
                began = process_time()
                k = do.regret_constant(mdp.replace(), structure)
                seconds = process_time() - began
                ratio = k.upper / k.lower if k.upper else 1.0
                print(f"| {n} | {topology} | {name} | {k.lower:.6g} | {ratio:.4f} | {seconds:.2f} |", flush=True)
                if ratio > widest or seconds > longest:
                    missed.append(f"{name} on a {topology} of {n}")
                if n <= 6 or name == "separate tables":
                    assert do.verify(k.certificate())
    for sizes in HARD:
        case = random_case(0, sizes, n_rows=3000)
        began = process_time()
        k = do.regret_constant(case.mdp, case.structure & do.KnownRewards())
        seconds = process_time() - began
        print(
            f"| {sizes} | random | nearly all labels differ | {k.lower:.6g} | {k.upper / k.lower:.4f} | {seconds:.2f} |"
        )
    if missed:
        sys.exit(f"too wide or too slow: {'; '.join(missed)}")


def regrets(n=6, horizon=50_000, seeds=4):
    print("| Topology | Structure | Pseudo-regret | Standard error | Seconds a run |")
    for topology in ("ring", "star"):
        mdp = do.generators.sysadmin(n, topology)
        known = {"nothing": do.Unstructured(), "rewards": do.KnownRewards()}
        means = {}
        for name, structure in (known | do.generators.sysadmin_structures(n, topology)).items():
            began = process_time()
            agents = [do.DEL(mdp.n_states, mdp.n_actions, do.Oracle(structure)) for _ in range(seeds)]
            found = [do.simulate(mdp, agent, horizon, seed=seed).pseudo_regret[-1] for seed, agent in enumerate(agents)]
            means[name] = np.mean(found)
            error = np.std(found, ddof=1) / seeds**0.5
            print(f"| {topology} | {name} | {means[name]:.1f} | {error:.1f} | {(process_time() - began) / seeds:.1f} |")
        if means["separate tables"] > means["rewards"] / 5:
            sys.exit(f"on the {topology}, separate tables have over a fifth of the regret of known rewards alone")


if __name__ == "__main__" and sys.argv[1:] == ["agent"]:
    regrets()
elif __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [3, 4, 5, 6, 10])
