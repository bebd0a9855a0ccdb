"""Installs the last commit as users do, outside the checkout, and checks that it learns and plays.

It needs foreman and `unshare`.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from common import FREE_PORTS, Verdict, wait_for
from playmesh.store.run import RunDirectory

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "services" / "playmesh"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
LAST_COMMIT = f"git+{ROOT.as_uri()}"
CONSTRAINTS = ["--constraint", ROOT / "deploy" / "constraints.txt"]
GAMES = 20_000  # the first 8,000 or so all begin before the network knows anything
# In a mount namespace of its own, since root could write whatever the permissions say.
READ_ONLY = """for f in "$1" "$2"; do mount --bind "$f" "$f" && mount -o remount,ro,bind "$f" || exit; done
shift 2; exec "$@"
"""


def learns(
    how: str, folder: Path, environment: dict[str, str], prefix: list[object], verdict: Verdict
) -> None:
    (work := folder / how).mkdir()
    up = [*prefix, "playmesh", "up", f"--until-games={GAMES}", "--duration=900", *FREE_PORTS]
    done = subprocess.run(up, cwd=work, env=environment, text=True, capture_output=True)
    if done.returncode or "warning" in done.stderr.lower():
        sys.exit(f"FAILED {how}:\n{done.stderr[-2000:]}")
    measure = ["playmesh", "eval", "--opponent=rule", "--games=4000", "--json"]
    first, last = (
        json.loads(subprocess.check_output([*measure, f"--version={v}"], cwd=work, env=environment))
        for v in (1, "latest")
    )
    verdict.check(
        last["margin"] > last["margin_ci95"],
        f"{how}: {first['margin']:+.2f} to {last['margin']:+.2f} ±{last['margin_ci95']:.2f} against rule",
    )


def plays(how: str, folder: Path, environment: dict[str, str], verdict: Verdict) -> None:
    """The page and the trained players are files that a package can easily leave out."""
    for game in sorted(path.name for path in (PACKAGE / "pretrained").iterdir()):
        match = [
            "playmesh",
            "eval",
            f"--run-dir=pretrained:{game}",
            "--opponent=random",
            "--games=40",
            "--json",
        ]
        margin = json.loads(subprocess.check_output(match, cwd=folder, env=environment))["margin"]
        verdict.check(margin > 0, f"{how}: pretrained:{game} has {margin:+.2f} against random")
    command = ["playmesh", "web", "--run-dir=pretrained:connect_four", "--set=web.address=127.0.0.1:0"]
    with (
        (log := folder / "web.log").open("w") as output,
        subprocess.Popen(command, cwd=folder, env=environment, stderr=output) as web,
    ):
        try:
            url = wait_for(
                lambda: re.search(r"the page is at (http://[^/\s]+)", log.read_text()), "the page"
            )[1]

            def fetch(path: str, body: object = None) -> bytes:
                with DIRECT.open(url + path, body and json.dumps(body).encode(), timeout=300) as answer:
                    return answer.read()

            static = [file for file in (PACKAGE / "web" / "static").rglob("*") if file.is_file()]
            is_whole = all(fetch(f"/{f.relative_to(PACKAGE / 'web')}") == f.read_bytes() for f in static)
            table = json.loads(fetch("/api/tables", {"seat": 1}))
            after = json.loads(fetch(f"/api/tables/{table['id']}", {"do": "reply", "last": 0}))
            verdict.check(
                is_whole and after["last"] == 1, f"{how}: the page has its {len(static)} files, and moves"
            )
        finally:
            web.terminate()


def under_foreman(folder: Path, environment: dict[str, str], verdict: Verdict) -> None:
    """It goes on with an earlier run, twice."""
    if not shutil.which("foreman"):
        verdict.check(False, "foreman is not installed")
        return
    run, log = RunDirectory(folder / "runs" / "blob"), folder / "foreman.log"
    shutil.copy(ROOT / "Procfile", folder)

    def has_grown(games: int, version: int) -> bool:
        return run.chunks.listing().games > games and run.models.versions("blob")[-1] > version + 1

    for _ in range(2):
        games, version = run.chunks.listing().games, run.models.versions("blob")[-1]
        command = ["timeout", "--foreground", "600", "foreman", "start", "--formation=all=1,selfplay=2"]
        with (
            log.open("w") as output,
            subprocess.Popen(command, cwd=folder, env=environment, stdout=output) as foreman,
        ):
            try:
                wait_for(lambda: foreman.poll() is not None or has_grown(games, version), "foreman")  # noqa: B023
            finally:
                foreman.terminate()
        clean = log.read_text().count("exited with code 0") == 8
        added = f"foreman added {run.chunks.listing().games - games:,} games, and all 8 exited with 0"
        verdict.check(clean and has_grown(games, version), added if clean else log.read_text()[-2000:])


def main() -> None:
    verdict = Verdict()
    with tempfile.TemporaryDirectory(prefix="playmesh-drill-") as name:
        folder = Path(name)
        venv, home, pip = folder / "venv", folder / "home", [folder / "venv" / "bin" / "pip", "--quiet"]
        home.mkdir()
        environment = {"PATH": f"{venv / 'bin'}:{os.environ['PATH']}", "HOME": str(home)}
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([*pip, "install", *CONSTRAINTS, LAST_COMMIT], check=True)
        learns(
            "read-only",
            folder,
            environment,
            ["unshare", "-rm", "sh", "-c", READ_ONLY, "-", venv, home],
            verdict,
        )
        learns("from git", folder, environment, [], verdict)
        plays("from git", folder, environment, verdict)
        subprocess.run([*pip, "uninstall", "--yes", "playmesh"], check=True)
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", folder, LAST_COMMIT], check=True)
        subprocess.run([*pip, "install", *CONSTRAINTS, *folder.glob("playmesh-*.whl")], check=True)
        learns("from a wheel", folder, environment, [], verdict)
        plays("from a wheel", folder, environment, verdict)
        under_foreman(folder / "from a wheel", environment, verdict)
    verdict.exit()


if __name__ == "__main__":
    main()
