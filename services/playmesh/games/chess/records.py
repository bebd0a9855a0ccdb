"""Writes games of chess in Portable Game Notation."""

from playmesh.api import InputError, Played

try:
    import chess.pgn
except ImportError:
    raise InputError("PGN needs python-chess: install playmesh's `chess` extra") from None

RESULTS = {1: "1-0", 0: "1/2-1/2", -1: "0-1"}


def as_pgn(played: Played) -> str:
    board = chess.Board(played.setup["fen"]) if played.setup else chess.Board()
    for name in played.actions:
        board.push_uci(name.strip().lower())
    record = chess.pgn.Game.from_board(board)
    for side, name in zip(("White", "Black"), played.names, strict=False):
        # python-chess writes a tag's value as it is given.
        record.headers[side] = " ".join(name.split()).replace("\\", "\\\\").replace('"', '\\"')
    if played.scores:
        record.headers["Result"] = RESULTS[round(played.scores[0] - played.scores[1])]
    if played.resigned is not None:
        record.headers["Result"] = RESULTS[2 * played.resigned - 1]
        record.end().comment = f"{('White', 'Black')[played.resigned]} resigns."
    return record.accept(chess.pgn.StringExporter()) + "\n\n"
