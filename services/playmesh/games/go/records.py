"""Games of Go in the Smart Game Format."""

from playmesh.api import InputError, Played

try:
    from sgfmill import common, sgf
except ImportError:
    raise InputError("SGF needs sgfmill: install playmesh's `go` extra") from None


def as_sgf(played: Played, size: int, komi: float) -> str:
    record = sgf.Sgf_game(size)
    for name, value in (("KM", komi), ("RU", "Chinese"), *zip(("PB", "PW"), played.names, strict=False)):
        record.root.set(name, value)
    if played.resigned is not None:
        record.root.set("RE", "WB"[played.resigned] + "+R")
    elif played.scores:
        lead = played.scores[0] - played.scores[1]
        record.root.set("RE", f"{'BW'[lead < 0]}+{abs(lead):g}" if lead else "0")
    for turn, name in enumerate(played.actions):
        record.extend_main_sequence().set_move("bw"[turn % 2], common.move_from_vertex(name.strip(), size))
    return str(record.serialise().decode())
