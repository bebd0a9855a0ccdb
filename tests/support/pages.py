"""The real web service, and calls to it."""

import contextlib
import json
import re
import urllib.error
import urllib.request

from playmesh.config.sources import Options
from playmesh.models import exports
from playmesh.store import run_config
from support import meshes, training
from support.engines import PLAY_ALONE

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
ENVIRONMENT = {"PYTHONPATH": f"{meshes.ROOT}/tests:{meshes.ROOT}/examples"}


def url_in(log):
    return meshes.eventually(lambda: re.search(r"the page is at (\S+)", log.read_text()))[1]


@contextlib.contextmanager
def served(run_dir, log, *settings, alone=False):
    """Yields its address. If `alone`, it has only what an installation for playing has."""
    flags = [f"--set={setting}" for setting in ("web.address=127.0.0.1:0", *settings)]
    command = [*(PLAY_ALONE if alone else ["playmesh"]), "web", f"--run-dir={run_dir}", *flags]
    with meshes.started(*command, log=log, env=meshes.environment({}, **ENVIRONMENT)):
        yield url_in(log)
    assert "Traceback" not in log.read_text()


def exported(folder, game, *settings):
    """An untrained player."""
    config = run_config.join(Options(folder / "run", game, assignments=settings))
    training.new_trainer(config)
    exports.write(config, "latest", folder / "export")
    return folder / "export"


def fetch(url, body=None, opener=DIRECT, **headers):
    """The status, and the text."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    try:
        with opener.open(urllib.request.Request(url, data, headers)) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def call(url, body=None, expect=200):
    """The last message."""
    status, text = fetch(url, body)
    assert status == expect, text
    return json.loads(text.splitlines()[-1])
