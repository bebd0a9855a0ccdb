"""The page's addresses."""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, Sequence
from pathlib import Path
from typing import Any

from aiohttp import web

from playmesh.config.settings import Settings
from playmesh.web import asked, guard
from playmesh.web.site import Site

STATIC = Path(__file__).with_name("static")
MAX_REQUEST_BYTES = 2**20
MAX_SEARCHES = 8  # at once
SITES, SEARCHES = web.AppKey("sites", dict[str, Site]), web.AppKey("searches", asyncio.Semaphore)

routes = web.RouteTableDef()


def application(sites: Sequence[Site], settings: Settings) -> web.Application:
    app = web.Application(
        middlewares=[guard.failures, guard.admission(settings)], client_max_size=MAX_REQUEST_BYTES
    )
    app[SITES], app[SEARCHES] = {site.name: site for site in sites}, asyncio.Semaphore(MAX_SEARCHES)
    app.on_response_prepare.append(guard.add_headers)
    app.add_routes(routes)
    return app


def _site(request: web.Request) -> Site:
    """A page that is left open may meet another run at the same address, so it names its game."""
    sites = request.app[SITES]
    if not (site := sites.get(request.query.get("game", next(iter(sites))))):
        raise web.HTTPNotFound(text="that game is not served here")
    return site


def _searching(request: web.Request) -> asyncio.Semaphore:
    if (searches := request.app[SEARCHES]).locked():
        raise web.HTTPTooManyRequests(text=f"{MAX_SEARCHES} searches are going on, which is the limit")
    return searches


async def _stream(request: web.Request, messages: AsyncGenerator[Any, None]) -> web.StreamResponse:
    """As JSON lines. A failure on the way is the last of them."""
    response = web.StreamResponse(headers={"Content-Type": "application/x-ndjson"})
    async with _searching(request), contextlib.aclosing(messages):
        await response.prepare(request)
        try:
            async for message in messages:
                await response.write(json.dumps(message).encode() + b"\n")
        except ConnectionError:
            pass
        except Exception as error:
            await response.write(json.dumps({"error": guard.explained(error)[1]}).encode() + b"\n")
    return response


@routes.get("/")
@routes.get("/play")
@routes.get("/games")
async def page(_request: web.Request) -> web.StreamResponse:
    return web.FileResponse(STATIC / "index.html")


routes.static("/static", STATIC)


@routes.get("/api/about")
async def about(request: web.Request) -> web.Response:
    (site := _site(request)).prepare()
    return web.json_response({**await asyncio.to_thread(site.about), "games": [*request.app[SITES]]})


@routes.get("/api/run")
async def run(request: web.Request) -> web.Response:
    return web.json_response(await asyncio.to_thread(_site(request).live.look))


@routes.post("/api/tables")
async def new_table(request: web.Request) -> web.Response:
    wanted = asked.NewGame.model_validate_json(await request.read())
    return web.json_response(await (await _site(request).room()).begin(wanted))


@routes.get("/api/tables/{id}")
async def table(request: web.Request) -> web.Response:
    room, place = await _site(request).room(), asked.Place.model_validate(dict(request.query))
    return web.json_response(await room.show(request.match_info["id"], place.at))


@routes.post("/api/tables/{id}")
async def change_table(request: web.Request) -> web.Response:
    change = asked.Change.model_validate_json(await request.read())
    room = await _site(request).room()
    async with _searching(request) if change.do == "reply" else contextlib.nullcontext():
        return web.json_response(await room.change(request.match_info["id"], change))


@routes.get("/api/tables/{id}/analysis")
async def analysis(request: web.Request) -> web.StreamResponse:
    room, search = await _site(request).room(), asked.Search.model_validate(dict(request.query))
    return await _stream(request, room.analyse(request.match_info["id"], search))


@routes.get("/api/tables/{id}/review")
async def review(request: web.Request) -> web.StreamResponse:
    return await _stream(request, (await _site(request).room()).review(request.match_info["id"]))


@routes.get("/api/tables/{id}/record")
async def record(request: web.Request) -> web.Response:
    return web.json_response(await (await _site(request).room()).record(request.match_info["id"]))


@routes.get("/api/games")
async def games(request: web.Request) -> web.Response:
    wanted = asked.GameFilter.model_validate(dict(request.query))
    return web.json_response(await asyncio.to_thread(_site(request).list_games, wanted))


@routes.get("/api/games/{key}")
async def game(request: web.Request) -> web.Response:
    room, place = await _site(request).room(), asked.Place.model_validate(dict(request.query))
    return web.json_response(await room.show_stored(request.match_info["key"], place.at))
