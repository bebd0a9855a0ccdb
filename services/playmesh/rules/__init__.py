"""What a game is, and the adapters that turn any kind of game into one batched form."""
