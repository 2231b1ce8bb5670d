"""K on SysAdmin networks, at the default effort. Run it as `python -m benchmarks.factored [machines ...]`."""

import sys
import warnings
from time import process_time

import del_opt as do

TARGETS = {6: (1.02, 10), 10: (1.1, 60)}  # up to so many machines: the most upper / lower, and the most seconds


def structures(n, topology):
    """Beside the generator's own, tables that read the whole action, so that one pair has up to n free rows."""
    known = do.generators.sysadmin_structures(n, topology)
    parents = [sorted({k, (k - 1) % n if topology == "ring" else 0}) for k in range(n)]
    return known | {
        "a table for each action": do.Factored.from_parents([2] * n, parents, n + 1) & do.KnownRewards(),
        "separate tables, free rewards": known["separate tables"].as_parts()[0],
    }


def main(sizes):
    warnings.simplefilter("ignore", do.DelOptWarning)
    do.regret_constant(do.generators.sysadmin(6), structures(6, "ring")["separate tables"])  # loads the compiled loops
    missed = []
    print("| Machines | Topology | Structure | Lower | Upper / lower | Seconds |")
    for n in sizes:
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
    if missed:
        sys.exit(f"too wide or too slow: {'; '.join(missed)}")


if __name__ == "__main__":
    main([int(each) for each in sys.argv[1:]] or [3, 4, 5, 6, 10])
