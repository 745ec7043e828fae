"""Sets of squares as 64-bit numbers, with a1 as bit 0 and h8 as bit 63: legal moves, flips and safe discs."""

from collections.abc import Iterator

ALL = 2**64 - 1
INNER_FILES, INNER_RANKS = 0x7E7E7E7E7E7E7E7E, 0x00FFFFFFFFFFFF00
INTERIOR = INNER_FILES & INNER_RANKS
EDGES = ALL ^ INTERIOR
CORNERS = ALL ^ (INNER_FILES | INNER_RANKS)
AXES = ((1, INNER_FILES), (8, INNER_RANKS), (7, INTERIOR), (9, INTERIOR))
"""Each line's shift, and the squares with a neighbour both ways along it. Masking by them stops a wrap."""
NOT_A, NOT_H = 0xFEFEFEFEFEFEFEFE, 0x7F7F7F7F7F7F7F7F


def square(name: str) -> int:
    return 1 << "abcdefgh".index(name[0]) + 8 * (int(name[1]) - 1)


def name_of(move: int) -> str:
    rank, file = divmod(move.bit_length() - 1, 8)
    return f"{'abcdefgh'[file]}{rank + 1}"


def each(squares: int) -> Iterator[int]:
    while squares:
        lowest = squares & -squares
        yield lowest
        squares ^= lowest


def around(squares: int) -> int:
    """These squares, and all that touch them."""
    row = squares | squares << 1 & NOT_A | squares >> 1 & NOT_H
    return (row | row << 8 | row >> 8) & ALL


def moves(own: int, other: int) -> int:
    found = 0
    for shift, inner in AXES:
        line = other & inner
        run = own << shift & line
        while run:
            run <<= shift
            found |= run
            run &= line
        run = own >> shift & line
        while run:
            run >>= shift
            found |= run
            run &= line
    return found & ~(own | other)


def place(own: int, other: int, move: int) -> tuple[int, int]:
    """Both sides' discs after a legal move."""
    flipped = 0
    for shift, inner in AXES:
        line = other & inner
        run, at = 0, move << shift
        while at & line:
            run, at = run | at, at << shift
        if at & own:
            flipped |= run
        run, at = 0, move >> shift
        while at & line:
            run, at = run | at, at >> shift
        if at & own:
            flipped |= run
    return own | move | flipped, other ^ flipped


def stable(own: int) -> int:
    """Discs that can never flip, since along each line they touch the rim or another such disc."""
    safe, grown = 0, own & CORNERS
    while grown != safe:
        safe, grown = grown, own
        for shift, inner in AXES:
            grown &= safe << shift | safe >> shift | ~inner
    return safe
