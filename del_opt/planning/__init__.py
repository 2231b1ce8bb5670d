"""Gain, bias and gaps of an MDP, and what its graph allows a regret bound to prove."""
