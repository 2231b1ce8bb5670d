"""The MDP: its arrays, labels and reward models, how it is validated, and how to draw from it."""
