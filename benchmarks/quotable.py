"""Widths of the bracket where a structure couples pairs and exploring means travelling.

Run it as `python -m benchmarks.quotable [SECONDS] [WORD ...]`. It takes the questions whose names have all the words,
at the default effort and then with that time limit, and verifies each certificate.
With 0 seconds, it uses only the default effort.
"""

import json
import sys
import warnings
from pathlib import Path
from time import process_time

import cvxpy as cp
import numpy as np
from scipy.stats import gmean

import del_opt as do

CASES = Path(__file__).parents[1] / "tests" / "cases" / "coupled"
KNOWN = json.loads((CASES / "expected.json").read_text())
MODELS = {"Gaussian": do.Gaussian(0.5), "Bernoulli": do.Bernoulli()}


def stored_questions():
    for case in KNOWN:
        mdp = do.load(CASES / f"{case}.npz")
        group = "large" if mdp.n_states > 36 else "small"
        for name, structure in do.load_structures(CASES / f"{case}.npz").items():
            for model_name, model in MODELS.items():
                yield f"{group}: {case}, {name}, {model_name}", mdp.replace(reward_model=model), structure


def in_unit_square(size):
    return np.indices((size, size)).reshape(2, -1).T / (size - 1)


def worlds():
    """Each MDP, with a point for each state."""
    yield "grid", do.generators.puddle_world(4), in_unit_square(4)
    yield "queue", do.generators.admission_control(12), np.linspace(0, 1, 12)[:, None]
    yield "car", do.generators.mountain_car(5), in_unit_square(5)


def with_hidden_state(mdp):
    """A last state that nothing leads to, and that is otherwise like the one before it."""
    states = [*range(mdp.n_states), mdp.n_states - 1]
    kernel = mdp.dense_kernel().reshape(mdp.n_states, mdp.n_actions, -1)[states]
    return do.MDP(np.pad(kernel, ((0, 0), (0, 0), (0, 1))), mdp.rewards[states], reward_model=mdp.reward_model)


def lipschitz_in_rewards(mdp, points):
    actions = np.arange(mdp.n_actions)
    masked = np.where(mdp.available, mdp.rewards, np.nan) / mdp.reward_model.unit
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    by_state = np.nanmax(np.abs(masked[:, None] - masked) / np.where(apart > 0, apart, np.inf)[:, :, None])
    by_action = np.nanmax(np.abs(masked[:, :, None] - masked[:, None]))
    return do.Lipschitz(points, actions, L=1e3, L_reward=1.3 * by_state, L_reward_action=1.3 * by_action + 0.01)


def kinds_of_structure(mdp, points):
    pairs = np.flatnonzero(mdp.available)
    means = mdp.rewards.ravel()
    places = points[pairs // mdp.n_actions]
    apart = np.linalg.norm(places[:, None] - places, axis=2)
    firsts, seconds = (pairs[each] for each in np.nonzero(np.triu(apart <= 1.01 * apart[apart > 0].min(), 1)))
    steps = means[firsts] - means[seconds]

    centres = points[:: len(points) // 5]
    bumps = np.exp(-4 * ((points[:, None] - centres) ** 2).sum(axis=2))
    by_action = np.tile(np.eye(mdp.n_actions), (mdp.n_states, 1))
    features = np.column_stack([means, np.repeat(bumps, mdp.n_actions, axis=0), by_action]) * mdp.available.reshape(
        -1, 1
    )
    in_theta = np.kron(np.eye(mdp.n_states)[:, ::3], np.ones((mdp.n_actions, 1))) * mdp.available.reshape(-1, 1)

    def build(theta):
        return mdp.transitions, mdp.rewards + (in_theta @ theta).reshape(mdp.rewards.shape)

    yield "Convex steps", do.Convex(lambda P, R: [cp.abs(R[firsts] - R[seconds]) <= 1.3 * np.abs(steps).max()])
    yield "Convex energy", do.Convex(lambda P, R: [cp.norm(R[firsts] - R[seconds]) <= 1.3 * np.linalg.norm(steps)])
    yield "LinearRewards", do.LinearRewards(features)
    yield "Unimodal", do.Unimodal()
    yield "Parametric", do.Parametric(build, np.zeros(in_theta.shape[1]))


def other_questions():
    for world, mdp, points in worlds():
        for name, structure in kinds_of_structure(mdp, points):
            if name != "Parametric":
                yield f"kinds: {world}, {name}, free moves", mdp, structure
                structure &= do.KnownTransitions()
            yield f"kinds: {world}, {name}, known moves", mdp, structure
        hidden = with_hidden_state(mdp)
        for moves, known in (("free", do.Unstructured()), ("known", do.KnownTransitions())):
            smooth = lipschitz_in_rewards(mdp, points) & known
            yield f"kinds: {world}, Lipschitz, {moves} moves", mdp, smooth
            start = mdp.n_states // 2
            yield f"kinds: {world}, horizon, {moves} moves", do.Episodic(mdp, horizon=4, start=start), smooth
            yield f"kinds: {world}, discount, {moves} moves", do.Episodic(mdp, discount=0.8, start=start), smooth
            smooth = lipschitz_in_rewards(hidden, np.vstack([points, points[-1] + 0.1])) & known
            yield f"kinds: {world}, unreachable, {moves} moves", hidden, smooth


def solved(mdp, structure, seconds):
    start = process_time()
    k = do.regret_constant(mdp, structure, time_limit=seconds)
    used = process_time() - start
    verdict = do.verify(k.certificate())
    assert verdict, verdict
    return k, used


def main(words):
    warnings.simplefilter("ignore", do.DelOptWarning)
    seconds = float(words.pop(0)) if words and words[0].isdigit() else 60
    widths = {}
    print(f"| Question | Default: seconds | lower | upper / lower | {seconds:g} s: seconds | lower | upper / lower |")
    for name, mdp, structure in (*stored_questions(), *other_questions()):
        if not all(word in name for word in words):
            continue
        cells = []
        for limit in (None, seconds) if seconds else (None,):
            k, used = solved(mdp, structure, limit)
            width = 1.0 if k.upper == 0 else k.upper / k.lower if k.lower else np.inf
            cells += [f"{used:.1f}", f"{k.lower:.5g}", f"{width:.3f}"]
        widths.setdefault(name.partition(":")[0], []).append(width)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    for group, each in widths.items():
        print(f"{group}: geometric mean {gmean(each):.3f}, worst {max(each):.3f}")


if __name__ == "__main__":
    main(sys.argv[1:])
