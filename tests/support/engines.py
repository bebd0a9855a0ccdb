"""Untrained exports, and the engines on them, as an installation for play alone would run them."""

import shutil
import subprocess
import sys

from playmesh.config.sources import Options
from playmesh.models import exports
from playmesh.store import run_config
from support import training

SETTINGS = {"go": ["game.options.size=5"], "chess": [], "othello": [], "go 9": []}
# Whatever training needs beyond deploy/play.txt cannot be imported.
ABSENT = ["torch", "onnx", "pyarrow", "scipy", "matplotlib", "choix", "jinja2"]
PLAY_ALONE = [
    sys.executable,
    "-c",
    f"import sys; sys.modules.update(dict.fromkeys({ABSENT}))\nfrom playmesh.__main__ import main; main()",
]


def make_untrained(game, folder):
    settings = [*SETTINGS[game], "network.name=mlp", "network.options.width=8"]
    config = run_config.join(Options(folder / "run", game.split()[0], assignments=settings))
    training.new_trainer(config)
    exports.write(config, "latest", folder / "export")
    shutil.move(folder / "run", folder / "moved")
    return folder


def talk(folder, protocol, text, *arguments):
    command = [*PLAY_ALONE, protocol, "--run-dir", folder / "export", *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
