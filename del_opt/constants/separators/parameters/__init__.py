"""The search for K in the parameters θ, whose cost follows their number and not the size of the MDP."""
