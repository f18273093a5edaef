"""The plain integer program: one binary variable and one covering row for each word."""

from typing import TextIO

from mwpy_apps.footballpool.space import Space


def write_mps(space: Space, file: TextIO) -> None:
    """Variable xW and row cW belong to word W. Both fixed and free MPS readers take the file."""
    words = range(space.words)
    file.write(f"NAME          K{space.symbols}_{space.matches}_{space.radius}\nROWS\n N  size\n")
    file.writelines(f" G  c{word}\n" for word in words)
    file.write("COLUMNS\n    MARKER    'MARKER'                 'INTORG'\n")
    for word in words:
        names = ["size", *(f"c{row}" for row in sorted(space.balls[word].tolist()))]
        file.writelines(f"    x{word:<9}{name:<10}1\n" for name in names)
    file.write("    MARKER    'MARKER'                 'INTEND'\nRHS\n")
    file.writelines(f"    RHS       c{word:<9}1\n" for word in words)
    file.write("BOUNDS\n")
    file.writelines(f" UP BOUND     x{word:<9}1\n" for word in words)
    file.write("ENDATA\n")
