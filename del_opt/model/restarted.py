"""Whether an MDP's ends were turned into restarts. Its notes say so, and they outlive every copy and file."""

import re

from del_opt.model.mdp import MDP

ENVIRONMENT_NOTE = "The end of an episode restarts from the initial distribution."


def restart_note(ending: str, starts: str) -> str:
    return f"An episode ends {ending}, and restarts at {starts}."


def is_restarted(mdp: MDP) -> bool:
    pattern = restart_note(".*", ".*")
    return any(note == ENVIRONMENT_NOTE or re.fullmatch(pattern, note) for note in mdp.notes)
