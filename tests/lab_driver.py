"""Starts `daglings lab`, and works it in a real Chromium."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.conftest import DAGLINGS
from tests.processes import eventually

CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
PATIENCE_MS = 90_000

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


def type_in_cell(page, item_id, text):
    expect(notebook(page, item_id).locator(".dg-set-up")).to_be_attached()
    notebook(page, item_id).locator(".jp-CodeCell .cm-content", has_text="%%exercise").click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(f"%%exercise {item_id}\n{text}")


def run_cell(page, item_id, text):
    type_in_cell(page, item_id, text)
    page.keyboard.press("Control+Enter")
    return notebook(page, item_id).locator(".dg-verdict")
