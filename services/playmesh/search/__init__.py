"""Tree search over any game, for many positions at once."""
