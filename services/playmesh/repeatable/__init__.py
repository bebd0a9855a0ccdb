"""Self-play and training in turns, in one process, so that the seed decides every game and weight."""
