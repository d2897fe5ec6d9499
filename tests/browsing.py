"""Headless Chromium, which is installed if the machine has none."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")


def find_chromium():
    """Its path, or None for Playwright's own build, which needs no root."""
    if found := next(filter(None, map(shutil.which, NAMES)), None):
        return found
    if shutil.which("apt-get") and os.geteuid() == 0:
        quiet = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        for command in (["update"], ["install", "--no-install-recommends", "chromium"]):
            subprocess.run(["apt-get", "-qq", "-y", "-o", "DPkg::Lock::Timeout=600", *command], env=quiet)
        if found := shutil.which("chromium"):
            return found
    subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    return None


@contextmanager
def opened(path):
    """Offline. The page must ask for nothing, show every picture, and raise no error or dialog."""
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=find_chromium()) as browser:
        page, faults = browser.new_page(offline=True), []
        page.on("request", lambda request: request.url.startswith(("data:", path.as_uri())) or faults.append(request))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].filter(each => !each.naturalWidth).map(each => each.alt)") == []
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        yield page
        assert faults == []
