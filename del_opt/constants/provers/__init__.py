"""What a certificate needs beyond the search's own findings. It is worked out when a certificate is asked for.

Nothing here is trusted: the checker in `proofs/` judges it all.
"""
