"""Using a trained network: the player, matches, opponents and ratings."""
