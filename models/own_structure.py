"""From an idea for a structure to its regret constant."""

import cvxpy as cp

import del_opt as do

mdp = do.generators.river_swim(6)
S, A = mdp.n_states, mdp.n_actions


def same_current(P, R):
    """Away from the banks, an action moves the swimmer in the same way wherever it is taken."""
    return (
        [
            P[x * A + a, x - 1 : x + 2] == P[A + a, 0:3]  # row x*A + a is the law of the pair (x, a)
            for x in range(2, S - 1)
            for a in range(A)
        ]
        + [cp.sum(P[A + a, 0:3]) == 1 for a in range(A)]
    )


structure = do.Convex(same_current) & do.KnownRewards()
table = do.compare(mdp, {"known rewards": do.KnownRewards(), "and the same current": structure}, "exact")
print(table[["structure", "lower", "upper", "saving"]])
print(do.verify(do.regret_constant(mdp, structure).certificate()))
