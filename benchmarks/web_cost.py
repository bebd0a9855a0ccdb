"""What the page costs a run, and how soon it can be used. It resumes the run for two minutes.

python benchmarks/web_cost.py RUN
"""

import re
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

SECONDS = 40
READY = {"/": "canvas", "/play": "[data-open], .actions button", "/games": ".games a"}


def share_of_web(up):
    def used():
        times = {child: sum(child.cpu_times()[:2]) for child in up.children()}
        return sum(t for child, t in times.items() if "web" in child.cmdline()), sum(times.values())

    before = used()
    time.sleep(SECONDS)
    web, whole = (now - then for now, then in zip(used(), before, strict=True))
    return f"{web / whole:.2%} of the run's CPU time; since its start, {used()[0]:.1f} s"


def seconds_until(browser, url, selector):
    page, began = browser.new_page(), time.monotonic()
    page.goto(url, wait_until="commit")
    page.locator(selector).first.wait_for()
    taken = time.monotonic() - began
    page.close()
    return taken


def time_pages(browser, url):
    for path, selector in [*READY.items(), ("/games?version=20&result=1", ".games a")]:
        first, *later = (seconds_until(browser, url + path, selector) for _ in range(4))
        print(f"  {path}: {first:.2f} s at first, then {statistics.median(later):.2f} s", flush=True)


def started(command, run, log):
    process = psutil.Popen([sys.executable, "-m", "playmesh", command, f"--run-dir={run}"], stderr=log)
    while not (found := re.search(r"the page is at (\S+)", Path(log.name).read_text())):
        assert process.poll() is None, Path(log.name).read_text()
        time.sleep(0.1)
    return process, found[1]


def main(run):
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for command in ("web", "up"):
            with tempfile.NamedTemporaryFile() as log:
                process, url = started(command, run, log)
                try:
                    time.sleep(10 if command == "up" else 2)
                    print(f"up, with no page: {share_of_web(process)}" if command == "up" else "alone")
                    time_pages(browser, url)
                    if command == "up":
                        browser.new_page().goto(url)
                        print(f"with the run's page open: {share_of_web(process)}")
                finally:
                    process.terminate()
                    process.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
