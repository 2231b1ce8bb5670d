"""What a result says about the episodic problem that it is for."""

from typing import Any

from del_opt.episodic.layout import NONE
from del_opt.episodic.problem import Episodic
from del_opt.episodic.reduction import problem_behind
from del_opt.structures.base import Structure


def remarks_on_problem(structure: Structure | None) -> tuple[str, ...]:
    """Notes on what the learner is taken to know of a loop, and on what the numbers count."""
    problem = problem_behind(structure)
    if problem is None:
        return ()
    if problem.horizon is not None:
        laws = "that all stages share their laws" if problem.stationary else "no link between the stages' laws"
        known = f"the stage, the start law, which states can be reached at each stage, and {laws}"
        counted = f"an episode is {problem.horizon} of them"
        if problem.restart_state:
            counted += ", and one more at the restart, which leaves the gain as it is"
    else:
        known = "the start law, which states can be reached, and that each step ends the episode with the chance 1 − γ"
        counted = f"each episode has one more, at the restart, which pays {problem.layout.restart_reward:g}"
    if problem.terminal:
        known += "; and that a terminal state pays 0 until the restart"
    goes_on = "Play that reaches an end of the MDP restarts, and goes on earning within the same episode."
    return (
        *[goes_on] * problem.mdp._is_restarted,
        f"The learner is taken to know {known}.",
        f"K is the same whether T counts steps or episodes. The gain and the onset count steps: {counted}.",
    )


def state_columns(problem: Episodic) -> dict[str, list[Any]]:
    """For each state of the loop, its label in the base MDP and, with a horizon, its stage."""
    labels = problem.mdp.state_labels
    restart = problem.loop.state_labels[-1]
    states = [restart if state == NONE else labels[state] for state in problem.base_states.tolist()]
    return {"state": states} if problem.horizon is None else {"stage": problem.stages.tolist(), "state": states}


def plain_description(problem: Episodic) -> dict[str, Any]:
    """The problem for JSON, without its laws. `stages` and `states` have an entry for each state of the loop."""
    columns = state_columns(problem)
    return {
        "horizon": problem.horizon,
        "discount": problem.discount,
        "stationary": problem.stationary,
        "start": problem.start.tolist(),
        "terminal": list(problem.terminal),
        "stages": columns.get("stage"),
        "states": columns["state"],
    }
