"""The pictures of docs/start.md, from a run of `da demo`. It needs chromium on the path.

python apps/reproduce/manual_pictures.py runs/demo
"""

import argparse
import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from da_adapt.labelling import sitting_for
from da_adapt.labelling.server import Site, serving

PICTURES = Path(__file__).parents[2] / "docs" / "pictures"


def keep(page: Page, name: str, height: int) -> None:
    page.set_viewport_size({"width": 900, "height": height})
    with Image.open(io.BytesIO(page.screenshot())) as picture:
        small = picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
        small.save(PICTURES / f"{name}.png", optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    run = parser.parse_args().run.absolute()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        report = (run / "report.html").read_text(encoding="utf-8")
        page.set_content(report.replace(str(run), "runs/demo"))
        keep(page, "report", 620)

        sitting = sitting_for("label", run)
        sitting.aim(None, served=True)
        with serving(Site(sitting)) as address:
            page.goto(address, wait_until="networkidle")
            keep(page, "labelling", 522)


if __name__ == "__main__":
    main()
