"""How long the page takes to list a million games. They are copies of the run's largest small file.

python benchmarks/many_games.py RUN
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from playmesh.store import merging, parquet, run_config
from playmesh.store.chunks import Chunks
from playmesh.web import stored
from playmesh.web.asked import GameFilter

GAMES, FILES_IN_A_MERGE = 1_000_000, 150


def main(run):
    config = run_config.as_stored(Path(run), import_game=True)
    own = config.run.chunks
    part, holder = max(
        ((p, c) for c in own.listing().chunks for p in merging.parts(own, c)), key=lambda p: p[0].games
    )
    records = merging.read(own, part, holder, config.game().shape)[0]
    with tempfile.TemporaryDirectory() as folder:
        store, versions = Chunks(Path(folder, "games")), GAMES // part.games + 1
        for version in range(1, versions + 1):
            data = parquet.to_bytes([records._replace(version=np.full_like(records.version, version))])
            store.add("ab", part.games, part.positions, data)
            if version % FILES_IN_A_MERGE == 0:
                list(merging.merge(store, store.listing().chunks[-FILES_IN_A_MERGE:]))
        for wanted in (GameFilter(), GameFilter(version=versions // 3, result=1), GameFilter(result=7)):
            began = time.monotonic()
            found = len(stored.page(store, wanted)["games"])
            print(f"{wanted}: {found} of {store.listing().games:,} in {time.monotonic() - began:.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
