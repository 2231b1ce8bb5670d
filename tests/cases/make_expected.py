"""Compute the values of expected.json without del_opt, and compare them with the file.

    python -m tests.cases.make_expected [NAME ...] [--write]

It reads each model NAME.json, and from expected.json only the arguments of the structures, "lipschitz" and "tied".
To add a case, add its model, give it an entry with its arguments or an empty one, and run with --write.

A single value is good to 1e-7, relative. A key that ends in "_between" holds a bracket on K, and each end holds to
1e-5. Two searches end at different brackets, so a stored one agrees if it is at most 1e-4 wide and contains, to 1e-5,
the narrower one found here.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from tests.cases import plain_constants as constants
from tests.cases.plain_planning import solve

FOLDER = Path(__file__).parent
EXPECTED = FOLDER / "expected.json"
VALUE_TOL = 1e-7
END_TOL = 1e-5
WIDEST_BRACKET = 1e-4
MOST_STATES_SEARCHED = 16  # Plain cutting planes are too slow for the larger models.


def entry_of(name, arguments):
    """All of one model's entry, given the arguments of its structures."""
    model = json.loads((FOLDER / f"{name}.json").read_text())
    mdp = solve(np.array(model["transitions"], dtype=float), np.array(model["rewards"], dtype=float))
    entry = {
        "gain": mdp.gain,
        "span": mdp.span,
        "all_states_recurrent": bool(mdp.recurrent.all()),
        "unstructured_exact": constants.closed_form(mdp),
    }
    if mdp.recurrent.all():
        entry["unstructured_pinsker"] = constants.unstructured_pinsker(mdp)
        entry["unstructured_exact_gaussian_sigma_0.5"] = constants.closed_form(mdp, sigma=0.5)
        entry["known_rewards_exact"] = constants.closed_form(mdp, known="rewards")
        entry["known_transitions_exact"] = constants.closed_form(mdp, known="transitions")
    if "lipschitz" in arguments:
        distances = constants.lipschitz_distances(**arguments["lipschitz"])
        entry["lipschitz"] = arguments["lipschitz"]
        entry["lipschitz_pinsker"] = constants.lipschitz_pinsker(mdp, distances)
        entry["lipschitz_envelope"] = constants.lipschitz_envelope(mdp, distances)
        if len(mdp.bias) <= MOST_STATES_SEARCHED:
            entry["lipschitz_exact_between"] = constants.lipschitz_bracket(mdp, distances)
    if "tied" in arguments:
        entry["tied"] = arguments["tied"]
        entry["tied_exact_between"] = constants.tied_bracket(mdp, arguments["tied"])
    return entry


def disagreement(key, stored, found):
    """Relative, and inf if a side is missing. For a bracket, how far `found` sticks out of `stored`."""
    if stored is None or found is None:
        return np.inf
    if key.endswith("_between"):
        low, high = stored
        if not 0 <= high - low <= WIDEST_BRACKET * low:
            return np.inf
        return max(0.0, low - found[0], found[1] - high) / (high or 1)
    return abs(found - stored) / (abs(stored) or 1)


def compare(name, stored, found):
    """Print a line for each value, and return whether all agree."""
    agree = True
    for key in found | stored:
        if key not in ("lipschitz", "tied"):
            off = disagreement(key, stored.get(key), found.get(key))
            close = off <= (END_TOL if key.endswith("_between") else VALUE_TOL)
            shown = json.dumps(rounded(found.get(key)))
            print(f"{name:22} {key:38} {shown:28} off by {off:.1e}{'' if close else '  DISAGREES'}", flush=True)
            agree = agree and close
    return agree


def rounded(value):
    """Ten digits of a number or a bracket. The arguments of the structures stay as they are."""
    if isinstance(value, list):
        return [rounded(each) for each in value]
    return float(f"{value:.10g}") if isinstance(value, float) else value


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the cases to compute; all unless given")
    parser.add_argument("--write", action="store_true", help="put the computed values into expected.json")
    options = parser.parse_args(argv)
    entries = json.loads(EXPECTED.read_text())
    if unknown := [name for name in options.names if name not in entries]:
        parser.error(f"expected.json has no entry for {', '.join(unknown)}")
    agree = True
    for name in options.names or list(entries):
        found = entry_of(name, entries[name])
        agree &= compare(name, entries[name], found)
        entries[name] = {key: rounded(value) for key, value in found.items()}
    if options.write:
        EXPECTED.write_text(json.dumps(entries, indent=1, separators=(",", ":")))
    return 0 if agree or options.write else 1


if __name__ == "__main__":
    sys.exit(main())
