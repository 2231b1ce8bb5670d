"""An interior-point method for one lifted pair and the neighbours that must rise with it.

Nothing here is checked: callers build their own proofs from the answers.
"""
