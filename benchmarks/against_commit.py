"""Games/min of `playmesh up` with the defaults, from this source and from an earlier commit's, in turns.

python benchmarks/against_commit.py COMMIT GAME
"""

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
SETTLED, SECONDS, TURNS = 20, 60, 3


def games_so_far(address):
    with urllib.request.urlopen(f"http://{address}/metrics", timeout=10) as page:
        families = text_string_to_metric_families(page.read().decode())
    return sum(
        s.value for family in families if family.name == "playmesh_selfplay_games" for s in family.samples
    )


def up(source, game, folder, address, *flags):
    addresses = {"inference": "127.0.0.1:0", "agent": "127.0.0.1:0", "exporter": address}
    flags += tuple(f"--set={service}.address={value}" for service, value in addresses.items())
    return subprocess.Popen(
        [
            sys.executable,
            "-m",
            "playmesh",
            "up",
            "--game",
            game,
            "--run-dir",
            tempfile.mkdtemp(dir=folder),
            *flags,
        ],
        env=os.environ | {"PYTHONPATH": f"{source}/services:{source}/clients"},
        stderr=subprocess.DEVNULL,
    )


def rates(source, game, folder):
    """From the start, and once it has settled."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with up(source, game, folder, address, f"--duration={SECONDS + 10}") as mesh:
        time.sleep(SETTLED)
        early = games_so_far(address)
        time.sleep(SECONDS - SETTLED)
        late = games_so_far(address)
        mesh.terminate()
    return 60 * late / SECONDS, 60 * (late - early) / (SECONDS - SETTLED)


if __name__ == "__main__":
    commit, game = sys.argv[1:]
    with tempfile.TemporaryDirectory(prefix="playmesh-") as old:
        archive = subprocess.run(["git", "-C", ROOT, "archive", commit], stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "-x", "-C", old], input=archive.stdout, check=True)
        for source in (ROOT, old):  # compiles
            up(source, game, old, "127.0.0.1:0", "--until-games=3000").wait()
        turns = [[rates(source, game, old) for source in (ROOT, old)] for _ in range(TURNS)]
    for at, span in enumerate((f"the first {SECONDS} s", f"from {SETTLED} s to {SECONDS} s")):
        pairs = ", ".join(f"{new[at]:,.0f} / {then[at]:,.0f}" for new, then in turns)
        print(f"{span}: {median(new[at] / then[at] for new, then in turns):.0%} ({pairs} games/min)")
