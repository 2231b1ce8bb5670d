"""The DEL learner. algorithm.py has the paper's steps, and learner.py the class that users hold."""
