"""Times `playmesh up` on a new run: from its start to the first game, and from a signal to its exit.

The first game is seen through the metrics, which are up to a second late. Warm the compile cache first.
"""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playmesh.store.metric_files import SnapshotReader

for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    with tempfile.TemporaryDirectory() as folder:
        ports = [f"--set={service}.address=127.0.0.1:0" for service in ("inference", "agent", "exporter")]
        command = [sys.executable, "-m", "playmesh", "up", "--run-dir", folder, "--duration=120", *ports]
        reader, began = SnapshotReader(Path(folder, "metrics")), time.monotonic()
        with subprocess.Popen([*command, *sys.argv[1:]], stderr=subprocess.DEVNULL) as up:
            while up.poll() is None and not reader.totals().get("playmesh_selfplay_games_total"):
                time.sleep(0.1)
            first_game = time.monotonic() - began
            time.sleep(4)
            signalled = time.monotonic()
            up.send_signal(number)
        stop = time.monotonic() - signalled
        print(f"first game after {first_game:.1f} s; {number.name} to exit {up.returncode} in {stop:.1f} s")
