"""The separators of a structure with linear constraints on the rewards, where the learner must travel."""
