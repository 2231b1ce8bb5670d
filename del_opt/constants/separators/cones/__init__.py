"""The exact search in a convex structure: cutting planes and their subproblems."""
