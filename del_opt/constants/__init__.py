"""The regret constant K_Φ(φ): its methods, its results and its certificates."""
