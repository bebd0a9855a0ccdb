"""The files that commands write for `--out`."""

from pathlib import Path

from playmesh.errors import InputError

MARK_WITHIN = 500  # bytes from the start


def check_replaceable(out: Path, mark: str, what: str) -> None:
    """A command may replace an empty file, or one that has its own `mark`."""
    if not out.exists():
        return
    if out.is_file() and not out.is_symlink():
        with out.open("rb") as file:
            if not (start := file.read(MARK_WITHIN)) or mark.encode() in start:
                return
    raise InputError(f"--out: {out} exists, and is not {what}; give another name")
