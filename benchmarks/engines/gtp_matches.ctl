# Gomill's ringmaster, with its defaults: the players score each game, and it notes where they disagree.
# Copy this file beside runs/go, and run: ringmaster gtp_matches.ctl

competition_type = 'playoff'
board_size = 9
players = {
    'playmesh': Player("playmesh gtp --run-dir runs/go"),
    'gnugo': Player("/usr/games/gnugo --mode gtp --level 1 --chinese-rules"),
}
matchups = [
    Matchup('playmesh', 'gnugo', id='even', komi=6.5, alternating=True, number_of_games=20),
    Matchup('playmesh', 'gnugo', id='handicap', komi=0.5, handicap=2, alternating=True, number_of_games=20),
]
