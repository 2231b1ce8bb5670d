"""The DEL learner, its allocation oracles, and the simulations that measure it."""
