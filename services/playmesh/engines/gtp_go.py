"""What GTP needs to know of Go's own conventions: handicaps, SGF files and lists of stones."""

from pathlib import Path

from playmesh.engines.gtp_board import PASS, Board
from playmesh.errors import InputError

try:
    from sgfmill import boards, common, sgf, sgf_moves
except ImportError:
    raise InputError("this needs sgfmill: install playmesh's `go` extra") from None

MAX_SGF_BYTES = 2**20


def handicap_points(count: int, size: int) -> list[str]:
    """As section 4.1.1 of the protocol places them. Empty if it has no place for so many."""
    low = 3 if size >= 13 else 2
    high, middle = size - 1 - low, size // 2
    if not 2 <= count <= (0 if size < 7 else 9 if size % 2 and size > 7 else 4):
        return []
    corners = [(low, low), (high, high), (high, low), (low, high)]
    sides = [(middle, low), (middle, high), (low, middle), (high, middle)]
    has_centre = count > 4 and count % 2
    points = [*corners, *sides][: count - has_centre] + [(middle, middle)] * has_centre
    return [common.format_vertex(point) for point in points]


def stones(board: Board, size: int) -> list[str]:
    twin = boards.Board(size)
    for turn, name in enumerate(board.actions):
        if name != PASS:
            twin.play(*common.move_from_vertex(name, size), "bw"[turn % 2])
    return [common.format_vertex(point) for _, point in twin.list_occupied_points()]


def loaded(empty: Board, path: Path, before_move: int, size: int, komi: float) -> Board:
    """The main line of the file's first game."""
    try:
        with path.open("rb") as file:
            record = sgf.Sgf_game.from_bytes(file.read(MAX_SGF_BYTES))
        start, moves = sgf_moves.get_setup_and_moves(record)
        own = record.get_size(), record.get_komi() if record.root.has_property("KM") else komi
    except (OSError, ValueError, LookupError) as error:
        raise InputError(getattr(error, "strerror", None) or str(error)) from None
    if own != (size, komi):
        raise InputError(f"this network plays on size {size} with komi {komi:g}")
    board = empty.set_up([("bw".index(c), common.format_vertex(p)) for c, p in start.list_occupied_points()])
    for colour, point in moves[: before_move - 1]:
        board = board.play("bw".index(colour), common.format_vertex(point))
    return board._replace(turn="bw".index(moves[before_move - 1][0])) if before_move <= len(moves) else board
