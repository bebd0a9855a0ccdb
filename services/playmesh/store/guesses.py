"""How well the network foresaw the moves of imported games that it was not trained on."""

import contextlib

from pydantic import BaseModel

from playmesh.store import files
from playmesh.store.run import RunDirectory


class Guesses(BaseModel):
    version: int = 0
    moves: int = 0
    share: float = 0


def write(run: RunDirectory, guesses: Guesses) -> None:
    files.write(run.guesses_file, guesses.model_dump_json().encode(), durable=False)


def sentence(run: RunDirectory) -> str:
    """Empty for a run with no imported games."""
    if not (games := run.imported.listing().games):
        return ""
    with contextlib.suppress(files.Damaged):
        if (found := files.read_record(run.guesses_file, Guesses)).moves:
            return (
                f"The run has {games:,} imported games. After them, version {found.version} guessed "
                f"{found.share:.1%} of {found.moves:,} moves in the games that were held out."
            )
    return f"The run has {games:,} imported games."
