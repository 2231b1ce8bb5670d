"""The checker of a bracket on T*, the sample complexity of naming the optimal policy. Read in this order:

forms        what a certificate holds
problem      the policy, its value, and what an alternative may change
check        both ends (Result 35), which asks
    confusing    whether some pair beats the policy in a given MDP
    bernstein    whether an enclosure holds the policy's value, and a closed form (Results 36 and 37)
    lagrangian   the bound of one pair, on one box of values or on a tree of them (Results 38 and 39)
    families     boxes of θ, for a structure that is affine in a few parameters (Result 38b)
    trees        the leaves of a tree of boxes, for those two
"""
