"""The manual is true to the code."""

import os
import re
import runpy

import pytest

from playmesh import __main__, api
from support.meshes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_manuals_tables_are_what_make_docs_writes():
    pages = dict(runpy.run_path(str(ROOT / "docs" / "generate.py"))["pages"]())
    assert len(pages) == 3 and pages == {page: page.read_text() for page in pages}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                path,
                anchor,
            )


def test_on_windows_the_command_points_to_wsl2(monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="WSL2"):
        patch.setattr(os, "name", "nt")
        __main__.main()


def test_the_manual_names_all_of_the_python_api():
    manual = "".join(
        (ROOT / "docs" / page).read_text()
        for page in ("python.md", "own-games.md", "extending.md", "methods.md")
    )
    assert [
        name for name in api.__all__ if getattr(api, name) is None or not re.search(f"`@?{name}", manual)
    ] == []
