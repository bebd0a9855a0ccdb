"""Games/min of `playmesh up` with the defaults, from this source and from an earlier commit's, in turns.

Each turn's two runs then play each other, with bare networks.

python benchmarks/against_commit.py COMMIT GAME [--quick]

`--quick` takes only the first minute.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from statistics import median

from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).resolve().parents[1]
TURNS = 3
# In seconds. The arena works in a burst about once a minute, so a span of less is easily unfair.
SPANS = ((0, 60), (20, 140))


def games_so_far(address):
    with urllib.request.urlopen(f"http://{address}/metrics", timeout=10) as page:
        families = text_string_to_metric_families(page.read().decode())
    return sum(
        s.value for family in families if family.name == "playmesh_selfplay_games" for s in family.samples
    )


def up(source, game, run, address, *flags):
    addresses = {"inference": "127.0.0.1:0", "agent": "127.0.0.1:0", "exporter": address}
    flags += tuple(f"--set={service}.address={value}" for service, value in addresses.items())
    flags += ("--game", game, "--run-dir", run)
    return subprocess.Popen(
        [sys.executable, "-m", "playmesh", "up", *flags],
        env=os.environ | {"PYTHONPATH": f"{source}/services:{source}/clients"},
        stderr=subprocess.DEVNULL,
    )


def rates(source, game, run):
    """One for each of SPANS."""
    games, times = {0: 0}, sorted({end for span in SPANS for end in span if end})
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with up(source, game, run, address, f"--duration={times[-1] + 10}") as mesh:
        began = time.monotonic()
        for seconds in times:
            time.sleep(began + seconds - time.monotonic())
            games[seconds] = games_so_far(address)
        mesh.terminate()
    return [60 * (games[end] - games[start]) / (end - start) for start, end in SPANS]


def score(game, ours, theirs):
    """A half for equal players."""
    flags = f"--game={game}", f"--run-dir={ours}", "--opponent=latest", f"--opponent-run={theirs}", "--json"
    return json.loads(subprocess.check_output([sys.executable, "-m", "playmesh", "eval", *flags]))["score"]


if __name__ == "__main__":
    commit, game, *quick = sys.argv[1:]
    SPANS = SPANS[:1] if quick == ["--quick"] else SPANS
    with tempfile.TemporaryDirectory(prefix="playmesh-") as old:
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit], stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "-x", "-C", old], input=archive.stdout, check=True)
        for source in (ROOT, old):  # compiles
            up(source, game, tempfile.mkdtemp(dir=old), "127.0.0.1:0", "--until-games=1").wait()
        runs = [{source: tempfile.mkdtemp(dir=old) for source in (ROOT, old)} for _ in range(TURNS)]
        turns = [[rates(source, game, run) for source, run in turn.items()] for turn in runs]
        scores = [score(game, *turn.values()) for turn in runs]
    print(f"it scores {median(scores):.1%} ({', '.join(f'{each:.1%}' for each in scores)})")
    for at, (start, end) in enumerate(SPANS):
        pairs = ", ".join(f"{new[at]:,.0f} / {then[at]:,.0f}" for new, then in turns)
        ratio = median(new[at] / then[at] for new, then in turns)
        print(f"from {start} s to {end} s: {ratio:.0%} ({pairs} games/min)")
