"""The board of Go, for the browser."""

from dataclasses import replace

from playmesh.api import Drawing, Mark
from playmesh.games.go import setups
from playmesh.games.go.board import BLACK, COLUMNS, EMPTY
from playmesh.games.go.position import Position

COLOURS, WOOD, INK = {"Black": "#161616", "White": "#f7f7f2"}, "#dcb35c", "#4a3814"


def of(position: Position) -> Drawing:
    size, last = position.size, position.size - 1
    stars = setups.handicap_points(9, size) or setups.handicap_points(4, size)
    marks = [
        Mark(last / 2, last / 2, Mark.SQUARE, size=size + 1, fill=WOOD),
        Mark(0, 0, "".join(f"M0 {at}h{last}M{at} 0v{last}" for at in range(size)), fill="none", stroke=INK),
        *(Mark(star % size, last - star // size, Mark.DISC, size=0.18, fill=INK) for star in stars),
        Mark(last / 2, size + 0.35, text=f"Komi {position.komi:g}", size=0.35),
    ]
    for at in range(size):
        marks.append(Mark(at, last + 0.74, text=COLUMNS[at], size=0.3, fill=INK))
        marks.append(Mark(-0.74, last - at, text=str(at + 1), size=0.3, fill=INK))
    for point, stone in enumerate(position.stones[: position.points].tolist()):
        place = Mark(point % size, last - point // size, Mark.DISC, cell=position.action_name(point))
        marks.append(replace(place, fill="none"))
        if stone != EMPTY:
            side = [*COLOURS][stone - BLACK]
            marks.append(replace(place, size=0.94, fill=COLOURS[side], stroke="#0008", label=side))
    return Drawing((-1, -1, size + 1, size + 1.7), marks, COLOURS)
