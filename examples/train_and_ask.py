"""Train a player, measure it, and ask it for a move. Run it again, with more games, to train on."""

from playmesh.api import Player, evaluate, train

summary = train("tic_tac_toe", run_dir="runs/example", games=10_000)
player = Player(summary.run_dir)
result = evaluate(player, "random", games=400, simulations=50)
print(f"After {summary.games:,} games, it wins {result.win_rate:.0%} ±{result.win_rate_ci95:.0%}.")
answer = player.move({"actions": ["a1", "b2", "a2"]}, simulations=200)
print(f"It blocks at {answer.action}.")
