"""How much regret must any learner pay on this MDP, given what it knows of its structure?

Names are imported on first use, so that `import del_opt` and `del-opt --help` load no solver.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
