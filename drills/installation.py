"""Installs the last commit as users do, outside the checkout, and checks that `playmesh up` learns."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import FREE_PORTS, Verdict, wait_for
from playmesh.store.run import RunDirectory

ROOT = Path(__file__).resolve().parents[1]
CONSTRAINTS = ["--constraint", ROOT / "deploy" / "constraints.txt"]
GAMES = 8000
# In a mount namespace of its own, since root could write whatever the permissions say.
READ_ONLY = """for f in "$1" "$2"; do mount --bind "$f" "$f" && mount -o remount,ro,bind "$f" || exit; done
shift 2; exec "$@"
"""


def learns(
    how: str, folder: Path, environment: dict[str, str], prefix: list[object], verdict: Verdict
) -> None:
    (work := folder / how).mkdir()
    options = {"cwd": work, "env": environment, "text": True, "capture_output": True}
    up = [*prefix, "playmesh", "up", f"--until-games={GAMES}", "--duration=900", *FREE_PORTS]
    done = subprocess.run(up, **options)
    if done.returncode or "warning" in done.stderr.lower():
        verdict.check(False, f"{how}:\n{done.stderr[-2000:]}")
        return
    measure = ["playmesh", "eval", "--opponent=rule", "--games=4000", "--json"]
    first, last = (
        json.loads(subprocess.run([*measure, f"--version={v}"], **options).stdout) for v in (1, "latest")
    )
    verdict.check(
        last["margin"] > last["margin_ci95"],
        f"{how}: {first['margin']:+.2f} to {last['margin']:+.2f} ±{last['margin_ci95']:.2f} against rule",
    )


def under_foreman(folder: Path, environment: dict[str, str], verdict: Verdict) -> None:
    """It goes on with an earlier run, twice."""
    if not shutil.which("foreman"):
        verdict.check(False, "foreman is not installed")
        return
    run, log = RunDirectory(folder / "runs" / "blob"), folder / "foreman.log"
    shutil.copy(ROOT / "Procfile", folder)
    for _ in range(2):
        games, version = run.chunks.listing().games, run.models.versions("blob")[-1]
        command = ["timeout", "600", "foreman", "start", "--formation=all=1,selfplay=2"]
        with (
            log.open("w") as output,
            subprocess.Popen(command, cwd=folder, env=environment, stdout=output) as foreman,
        ):
            try:
                wait_for(lambda: run.models.versions("blob")[-1] > version + 1, "versions")  # noqa: B023
            finally:
                foreman.terminate()
        clean = log.read_text().count("exited with code 0") == 7
        verdict.check(
            clean, f"foreman added {run.chunks.listing().games - games:,} games, and all 7 exited with 0"
        )


def main() -> None:
    verdict = Verdict()
    with tempfile.TemporaryDirectory(prefix="playmesh-drill-") as name:
        folder = Path(name)
        venv, home, pip = folder / "venv", folder / "home", [folder / "venv" / "bin" / "pip", "--quiet"]
        home.mkdir()
        environment = {"PATH": f"{venv / 'bin'}:{os.environ['PATH']}", "HOME": str(home)}
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([*pip, "install", *CONSTRAINTS, f"git+{ROOT.as_uri()}"], check=True)
        learns(
            "read-only",
            folder,
            environment,
            ["unshare", "-rm", "sh", "-c", READ_ONLY, "-", venv, home],
            verdict,
        )
        learns("from git", folder, environment, [], verdict)
        subprocess.run([*pip, "uninstall", "--yes", "playmesh"], check=True)
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
        subprocess.run([*pip, "install", *CONSTRAINTS, *folder.glob("playmesh-*.whl")], check=True)
        learns("from a wheel", folder, environment, [], verdict)
        under_foreman(folder / "from a wheel", environment, verdict)
    verdict.exit()


if __name__ == "__main__":
    main()
