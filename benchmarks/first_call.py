"""First answers straight after an install, when numba has cached nothing. Times include the imports.

Run it as `python -m benchmarks.first_call`.
"""

import os
import resource
import subprocess
import sys
from tempfile import TemporaryDirectory
from time import perf_counter

COMMAND = ["-m", "del_opt", "compare", "models/two_cluster.json"]
SESSION = """
import del_opt as do

k = do.regret_constant({with_away_states})
print(k.lower, k.upper)

mdp = do.generators.two_cluster(8)
k = do.regret_constant(mdp, do.generators.two_cluster_structures(8)["lipschitz"])
print(k.lower, k.upper)

agent = do.DEL(mdp.n_states, mdp.n_actions)
print(do.simulate(mdp, agent, horizon=10_000, seed=0).pseudo_regret[-1])
"""
WITH_AWAY_STATES = {
    "a corridor": "do.generators.corridor(6)",
    "DeepSea": "do.generators.deep_sea(4)",
    "a 3 by 3 grid": "do.load('tests/cases/communicating/grid_3.json')",
}
SESSIONS = {
    f"{name}, a Lipschitz structure and a run": SESSION.format(with_away_states=code)
    for name, code in WITH_AWAY_STATES.items()
}
COMPILE_AT_ONCE = "from del_opt._support.compiled import LightLoop; LightLoop.may_wait = False\n"


def timed(arguments, bytecode, machine_code):
    """What Python prints with these arguments and these folders as its caches, and how long it takes."""
    environment = os.environ | {"PYTHONPYCACHEPREFIX": bytecode, "NUMBA_CACHE_DIR": machine_code}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    start = perf_counter()
    used_before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, check=True)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used_before
    return done.stdout, f"{used:.1f} s ({perf_counter() - start:.1f} s)"


def main():
    print("Processor time, and wall time in brackets.")
    print("| Job | First time | All compiled | The same digits |")
    with TemporaryDirectory() as bytecode, TemporaryDirectory() as filled:
        timed(COMMAND, bytecode, filled)  # pip writes the bytecode as it installs.
        with TemporaryDirectory() as empty:
            print(f"| the README's command | {timed(COMMAND, bytecode, empty)[1]} | | |", flush=True)

        for name, session in SESSIONS.items():
            timed(["-c", COMPILE_AT_ONCE + session], bytecode, filled)
            with TemporaryDirectory() as empty:
                first_answers, first = timed(["-c", session], bytecode, empty)
            later_answers, later = timed(["-c", COMPILE_AT_ONCE + session], bytecode, filled)
            print(f"| {name} | {first} | {later} | {'yes' if first_answers == later_answers else 'NO'} |", flush=True)


if __name__ == "__main__":
    main()
