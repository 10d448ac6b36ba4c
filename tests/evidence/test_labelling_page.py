"""The labelling page in a real browser: served, and standing alone."""

import http.client
import json
import os
import pty
import signal
import statistics
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from da_adapt.labelling import sitting_for
from da_adapt.labelling.server import Site, serving
from da_adapt.run.labels import Labels
from evidence.conftest import AWKWARD_CLASSES
from evidence.labeller import metrics, rows_of, truth, typed


@contextmanager
def served(command, run, images=None):
    sitting = sitting_for(command, run)
    sitting.aim(images, served=True)
    with serving(Site(sitting)) as address:
        yield address


def shown(page):
    """The id of the image on the screen, once the page takes an answer for it."""
    return page.wait_for_function("() => !waiting && current").json_value()


def click(page, label):
    image = shown(page)
    page.get_by_role("option", name=label).click()
    page.wait_for_function("image => !waiting && current !== image", arg=image)
    return image


def type_label(page, label):
    shown(page)
    page.fill("#search", label)
    page.keyboard.press("Enter")


def status_of(address, path, method="GET", body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc)
    connection.request(method, path, body, {"Content-Type": "application/json", **headers})
    return connection.getresponse().status


def test_from_the_first_image_to_the_updated_model(da, muddled, page):
    labels = truth(muddled)
    with served("label", muddled, 10) as address:
        page.goto(address)
        for count in range(1, 31):
            if count == 11:
                page.click("#more")
            image = click(page, labels[shown(page)])
            assert Labels.load(muddled).teaching[image] == labels[image]
            assert page.inner_text("#progress").startswith(f"{count} of")
        expect(page.locator("#note")).to_contain_text("of the model's other answers")
        assert page.locator("#injected").count() == 0
        page.keyboard.press("Enter")
        expect(page.locator("#result")).to_contain_text("learnt from 30 labels", timeout=30_000)
    assert len(metrics(muddled)["teaching"]["rounds"]) > 1
    assert json.loads(da("evaluate", muddled, "new", "--json")[1])["accuracy"] > 0.9


def test_no_label_is_lost_or_made_by_accident(run, page):
    with served("audit", run) as address:
        page.goto(address)
        first = shown(page)
        page.keyboard.press("Enter")  # Nothing is chosen yet.
        page.get_by_role("option", name="007").dblclick(delay=60)
        assert shown(page) != first
        assert Labels.load(run).judging == {first: "007"}
        stale = page.context.new_page()
        stale.goto(address)
        second = shown(stale)
        click(page, "007"), click(page, "007")
        stale.get_by_role("option", name="=1+1").click()
        expect(stale.locator("#progress")).to_have_text("3 of 50 labelled")
        page.reload()
        expect(page.locator("#progress")).to_have_text("3 of 50 labelled")
        assert Labels.load(run).judging[second] == "=1+1"


def test_keys_undo_search_and_the_larger_view(shapes, run_of, page):
    run = run_of(shapes / "source", shapes / "target", steps=1)
    with served("label", run) as address:
        page.goto(address)
        for key in ("2", "?", "3", "Control+z", "!", "ArrowLeft", "ArrowLeft", "1"):
            shown(page)
            page.keyboard.press(key)
        type_label(page, "RI")
        type_label(page, "<b>star")  # Enter alone makes no class.
        click(page, "Add the class")
        given = ["cross", "bar", "none of these", "ring", "<b>star"]
        assert list(Labels.load(run).teaching.values()) == given
        expect(page.get_by_role("option", name="<b>star")).to_be_visible()
        assert page.locator("#classes img:visible").count() == 3
        page.keyboard.press("Space")
        expect(page.locator("#large img")).to_have_js_property("naturalWidth", 28)
        page.keyboard.press("Escape")
        page.check("#examples")
        assert page.locator("#classes img:visible").count() == 9


@pytest.mark.parametrize(("width", "height"), [(390, 664), (1280, 720)])
def test_the_image_and_every_answer_fit_the_screen(run, page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    with served("audit", run) as address:
        page.goto(address)
        shown(page)
        for part in (
            page.locator("#picture"),
            page.locator("#undo"),
            *page.get_by_role("option").all(),
        ):
            expect(part).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.slow
def test_the_next_image_shows_within_100_ms(muddled, page):
    timed = """async () => {
        const start = performance.now();
        await choose(state.classes[0]);
        await new Promise(requestAnimationFrame);
        return performance.now() - start;
    }"""
    with served("label", muddled) as address:
        page.goto(address)
        times = [shown(page) and page.evaluate(timed) for _ in range(40)]
    print(f"median {statistics.median(times):.0f} ms, longest {max(times):.0f} ms")
    assert statistics.quantiles(times, n=10)[-1] < 100


def test_only_the_page_itself_is_answered(run):
    with served("audit", run) as address:
        assert urlsplit(address).hostname == "127.0.0.1"
        token, image = urlsplit(address).query, sitting_for("audit", run).questions()[0]
        body = json.dumps({"image": image, "answer": "007"})
        for path in ("/?", "/state?", f"/picture?image={image}&", "/?token=%C3%A9"):
            assert status_of(address, path) == 403
        for headers in (
            {"Origin": "http://example.org"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Host": "example.org", "Origin": "http://example.org"},
            {"Sec-Fetch-Site": "cross-site"},
        ):
            assert status_of(address, f"/answer?{token}", "POST", body, **headers) == 403
        assert status_of(address, "/answer", "POST", body) == 403
        assert status_of(address, f"/picture?{token}&image=../run.json") == 404
        for bad in ("[", "{}", body.replace("007", "zebra")):
            assert status_of(address, f"/answer?{token}", "POST", bad) == 400
        assert Labels.load(run).judging == {}
        assert status_of(address, f"/answer?{token}", "POST", body) == 200


def test_in_a_terminal_a_killed_server_loses_nothing(da, muddled, browser):
    @contextmanager
    def command():
        ours, theirs = pty.openpty()
        arguments = [sys.executable, "-m", "da_adapt", "label", muddled]
        # A shell's background job ignores Ctrl-C, and so would its child.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        process = subprocess.Popen(arguments, stdout=theirs, preexec_fn=heed)
        with process, open(ours) as terminal:  # noqa: PTH123
            os.close(theirs)
            try:
                page.goto(next(line.strip() for line in terminal if "http://" in line))
                yield process
            finally:
                process.kill()

    labels, page = truth(muddled), browser.new_page()
    with command():
        for _ in range(3):
            click(page, labels[shown(page)])
        assert "another process" in da("audit", muddled)[2]
    page.get_by_role("option", name="007").click()
    expect(page.locator("#trouble")).to_contain_text("The command has stopped")
    with command() as process:
        expect(page.locator("#progress")).to_have_text("3 of 50 labelled")
        click(page, labels[shown(page)])
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert metrics(muddled)["teaching"]["labels"] == 4
    page.close()


def test_the_page_that_stands_alone(da, run, page, tmp_path, monkeypatch):
    def saved(tab):
        with tab.expect_download() as download:
            tab.keyboard.press("Control+s")
        download.value.save_as(file := tmp_path / download.value.suggested_filename)
        return file

    labels = truth(run)
    address = next(x for x in da("audit", run, "--images", 12)[1].split() if x.startswith("file:"))
    stale = page.context.new_page()
    stale.goto(address)
    page.goto(address)
    page.on("dialog", lambda dialog: dialog.accept())
    click(page, labels[shown(page)])
    early = saved(page)
    page.reload()
    for _ in range(11):
        type_label(page, labels[shown(page)][:3])
    expect(stale.locator("#progress")).to_have_text("12 of 12 labelled")
    file = saved(stale)
    assert file != early
    cells = {name.replace("=1", "'=1") for name in AWKWARD_CLASSES}
    assert {row["label"] for row in rows_of(file)} == cells
    expect(stale.locator("#saved")).to_be_visible()
    monkeypatch.chdir(run.parent)
    assert da(*typed(stale.inner_text("#saved code"))[:-1], file)[0] == 0
    assert Labels.load(run).judging.items() < labels.items()
    assert metrics(run)["audit"]["labels"] == 12

    da("audit", run, "--images", 20)
    page.reload()
    expect(page.locator("#progress")).to_have_text("12 of 20 labelled")


def test_the_page_is_blind(da, run, staged, tmp_path):
    """Two runs whose models have traded answers ask the same, in the same words."""
    other = staged.write(tmp_path / "swapped", (1, 1, 1, 1, 0, 2, 0, 0), (0, 0, 0, 0, 1, 1, 0, 0))
    for folder in (run, other):
        da("audit", folder)
    text, theirs = ((folder / "audit" / "label.html").read_text() for folder in (run, other))
    assert (
        text.replace(json.dumps(f"'{run.name}'")[1:-1].replace("'", r"\u0027"), other.name)
        == theirs
    )
    assert staged.inputs.target.name not in text
