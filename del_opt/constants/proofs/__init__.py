"""The checker: each form of proof as plain data, with its check and its file format.

It solves no programme, and imports nothing of the search. To audit it, read in this order:

    terms, setting, network                  the question, its Bellman equation, and its nodes
    lower                                    the lower end, which asks witnesses, policies and membership
    upper                                    the upper end, which asks balance and one of
        lifts                                    single lifts, with half_spaces, dual_cones, steps, planes and fisher
        affine                                   a potential that follows the rewards, with reward_rows
        table_trees                              single lifts under factored dynamics, with table_bounds
        boxes, roots, cycles, members, shares, step_boxes   routes of several lifts

Every comparison is written so that NaN fails it. Results are numbered as in docs/proofs/.
"""
