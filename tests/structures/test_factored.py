"""What `Factored` accepts and refuses, its labels from parents, and SysAdmin."""

import itertools

import numpy as np
import pytest

import del_opt as do
from del_opt import generators
from del_opt.structures.nesting import is_inside
from tests.commands import run
from tests.factored_cases import random_case

CASE = random_case(0, (2, 3), n_rows=4)
LABELS = CASE.structure.labels


def with_row(state, action, row):
    transitions = CASE.mdp.transitions.copy()
    transitions[state, action] = np.ravel(row)
    return CASE.mdp.replace(transitions=transitions)


def test_factors_that_move_together_are_refused_by_pair_and_factor():
    case = random_case(0, (2, 2, 2))
    transitions = case.mdp.transitions.copy()
    transitions[5, 1] = np.kron([0.3, 0.7], [0.5, 0, 0, 0.5])
    labels = case.structure.labels.copy()
    labels[5, 1] = 100, 101, 102
    with pytest.raises(do.StructureError, match=r"at .*5.*1.*, factor 1 does not move independently.* 0\.5 away"):
        do.regret_constant(case.mdp.replace(transitions=transitions), do.Factored([2, 2, 2], labels))


def test_a_label_with_two_laws_is_refused_by_both_pairs_and_the_factor():
    state, action = np.argwhere(LABELS[..., 1] == LABELS[0, 0, 1])[1]
    mdp = with_row(state, action, np.kron(CASE.tables[LABELS[state, action, 0]], [1, 0, 0]))
    here, first = mdp.pair_name(2 * state + action), mdp.pair_name(0)
    with pytest.raises(do.StructureError) as refusal:
        do.regret_constant(mdp, CASE.structure)
    assert f"factor 1 at {here} shares the label {LABELS[0, 0, 1]} with factor 1 at {first}" in str(refusal.value)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: do.Factored([2, 2], LABELS), "product makes 4 states, but the labels are for 6"),
        (lambda: do.Factored([2, 2], LABELS[:4]), "product makes 4 states, but the MDP has 6"),
        (lambda: do.Factored([2] * 100, np.zeros((6, 2, 100))), "over 1e24 states"),
        (lambda: do.Factored([2, 3], LABELS[:, :1]), "labels for 1 action"),
        (lambda: do.Factored([2, 3], 0 * LABELS), "label 0 to factors 0 and 1, which have 2 and 3 values"),
        (lambda: do.Factored([2, 3], LABELS[..., 0]), r"shape \(S, A, 2\)"),
        (lambda: do.Factored([2, 3], LABELS / 7), "labels must hold integers"),
        (lambda: do.Factored([2, 3], LABELS + np.nan), "labels must hold integers"),
        (lambda: do.Factored([-2, -3], LABELS), "sizes must list"),
        (lambda: do.Factored(6, LABELS), "sizes must list"),
        (lambda: do.Factored.from_parents([2, 3], [[0]], 2), "a list for each of the 2 factors"),
        (lambda: do.Factored.from_parents([2, 3], [0, 1], 2), r"parents\[0\] must list"),
        (lambda: do.Factored.from_parents([2, 3], [[0], [2]], 2), r"parents\[1\] must list"),
        (lambda: do.Factored.from_parents([2, 3], [[0, 0], []], 2), "different factors"),
        (lambda: do.Factored.from_parents([2, 3], [[0], [1]], 2, shared=True), "cannot share a table"),
        (lambda: do.Factored.from_parents([2, 3], [[0], [1]], 2, shared="no"), "True or False"),
        (lambda: do.Factored.from_parents([2, 3], [[0], [1]], 2, local_actions=[0, 1]), r"shape \(2, 2\)"),
        (lambda: do.Factored.from_parents([2] * 40, [[]] * 40, 2), "the limit is"),
        (lambda: CASE.structure & do.Unimodal(), "cannot be solved"),
        (lambda: CASE.structure & do.Factored([6], np.arange(12).reshape(6, 2, 1)), "cannot be solved"),
    ],
)
def test_bad_structures_are_refused(make, message):
    mdp = CASE.mdp.replace(rewards=np.sort(CASE.mdp.rewards))
    with pytest.raises(do.DelOptError, match=message):
        do.regret_constant(mdp, make())


@pytest.mark.parametrize(("shared", "is_local"), list(itertools.product([False, True], repeat=2)))
def test_labels_from_parents_are_equal_exactly_where_the_situations_are(shared, is_local):
    sizes = [2, 2, 2] if shared else [2, 3, 2]
    parents = [[0, 2], [1, 0], [2, 1]] if shared else [[], [2, 1], [0]]
    doings = np.array([[5, 0, 0], [0, 5, 0]]) if is_local else np.array([[0, 0, 0], [1, 1, 1]])
    labels = do.Factored.from_parents(sizes, parents, 2, shared, local_actions=doings if is_local else None).labels
    found = set()
    for (state, values), action, factor in itertools.product(enumerate(np.ndindex(*sizes)), range(2), range(3)):
        situation = (0 if shared else factor, doings[action, factor], *(values[parent] for parent in parents[factor]))
        found.add((labels[state, action, factor], situation))
    assert len(found) == len({label for label, _ in found}) == len({situation for _, situation in found})


def test_sysadmin_has_the_laws_that_it_states():
    ring = generators.sysadmin(3, cost=0.5)
    star = generators.sysadmin(3, "star")
    state = ring.state_labels.index("UDU")
    assert ring.transitions[state, 3, 7] == pytest.approx(0.9 * 0.1 * 0.9 * 0.8)
    assert star.transitions[state, 3, 7] == pytest.approx(0.9 * 0.1 * 0.9)
    assert ring.transitions[state, 1, 0] == pytest.approx(0.1 * 0.05 * (1 - 0.9 * 0.8))
    assert ring.rewards[state].tolist() == [2.5 / 4] * 3 + [3 / 4]
    with pytest.raises(do.StructureError):
        generators.sysadmin_structures(3, "star")["separate tables"].check(ring)
    with pytest.raises(do.LimitError):
        generators.sysadmin(10**6)


def test_a_shared_table_lies_inside_separate_ones():
    mdp = generators.sysadmin(3)
    separate, shared = generators.sysadmin_structures(3).values()
    by_action = do.Factored.from_parents([2] * 3, [[0, 2], [1, 0], [2, 1]], 4)
    assert is_inside(shared, separate, mdp)
    assert is_inside(separate, by_action, mdp)
    assert not is_inside(separate, shared, mdp)
    assert not is_inside(by_action & do.KnownRewards(), separate, mdp)


@pytest.mark.parametrize("suffix", ["json", "npz"])
def test_files_and_the_command_line(suffix, tmp_path, capsys):
    mdp = generators.sysadmin(3)
    structures = generators.sysadmin_structures(3)
    path = tmp_path / f"network.{suffix}"
    do.save(mdp, path, structures=structures)
    value = do.regret_constant(mdp, structures["separate tables"]).value
    assert run("bound", path, "--structure", "separate tables", "--certificate", tmp_path / "k.json") == 0
    assert f"{value:.4f}"[:-1] in capsys.readouterr().out
    assert run("verify", tmp_path / "k.json") == 0
    assert run("sweep", "sysadmin", "n=2,3") == 0
    table = do.compare(do.load(path), do.load_structures(path), "exact").set_index("structure")
    assert table.value[list(structures)].tolist() == [value, 0]
