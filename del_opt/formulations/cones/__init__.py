"""The nearest confusing MDP in a convex structure, as a cone programme, and the proof that comes with it."""
