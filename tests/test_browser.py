"""The page, in Chromium."""

import random
import re
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from support import meshes, pages

pytestmark = pytest.mark.slow

PATIENCE_MS = 200_000  # it only ends a test that hangs
QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
OPEN = "[data-open], .actions button"
BLUNDER = '[White "<img src=x onerror=alert(1)>"]\n\n1. e4 e5 2. Qh5 Nc6 3. Bc4 Nf6 {oops} 4. Qxf7# 1-0'


@pytest.fixture
async def page():
    """A script's error, or a request that leaves loopback, fails the test."""
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as driver:
        browser = await driver.chromium.launch(executable_path=meshes.program("chromium"), args=QUIET)
        page, faults = await browser.new_page(reduced_motion="reduce"), []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "request", lambda sent: re.match("(blob:)?http://127.0.0.1:", sent.url) or faults.append(sent)
        )
        yield page
        await browser.close()
    assert faults == []


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    with pages.served("pretrained:", tmp_path_factory.mktemp("web") / "log", alone=True) as url:
        yield url


async def at_rest(page):
    await page.locator('.table[aria-busy="false"], .failure').first.wait_for()
    assert await page.locator(".failure").all_inner_texts() == []


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def moves(page):
    await at_rest(page)
    return await page.locator(".moves button").all_inner_texts()


async def paste(page, text):
    await page.get_by_text("Paste a position").click()
    await page.locator("textarea").fill(text)
    await press(page, "Open")


async def play_to_the_end(page):
    rng, result = random.Random(0), page.locator(".turn", has_text="Scores")
    await at_rest(page)
    while not await result.count():
        choices = page.locator(".actions button" if await page.locator(".actions button").count() else OPEN)
        if len(await moves(page)) < 6:  # after which a pass, or any other button, comes first
            choices = page.locator(OPEN)
        await choices.nth(rng.randrange(await choices.count())).click()
        await at_rest(page)
    return await result.inner_text()


@pytest.mark.parametrize("game", ["chess", "go", "othello", "connect_four", "blob"])
async def test_a_whole_game_by_clicks_against_a_pretrained_player(page, pretrained, game):
    await page.goto(f"{pretrained}/play?game={game}")
    await page.get_by_label("Level").select_option(index=3)
    result = await play_to_the_end(page)
    assert game == "blob" or not result.startswith("You won")
    async with page.expect_download() as download:
        await press(page, "Download")
    record = (await (await download.value).path()).read_text()
    assert {"chess": '[White "you"]', "go": "RE[W+"}.get(game, '"scores"') in record


@pytest.mark.parametrize(
    ("game", "has_board"),
    [
        ("tic_tac_toe", True),
        ("hex:Hex", True),
        ("support.plain_games:HighCard", False),
        ("open_spiel:kuhn_poker", False),
    ],
)
async def test_a_whole_game_by_clicks_in_any_other_game(page, tmp_path, game, has_board):
    with pages.served(pages.exported(tmp_path, game), tmp_path / "log") as url:
        await page.goto(url)
        assert "You" in await play_to_the_end(page)
        assert await page.locator(".board svg").count() == has_board


async def test_moves_by_drag_and_keyboard_survive_a_reload_and_can_be_undone(page, pretrained):
    await page.goto(f"{pretrained}/play?game=chess")
    await page.locator('[data-cell="e2"]').drag_to(page.locator('[data-cell="e4"]'))
    assert len(first := await moves(page)) == 2 and first[0] == "e2e4"
    await page.locator('[data-cell="b1"]').focus()
    for key in ("Enter", "ArrowUp", "ArrowUp", "ArrowRight", "Enter"):
        await page.keyboard.press(key)
    assert (played := await moves(page))[2] == "b1c3"
    await page.reload()
    assert await moves(page) == played
    await press(page, "Undo")
    assert await moves(page) == first
    await press(page, "Resign")
    await expect(page.locator(".turn")).to_have_text("You resigned.")


async def test_a_promotion_asks_for_its_piece(page, pretrained):
    await page.goto(f"{pretrained}/play?game=chess")
    await paste(page, "8/P6k/8/8/8/8/7p/K7 w - - 0 1")
    for cell in ("a7, White pawn", "a8"):
        await press(page, cell)
    await press(page, "a7a8n")
    await page.get_by_role("button", name="a8, White knight").wait_for()


async def test_analysis_of_go_shows_candidates_the_lead_and_ownership(page, pretrained):
    await page.goto(f"{pretrained}/play?game=go")
    await paste(page, "(;GM[1]SZ[9]KM[7.5];B[ee];W[aa];B[cc];W[ii];B[gg];W[ai])")
    await expect(page.locator(".moves button")).to_have_count(6)
    await press(page, "Analyse")
    await expect(page.locator(".facts")).to_contain_text(re.compile(r"Value for Black: \+.*Lead: \+"))
    assert await page.locator(".owner").count() == 81 and await page.locator(".candidate").count()


async def test_a_pasted_record_is_reviewed_and_stepped_through(page, pretrained):
    await page.goto(f"{pretrained}/play?game=chess")
    await paste(page, "1. e4 <b>e9</b>")
    await expect(page.locator(".failure")).to_contain_text("Action 2")
    await page.locator("textarea").fill(BLUNDER)
    await press(page, "Open")
    await expect(page.locator(".mistake").last).to_have_text("g8f6?")
    await page.get_by_role("img", name="The value after each move").wait_for()
    await page.keyboard.press("ArrowLeft")
    await page.get_by_role("button", name="h5, White queen").wait_for()
    await press(page, "Hint")
    await expect(page.locator(".candidates td").first).to_have_text("h5f7")


async def test_a_game_goes_on_when_the_server_is_restarted_under_it(page, tmp_path):
    with pages.served("pretrained:connect_four", tmp_path / "log") as url:
        await page.goto(url)
        await page.locator('[data-cell="4"]').click()
        before = await moves(page)
    await page.locator('[data-cell="3"]').click()
    await expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    with pages.served(
        "pretrained:connect_four", tmp_path / "log", f"web.address={url.removeprefix('http://')}"
    ):
        await expect(page.locator(".moves button")).to_have_count(4)
        assert (await moves(page))[:3] == [*before, "3"]


async def test_a_live_run_has_charts_games_and_an_opponent_and_says_when_it_stops(
    page, finished_run, tmp_path
):
    run = shutil.copytree(finished_run, tmp_path / "<b>run")
    with pages.served(run, tmp_path / "web") as url:
        await page.goto(url)
        await expect(page.locator(".state")).to_contain_text("The run is stopped")
        title = await page.locator("h1").inner_text()
        assert title.startswith("<b>run: ")
        with meshes.started("playmesh", "up", "--run-dir", run, *meshes.QUICK, log=tmp_path / "up") as up:
            await expect(page.locator("dl")).to_contain_text("games/min")
            await expect(page.locator("h1")).not_to_have_text(title)
            await expect(page.locator(".services")).to_contain_text("agent: running")
            for chart in ("Strength", "Games a minute", "Mean batch", "Latency over time", "Value loss"):
                await page.get_by_role("img", name=chart, exact=True).locator("canvas").wait_for()

            await page.goto(f"{pages.url_in(tmp_path / 'up')}/games?result=1")
            await page.get_by_role("link", name="Seat 1 won").first.click()
            await expect(page.locator(".candidates")).to_contain_text("bid")
            await press(page, "Forward")
            await expect(page.locator(".steps")).to_contain_text("1 of 24")
            await page.get_by_role("link", name="Play on from here").click()
            await play_to_the_end(page)
            assert not any("--alone" in process.cmdline() for process in meshes.family(up))

            await page.goto(url)
            up.terminate()
            await expect(page.locator(".state")).to_contain_text("The run is stopped")
