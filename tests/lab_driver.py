"""Starts `daglings lab`, and works it in a real Chromium."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.conftest import DAGLINGS
from tests.processes import eventually

CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PATIENCE_MS = 90_000
SLOW_CONNECTION = """
const pause = () => new Promise((resolve) => setTimeout(resolve, (0.5 + Math.random() / 2) * MOST_MS));
const [realFetch, realSend] = [fetch, WebSocket.prototype.send];
window.fetch = async (request, ...more) => {
    if (!String(request.url).includes("/api/contents/")) return realFetch(request, ...more);
    await pause();
    const response = await realFetch(request, ...more);
    await pause();
    return response;
};
WebSocket.prototype.send = function (data) {
    const paused = pause();
    this.sent = Promise.all([this.sent, paused]).then(() => realSend.call(this, data));
};
"""

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def running_lab(folder, env=None):
    command = [*DAGLINGS, "lab", str(folder), "--no-browser", "--port", "18888"]
    variables = os.environ | (env or {})
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as lab:
        try:
            yield address_of(lab)
        finally:
            lab.terminate()
            lab.communicate()


def address_of(lab):
    """Jupyter prints its address a moment before it listens."""
    address = next(found for line in lab.stdout if (found := re.search(r"http://127.0.0.1:(\d+)\S+token=\w+", line)))
    with socket.socket() as knock:
        assert eventually(lambda: knock.connect_ex(("127.0.0.1", int(address[1]))) == 0)
    return address[0]


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def browser_page(**options):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 1000}, **options})
        page.set_default_timeout(PATIENCE_MS)
        page.on("dialog", lambda dialog: dialog.accept())
        yield page
        browser.close()


def notebook(page, name):
    return page.get_by_role("tabpanel", name=f"{name}.ipynb")


def open_notebook(page, address, path, layout="default"):
    """Alone in its window. Browser tabs that are open together each need a layout of their own."""
    origin, token = address.partition("/lab")[0], address.rpartition("token=")[2]
    page.goto(f"{origin}/lab/workspaces/{layout}/tree/{path}?token={token}&reset")
    tab = notebook(page, Path(path).stem)
    expect(tab.locator(".dg-set-up .jp-InputPrompt")).to_contain_text(re.compile(r"\d"), use_inner_text=False)
    return tab


def answer_cell(page, item_id):
    """An editor draws only the lines that are in view, so the cell is known by its place."""
    cells = notebook(page, item_id).locator(".jp-Cell")
    return cells.filter(has=page.get_by_role("heading", name="Your file")).locator("xpath=following-sibling::*[1]")


def type_in(page, cell, text):
    cell.scroll_into_view_if_needed()
    cell.locator(".cm-content").click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(text)


def type_in_cell(page, item_id, text):
    expect(notebook(page, item_id).locator(".dg-set-up")).to_be_attached()
    type_in(page, answer_cell(page, item_id), f"%%exercise {item_id}\n{text}")


def run_cell(page, item_id, text, keys="Control+Enter"):
    type_in_cell(page, item_id, text)
    run(page, answer_cell(page, item_id), keys)
    return answer_cell(page, item_id).locator(".dg-verdict")


def run(page, cell, keys="Control+Enter"):
    """Waits until the cell that has the cursor has ended."""
    prompt = cell.locator(".jp-InputPrompt")
    before = prompt.inner_text()
    page.keyboard.press(keys)
    expect(prompt).not_to_have_text(before)
    expect(prompt).to_contain_text(re.compile(r"\d"))


def slow_down(page, seconds):
    """Delays all that the page sends, to the server and to the kernel, by up to so long. Order is kept on a socket."""
    page.add_init_script(SLOW_CONNECTION.replace("MOST_MS", str(seconds * 1000)))
