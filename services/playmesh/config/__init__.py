"""The settings: what there are, and where they come from."""
