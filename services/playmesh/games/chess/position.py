"""The rules of chess, on bitboards."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from playmesh.api import (
    OVER,
    Array,
    CompiledGame,
    WithClaims,
    WithEndingHint,
    WithSetup,
    WithShorthand,
    count_bits,
    lowest_bit,
)
from playmesh.games.chess import notation
from playmesh.games.chess.board import (
    ACTIONS,
    ANY,
    BETWEEN,
    BIT,
    FILE_A,
    FLIP,
    KING,
    KNIGHT,
    NOWHERE,
    PAWN,
    PLANES,
    QUEEN,
    REACH,
    ROOK,
    TARGETS,
    TOWARDS,
    UNDERPROMOTIONS,
    attackers,
    attacks_from,
    bitboards,
    cannot_mate,
    flipped,
    shields,
)

PLAYING, MATED, DRAWN = range(3)
OURS, THEIRS = 0, 1
CORNERS = (7, 0, 63, 56)  # of the rooks that may castle, by the bit for it: the mover's two first
# For each of the mover's two: the squares that must be empty, those that must be safe, and the king's.
CASTLINGS = ((0b1100000, 0b1110000, 6), (0b1110, 0b11100, 2))
MOST_MOVES, QUIET_PLIES = 512, 100
# By the cheapest attacker: pawns; also knights and bishops; also rooks; all.
BY_PAWNS, BY_MINORS, BY_ROOKS, BY_ANY = range(4)
RANKS_OF = np.array([0, BY_PAWNS, BY_MINORS, BY_MINORS, BY_ROOKS, BY_ANY, BY_ANY])  # by kind


def promoted(action: int) -> int:
    """What a pawn becomes, if the move takes it to the last rank."""
    return QUEEN if action < 64 * UNDERPROMOTIONS else KNIGHT + ((action >> 6) - UNDERPROMOTIONS) % 3


class Position(CompiledGame, WithSetup, WithClaims, WithEndingHint, WithShorthand):
    """It is flipped after every move, so that the mover plays up the board."""

    players, actions, longest = 2, 64 * PLANES, 1500

    kinds: Array  # a bitboard for each
    own: np.int64
    attacked: Array  # [side, cheapest attacker]
    doubly: np.int64  # the squares that the mover attacks twice or more
    discovering: np.int64  # the pieces that keep their king from a check
    ply: np.int16
    king: np.int8
    their_king: np.int8
    castling: np.int8
    passant: np.int8  # the square on which a pawn can be taken so, if that is legal
    clock: np.int8  # plies since a capture or a pawn's move
    repeats: np.int8  # of this position
    in_check: bool
    seat: np.int8
    result: np.int8
    trail_length: np.int8
    board: Array  # the piece on each square
    trail: Array  # the moves that could be taken back, as from and to, each in its own mover's squares

    def __init__(self) -> None:
        self.set_up({"fen": notation.START})

    def set_up(self, setup: Mapping[str, Any]) -> None:
        board, seat, castling, passant, clock = notation.read(setup)
        self.board, self.trail, self.ply = board, np.zeros((QUIET_PLIES, 2), np.int8), np.int16(0)
        (self.kinds, self.own), self.attacked = bitboards(board), np.zeros((2, 4), np.int64)
        self.seat, self.castling, self.passant = np.int8(seat), np.int8(castling), np.int8(passant)
        self.clock, self.trail_length = np.int8(min(clock, QUIET_PLIES)), np.int8(0)
        self.judge()

    def play_on(self) -> None:
        if self.result == DRAWN and len(self.legal()):
            self.result, self.repeats = np.int8(PLAYING), np.int8(min(int(self.repeats), 1))
            if self.clock >= QUIET_PLIES:  # any quiet move can now be claimed, so the trail is of no use
                self.clock, self.trail_length = np.int8(QUIET_PLIES - 1), np.int8(0)

    def mover(self) -> int:
        return int(self.seat) if self.result == PLAYING else OVER

    def scores(self) -> tuple[float, float]:
        white = float(self.seat) if self.result == MATED else 0.5
        return white, 1 - white

    def pieces_of(self, side: int) -> np.int64:
        return np.int64(self.kinds[ANY] ^ self.own) if side else self.own

    def legal(self) -> Array:
        moves, count, pieces = np.empty(MOST_MOVES, np.int16), 0, self.own
        allowed, pinned = self.evasions(), shields(self.kinds, int(self.king), self.pieces_of(THEIRS))
        while pieces:
            square = lowest_bit(pieces)
            targets, pieces = self.destinations(square, allowed, pinned), pieces ^ BIT << square
            while targets:
                to = lowest_bit(targets)
                moves[count], count, targets = ACTIONS[square, to], count + 1, targets ^ BIT << to
                if to >= 56 and self.board[square] == PAWN:
                    way = 0 if to == square + 8 else 1 if to == square + 7 else 2
                    for lesser in range(3):
                        moves[count], count = 64 * (UNDERPROMOTIONS + 3 * way + lesser) + square, count + 1
        return moves[:count]

    def code_of(self, text: str) -> int:
        return notation.move_code(text)

    def action_for(self, code: int) -> int:
        found, flip = -1, 0 if code >> 24 else FLIP * int(self.seat)
        target = ((code & 15) - 1 + 8 * ((code >> 4 & 15) - 1)) ^ flip
        file, rank, piece, becomes = code >> 8 & 15, code >> 12 & 15, code >> 16 & 15, code >> 20 & 15
        for action in self.legal():
            square = int(action) & 63
            kind = int(self.board[square])
            if TARGETS[square, action >> 6] != target or (piece and piece != kind):
                continue
            if (file and file != 1 + square % 8) or (rank and rank != 1 + (square ^ flip) // 8):
                continue
            if promoted(int(action)) != (becomes or QUEEN) if kind == PAWN and target >= 56 else becomes > 0:
                continue
            if found >= 0:
                return -1
            found = int(action)
        return found

    def evasions(self) -> np.int64:
        """Where a piece other than the king may go."""
        if not self.in_check:
            return ~self.own
        checkers = attackers(self.kinds, int(self.king), self.kinds[ANY], PAWN) & ~self.own
        return np.int64(
            checkers | BETWEEN[self.king, lowest_bit(checkers)] if count_bits(checkers) == 1 else 0
        )

    def destinations(self, square: int, allowed: np.int64, pinned: np.int64) -> np.int64:
        kind, occupied = int(self.board[square]), self.kinds[ANY]
        if kind == KING:
            return self.king_steps() | self.castlings()
        targets = attacks_from(kind, square, occupied)
        if pinned >> square & 1:
            allowed &= TOWARDS[self.king, square]
        if kind != PAWN:
            return targets & allowed
        ahead = BIT << square + 8 & ~occupied
        ahead |= ahead << 8 & ~occupied if square < 16 else 0
        in_passing = self.passant != NOWHERE and self.takes_in_passing(square)
        return np.int64(
            (ahead | targets & occupied) & allowed | (BIT << int(self.passant) if in_passing else 0)
        )

    def king_steps(self) -> np.int64:
        king, theirs = int(self.king), self.pieces_of(THEIRS)
        steps = REACH[KING, king] & ~self.own & ~self.attacked[THEIRS, BY_ANY]
        doubtful = steps if self.in_check else np.int64(0)  # the king's own body may hide an attack on them
        while doubtful:
            to = lowest_bit(doubtful)
            doubtful ^= BIT << to
            steps ^= (
                BIT << to if attackers(self.kinds, to, self.kinds[ANY] ^ BIT << king, PAWN) & theirs else 0
            )
        return np.int64(steps)

    def castlings(self) -> np.int64:
        targets = np.int64(0)
        for bit, (empty, safe, to) in enumerate(CASTLINGS):
            if (
                self.castling >> bit & 1
                and not self.kinds[ANY] & empty | self.attacked[THEIRS, BY_ANY] & safe
            ):
                targets |= BIT << to
        return targets

    def takes_in_passing(self, square: int) -> bool:
        """Whether the pawn there may. It empties two squares, so the usual test for a pin would not do."""
        to = int(self.passant)
        if not REACH[PAWN, square] >> to & 1:
            return False
        occupied = self.kinds[ANY] ^ BIT << square ^ BIT << to ^ BIT << to - 8
        return not attackers(self.kinds, int(self.king), occupied, PAWN) & occupied & ~self.own

    def place(self, square: int, piece: int) -> None:
        """One of the mover's, or 0, in place of whatever stands there."""
        bit = BIT << square
        self.kinds[abs(self.board[square])] &= ~bit
        self.kinds[ANY] &= ~bit
        self.board[square], self.own = piece, self.own & ~bit
        if piece:
            self.kinds[piece] |= bit
            self.kinds[ANY] |= bit
            self.own |= bit

    def play(self, action: int) -> None:
        board, square, rights = self.board, action & 63, int(self.castling)
        to, kind = int(TARGETS[square, action >> 6]), int(board[square])
        is_quiet = kind != PAWN and board[to] == 0
        if kind == PAWN and to == self.passant:
            self.place(to - 8, 0)
        if kind == KING and abs(to - square) == 2:
            self.place(7 if to > square else 0, 0)
            self.place((square + to) // 2, ROOK)
        self.place(square, 0)
        self.place(to, promoted(action) if kind == PAWN and to >= 56 else kind)
        for bit, corner in enumerate(CORNERS):
            if corner == square or corner == to or (kind == KING and bit < 2):  # noqa: SIM109
                rights &= ~(1 << bit)
        if is_quiet and rights == self.castling and self.passant == NOWHERE:
            self.trail[self.trail_length, 0], self.trail[self.trail_length, 1] = square, to
            self.trail_length += 1
        else:
            self.trail_length = np.int8(0)
        self.clock = np.int8(self.clock + 1 if is_quiet else 0)
        self.passant = np.int8((square + 8) ^ FLIP if kind == PAWN and to == square + 16 else NOWHERE)
        self.castling, self.seat = np.int8(rights >> 2 | (rights & 3) << 2), 1 - self.seat
        self.ply += 1
        for at in range(32):
            board[at], board[at ^ FLIP] = -board[at ^ FLIP], -board[at]
        self.own = flipped(self.pieces_of(THEIRS))
        for each in range(KING + 1):
            self.kinds[each] = flipped(self.kinds[each])
        self.judge()

    def map_attacks(self, side: int) -> np.int64:
        """Returns the squares that are attacked twice or more."""
        pieces = self.pieces_of(side)
        pawns = flipped(pieces & self.kinds[PAWN]) if side else pieces & self.kinds[PAWN]
        left, right = (pawns & ~FILE_A) << 7, pawns << 9 & ~FILE_A
        once, twice = flipped(left | right) if side else left | right, left & right
        self.attacked[side, BY_PAWNS] = once
        for kind in range(KNIGHT, KING + 1):
            group = pieces & self.kinds[kind]
            while group:
                square = lowest_bit(group)
                reached, group = attacks_from(kind, square, self.kinds[ANY]), group ^ BIT << square
                once, twice = once | reached, twice | once & reached
            self.attacked[side, RANKS_OF[kind]] = once
        return np.int64(twice)

    def judge(self) -> None:
        self.king = np.int8(lowest_bit(self.kinds[KING] & self.own))
        self.their_king = np.int8(lowest_bit(self.kinds[KING] & ~self.own))
        for side in (THEIRS, OURS):
            self.doubly = self.map_attacks(side)
        self.discovering = shields(self.kinds, int(self.their_king), self.own)
        self.in_check = bool(self.attacked[THEIRS, BY_ANY] >> int(self.king) & 1)
        if self.passant != NOWHERE and not self.can_take_in_passing():
            self.passant = np.int8(NOWHERE)
        self.repeats = np.int8(self.count_repeats() if self.trail_length >= 4 else 0)
        if not self.king_steps() and len(self.legal()) == 0:
            self.result = np.int8(MATED if self.in_check else DRAWN)
        else:
            is_drawn = self.repeats >= 2 or self.clock >= QUIET_PLIES or cannot_mate(self.kinds)
            self.result = np.int8(DRAWN if is_drawn else PLAYING)

    def can_take_in_passing(self) -> bool:
        for square in (int(self.passant) - 9, int(self.passant) - 7):
            if self.board[square] == PAWN and self.takes_in_passing(square):
                return True
        return False

    def count_repeats(self) -> int:
        """Takes the trail back on a copy, counting the squares that differ."""
        earlier, differing, repeats = self.board.copy(), 0, 0
        for age in range(self.trail_length):
            flip, at = 0 if age % 2 else FLIP, self.trail_length - 1 - age
            square, to = self.trail[at, 0] ^ flip, self.trail[at, 1] ^ flip
            differing -= int(earlier[square] != self.board[square]) + int(earlier[to] != self.board[to])
            earlier[square], earlier[to] = earlier[to], 0
            differing += int(earlier[square] != self.board[square]) + int(earlier[to] != self.board[to])
            repeats += int(age % 2 == 1 and differing == 0)
        return repeats

    def reach_after(self, kind: int, square: int, to: int) -> np.int64:
        """What a piece attacks once it has moved."""
        return attacks_from(kind, to, self.kinds[ANY] ^ BIT << square)

    def gives_check(self, square: int, to: int, reach: np.int64) -> bool:
        """Not by the rook in castling, nor through a pawn that is taken in passing."""
        discovers = self.discovering >> square & ~TOWARDS[self.their_king, square] >> to
        return bool((reach >> int(self.their_king) | discovers) & 1)

    def may_end(self, action: int) -> bool:
        square, king = action & 63, int(self.their_king)
        to, kind = int(TARGETS[square, action >> 6]), int(self.board[square])
        is_special = (
            to >= 56 or to == self.passant if kind == PAWN else kind == KING and abs(to - square) == 2
        )
        if is_special or self.clock + 1 >= QUIET_PLIES:
            return True
        if self.board[to] and not (self.kinds[PAWN] | self.kinds[ROOK] | self.kinds[QUEEN]) & ~(BIT << to):
            return True
        # A third repetition takes eight plies, and ends on a square that the mover has left.
        for at in range(self.trail_length % 2, self.trail_length if self.trail_length >= 7 else 0, 2):
            if self.trail[at, 0] == to:
                return True
        # One move cannot stop two pawns that are free to go on, so only a check could end the game.
        free = self.kinds[PAWN] & ~self.own & ~REACH[QUEEN, king] & ~self.kinds[ANY] << 8
        if count_bits(free) >= 2 and not (REACH[kind, to] >> king | self.discovering >> square) & 1:
            return False
        # Their king keeps a square unless it is attacked now, or by this piece, or by one that this uncovers.
        covered = self.attacked[OURS, BY_ANY] | attacks_from(
            kind, to, self.kinds[ANY] ^ BIT << square ^ BIT << king
        )
        covered |= REACH[QUEEN, square] if self.attacked[OURS, BY_ANY] >> square & 1 else 0
        return not REACH[KING, king] & ~self.pieces_of(THEIRS) & ~covered & ~(BIT << to)
