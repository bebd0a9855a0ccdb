"""Chess. Seat 0 is white. The third repetition, and the fiftieth quiet move, draw without a claim.

`position` has the rules. Here is what the networks are told. The board is flipped for black.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np

from playmesh.api import (
    Array,
    Drawing,
    Played,
    Target,
    WithActiveFeatures,
    WithDrawing,
    WithMoveFeatures,
    WithPlainTargets,
    WithRecordReader,
    count_bits,
    lowest_bit,
)
from playmesh.games.chess import drawing, notation, pgn
from playmesh.games.chess.board import (
    ANY,
    BIT,
    FILE_A,
    KING,
    KNIGHT,
    NORTH,
    NOWHERE,
    PAWN,
    QUEEN,
    RAYS,
    REACH,
    ROOK,
    SOUTH,
    TARGETS,
)
from playmesh.games.chess.position import BY_ANY, BY_MINORS, OURS, RANKS_OF, THEIRS, Position, promoted

WORTH = (0, 1, 3, 3, 5, 9, 0)
FEATURE_PLANES, NUMBERS = 16, 10
# Where each group of active features begins, and each of move features.
PIECES, COUNTS, ATTACKED, PASSED, KING_DANGER, SPACE, CLOCK, STATE, FEATURE_COUNT = np.cumsum(
    [0, 12 * 64, 10 * 9, 12 * 8, 2 * 8, 2 * 9, 2 * 16, 10, 64]
).tolist()
TO, FROM, CAPTURE, ESCAPE, THREAT, PROMOTION, MOVE_FEATURE_COUNT = np.cumsum(
    [0, 6 * 64, 6 * 64, 36 * 8, 6 * 8, 6 * 8, 4 * 8]
).tolist()
MOST_ACTIVE = 128
# [side, square]: where an opposing pawn could stop a pawn
_AHEAD = RAYS[[NORTH, SOUTH], :64]
STOPPERS = (
    _AHEAD | np.roll(_AHEAD, 1, axis=1) & ~(FILE_A << np.int64(7)) | np.roll(_AHEAD, -1, axis=1) & ~FILE_A
)
DEFAULTS = {
    "search.simulations": 16,
    "search.endings": True,
    "selfplay.games": 3072,  # random games are far longer than real ones, so measuring them gives too few
    "selfplay.random_moves": 0.01,
    "selfplay.opening_moves": 8,
    "selfplay.resign": "stop",
    "trainer.replay_ratio": 4,
    "trainer.batch": 512,
    "trainer.decay_after_steps": 4000,
    "trainer.window_share": 0.25,
    "trainer.window_start": 50_000,
    "trainer.td_lambda": 0.9,
}


class Chess(
    Position,
    WithDrawing,
    WithActiveFeatures,
    WithMoveFeatures,
    WithPlainTargets,
    WithRecordReader,
    defaults=DEFAULTS,
):
    board_shape, feature_count, move_feature_count = (FEATURE_PLANES, 8, 8), FEATURE_COUNT, MOVE_FEATURE_COUNT

    def mirror(self) -> int:
        """For a square's number, to put the mover's king on the right."""
        return 0 if self.king & 4 else 7

    def danger(self, side: int, kind: int, square: int, guarded: np.int64) -> int:
        """For that side's piece there, a bit each: it is attacked; by a lesser piece; it is `guarded`."""
        by_lesser = self.attacked[1 - side, RANKS_OF[kind] - 1] >> square & 1 if kind != PAWN else 0
        return int(
            self.attacked[1 - side, BY_ANY] >> square & 1 | by_lesser << 1 | (guarded >> square & 1) << 2
        )

    def active_features(self) -> Array:
        found, count, pieces, mirror = np.empty(MOST_ACTIVE, np.int16), 0, self.kinds[ANY], self.mirror()
        while pieces:
            square = lowest_bit(pieces)
            kind, side, pieces = (
                abs(int(self.board[square])),
                int(self.board[square] < 0),
                pieces ^ BIT << square,
            )
            piece, danger = 6 * side + kind - 1, self.danger(side, kind, square, self.attacked[side, BY_ANY])
            # Each is written, and then counted only if it holds, which is quicker than a branch.
            found[count], found[count + 1] = (
                PIECES + 64 * piece + (square ^ mirror),
                ATTACKED + 8 * piece + danger,
            )
            count += 1 + (danger & 1)
            found[count] = PASSED + 8 * side + (square >> 3)
            count += (kind == PAWN) & (
                STOPPERS[side, square] & self.kinds[PAWN] & self.pieces_of(1 - side) == 0
            )
        for side, king in ((OURS, self.king), (THEIRS, self.their_king)):
            own = self.pieces_of(side)
            for kind in range(PAWN, KING):
                number = min(count_bits(self.kinds[kind] & own), 8)
                found[count] = COUNTS + 9 * (5 * side + kind - 1) + number
                count += number > 0
            found[count] = (
                KING_DANGER + 9 * side + count_bits(REACH[KING, king] & self.attacked[1 - side, BY_ANY])
            )
            found[count + 1] = SPACE + 16 * side + count_bits(self.attacked[side, BY_ANY] & ~own) // 4
            count += 2
        found[count] = CLOCK + min(self.clock // 10, 9)
        found[count + 1] = STATE + int(self.castling) + 16 * int(self.repeats > 0) + 32 * int(self.in_check)
        return found[: count + 2]

    def move_features(self, action: int) -> tuple[int, int, int, int, int]:
        square, mirror = action & 63, self.mirror()
        to, kind = int(TARGETS[square, action >> 6]), int(self.board[square])
        piece, promotes = kind - 1, kind == PAWN and to >= 56
        victim = PAWN if kind == PAWN and to == self.passant else -int(self.board[to])
        # The piece itself is one attacker of its target, and no guard of it, unless it is a pawn that steps.
        is_step = kind == PAWN and not victim
        landing = self.danger(OURS, kind, to, self.attacked[OURS, BY_ANY] if is_step else self.doubly)
        reach = self.reach_after(promoted(action) if promotes else kind, square, to)
        prey = ~self.attacked[THEIRS, BY_ANY] | (self.kinds[QUEEN] if kind < QUEEN else 0)
        prey |= self.kinds[ROOK] if kind < ROOK else 0
        prey |= ~self.kinds[PAWN] if kind == PAWN else 0
        threatens = reach & prey & self.pieces_of(THEIRS) & ~self.kinds[KING] != 0
        effect = (landing & 1) + 2 * int(threatens) + 4 * int(self.gives_check(square, to, reach))
        return (
            TO + 64 * piece + (to ^ mirror),
            FROM + 64 * piece + (square ^ mirror),
            CAPTURE + 8 * (6 * piece + victim) + landing,
            ESCAPE + 8 * piece + self.danger(OURS, kind, square, self.attacked[OURS, BY_ANY]),
            (PROMOTION + 8 * (promoted(action) - KNIGHT) if promotes else THREAT + 8 * piece) + effect,
        )

    def material(self, side: int) -> int:
        total = 0
        for kind in range(PAWN, KING):
            total += WORTH[kind] * count_bits(self.kinds[kind] & self.pieces_of(side))
        return total

    def features(self) -> Array:
        """For the networks that read a board: 12 planes of pieces, 3 of attacks and 1 for en passant."""
        row = np.zeros(64 * FEATURE_PLANES + NUMBERS, np.float32)
        for square in range(64):
            piece = int(self.board[square])
            if piece:
                row[64 * (piece - 1 if piece > 0 else 5 - piece) + square] = 1
            row[64 * 12 + square] = self.attacked[OURS, BY_ANY] >> square & 1
            row[64 * 13 + square] = self.attacked[THEIRS, BY_ANY] >> square & 1
            row[64 * 14 + square] = self.attacked[THEIRS, BY_MINORS] >> square & 1
        if self.passant != NOWHERE:
            row[64 * 15 + int(self.passant)] = 1
        numbers, lead = row[64 * FEATURE_PLANES :], self.material(OURS) - self.material(THEIRS)
        for bit in range(4):
            numbers[bit] = self.castling >> bit & 1
        numbers[4], numbers[5], numbers[6] = self.clock / 50, self.repeats, self.in_check
        numbers[7], numbers[8] = min(max(lead / 8, 0), 3), min(max(-lead / 8, 0), 3)
        numbers[9] = min(self.material(THEIRS) / 32, 2)
        return row

    def targets(self) -> Mapping[str, Target]:
        return {"material": Target(1), "moves_left": Target(1, 0.5)}

    def target_values(self, end: Self) -> tuple[float, float]:
        lead = (end.material(OURS) - end.material(THEIRS)) * (1 if end.seat == self.seat else -1)
        return float(np.tanh(lead / 16)), float(np.tanh((end.ply - self.ply) / 128))

    def action_name(self, action: int) -> str:
        return notation.move_name(self.board, int(self.seat), action)

    def record_format(self) -> str:
        return "pgn"

    def record_of(self, played: Played) -> str:
        from playmesh.games.chess import records

        return records.as_pgn(played)

    def read_record(self, data: bytes, most_moves: int | None = None) -> Played:
        return pgn.read(data.decode(errors="replace"), most_moves)

    def record_suffixes(self) -> list[str]:
        return ["pgn", "epd", "fen"]

    def record_end(self, text: str, start: int) -> int | None:
        return pgn.end_of_game(text, start)

    def drawing(self, seat: int) -> Drawing:
        mover = int(self.seat)
        return drawing.of(notation.from_side(self.board, mover), seat, mover if self.in_check else None)

    def clicks(self, action: str) -> tuple[str, str]:
        return action[:2], action[2:4]

    def picture(self) -> str:
        return notation.picture(self.board, int(self.seat))
