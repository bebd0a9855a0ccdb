"""`playmesh web`. It only reads a run, so it keeps no log and no metrics there."""

import asyncio
import errno
import logging
import socket
import time
import webbrowser

from aiohttp import web

from playmesh.config import resolve
from playmesh.config.settings import Settings
from playmesh.config.sources import Options
from playmesh.launch import heartbeat, lifetime
from playmesh.rpc import ports, security
from playmesh.store import exported, run_config
from playmesh.store.run import RunDirectory
from playmesh.telemetry import logs
from playmesh.web import routes
from playmesh.web.site import Site

log = logging.getLogger(__name__)

GRACE_SECONDS = 0.2  # for requests, at a stop


def _sites(options: Options) -> tuple[list[Site], Settings]:
    """A run is one site, and an export has one for each of its games."""
    if exported.is_export(folder := options.run_dir):
        names = exported.found_in(folder)[1]
        paths = [exported.of_game(folder, name) for name in names] if names[1:] else [folder]
        sites = [Site(options._replace(run_dir=path), name) for name, path in zip(names, paths, strict=True)]
        return sites, resolve.without_run(options, import_game=False)
    run = RunDirectory(run_config.path_of(options))
    while (
        heartbeat.is_supervised() and not run.settings_file.exists()
    ):  # a Procfile's services start together
        heartbeat.beat()
        time.sleep(heartbeat.BEAT_SECONDS)
    config = run_config.existing(options, import_game=False)
    return [
        Site(options._replace(run_dir=run.path), config.settings.game.short_name, config)
    ], config.settings


def _listener(address: str) -> socket.socket:
    host, port = ports.split(address)
    try:
        return ports.bound(host, port)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            ports.check_free("web.address", address)  # which says why
    log.info("port %d is in use, so the page takes another", port)
    return ports.bound(host, 0)


async def _serve(sites: list[Site], settings: Settings, opens: bool) -> None:
    address, tls = settings.web.address, security.tls_context(settings.security)
    app = routes.application(sites, settings)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=GRACE_SECONDS)
    await runner.setup()
    try:
        await web.SockSite(runner, listener := _listener(address), ssl_context=tls).start()
        if ports.split(address)[0] in ("0.0.0.0", "::"):  # every interface
            address = f"{socket.gethostname()}:0"
        url = f"http{'s' * bool(tls)}://{ports.with_port(address, listener.getsockname()[1])}"
        log.info("the page is at %s", url)
        if opens:
            await asyncio.to_thread(webbrowser.open, url)
        if not heartbeat.is_supervised():  # beside training, nothing is spent until a page is opened
            sites[0].prepare()
        await asyncio.Future()
    finally:
        await runner.cleanup()
        for site in sites:
            site.close()


def main(options: Options, opens: bool) -> None:
    sites, settings = _sites(options)
    logs.to_stderr("web", settings.log.format == "json")
    security.check_exposure("web.address", settings.web.address, settings.security)
    lifetime.run_until_stopped(_serve(sites, settings, opens))
