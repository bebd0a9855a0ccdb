"""`playmesh bench`: the mesh beside its baselines and its ceiling."""
