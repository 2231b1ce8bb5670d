"""The one programme behind every constant, and the code that solves it.

    min Σ η δ   over η ≥ 0,   subject to linear rows   and   Σ η KL(ψ) ≥ 1 for every confusing ψ.

An `Instance` holds the costs and the linear rows. A `MasterLP` has one row for each confusing MDP found so far.
`cutting_planes` asks a `Separator` for more of them, and for proof that given rates leave none out.
"""
