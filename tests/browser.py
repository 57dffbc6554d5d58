"""Drives the console in headless Chromium, and watches all that the page does."""

import contextlib
import shutil

import pytest
from harness import PATIENCE, ROOT

# Beside these, Playwright turns off updates, metrics and the rest of the background networking.
SWITCHES = [
    "--disable-background-networking",
    "--disable-gpu",
    "--disable-smooth-scrolling",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
WIDE = {"width": 1280, "height": 900}
NARROW = {"width": 360, "height": 700}


def expect(locator):
    from playwright import sync_api

    return sync_api.expect(locator)


@contextlib.contextmanager
def chromium():
    sync_api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    program = shutil.which("chromium") or pytest.skip("needs Chromium")
    sync_api.expect.set_options(timeout=1000 * PATIENCE)
    with sync_api.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=SWITCHES)
        yield browser
        browser.close()


class Console:
    """One tab. `check` fails on a script's error, a breach of the policy, a request elsewhere or a token that shows."""

    def __init__(self, browser):
        self.server = None
        self.context = browser.new_context(viewport=WIDE, permissions=["clipboard-read", "clipboard-write"])
        self.context.set_default_timeout(1000 * PATIENCE)
        self.context.add_init_script(path=ROOT / "tests/browser_probes.js")
        self.page = self.context.new_page()
        self.urls, self.fetched, self.faults, self.tokens = [], [], [], set()
        self.context.on("request", self.note_request)
        self.page.on("download", lambda download: self.urls.append(download.url.removeprefix("blob:")))
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.faults.append(dialog), dialog.dismiss()))
        self.page.on("console", self.note)

    def visit(self, server):
        self.page.goto("about:blank")
        self.server, self.urls = server, []
        self.tokens.add(server.token)
        self.page.goto(f"{server.url}/console/")
        expect(self.page.locator("main h1")).to_be_visible()

    def note_request(self, request):
        self.urls.append(request.url)
        if request.method == "GET":
            self.fetched.append(request.url)

    def note(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def check(self):
        faults, self.faults = self.faults, []
        assert not faults
        assert self.urls
        assert [url for url in self.urls if not url.startswith(f"{self.server.url}/")] == []
        shown = [*self.urls, self.page.url, self.server.log(), str(self.context.cookies())]
        assert not any(token in text for token in self.tokens for text in shown)

    def sign_in(self, token):
        self.tokens.add(token)
        self.page.get_by_label("Token").fill(token)
        self.page.keyboard.press("Enter")
        expect(self.page.locator("header + * + main h1")).to_be_visible()

    def open(self, fragment):
        """Shows a page afresh, and waits for its heading."""
        self.page.locator("main").evaluate("main => main.replaceChildren()")
        self.page.evaluate(
            "to => location.hash === to ? dispatchEvent(new Event('hashchange')) : location.hash = to", f"#{fragment}"
        )
        expect(self.page.locator("main h1")).to_be_visible()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def field(self, name):
        return self.page.get_by_label(name, exact=True)

    def card(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    @property
    def dialog(self):
        return self.page.locator("dialog[open]")

    def job(self, other_than=None):
        """The id of the job whose page shows, once one does."""
        self.page.wait_for_url(lambda url: "#/jobs/" in url and not url.endswith(f"/{other_than}"))
        job = self.page.url.rpartition("/")[2]
        expect(self.card("Request")).to_contain_text(job)
        return job

    def tab_to(self, target):
        """Presses Tab until the target has the focus."""
        expect(target).to_be_visible()
        element = target.element_handle()
        for _ in range(60):
            if element.evaluate("element => element === document.activeElement"):
                return
            self.page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {target}")

    def drop(self, target, *paths):
        """Drags files or folders from the desktop onto the target."""
        box = target.bounding_box()
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        devtools = self.context.new_cdp_session(self.page)
        for step in ("dragEnter", "dragOver", "drop"):
            devtools.send("Input.dispatchDragEvent", {"type": step, "x": box["x"] + 9, "y": box["y"] + 9, "data": data})

    def download(self, button):
        with self.page.expect_download() as started:
            button.click()
        return started.value

    def copied(self):
        """Copies the open dialog's text, and closes it."""
        self.dialog.get_by_role("button", name="Copy", exact=True).click()
        expect(self.dialog.get_by_role("status")).to_have_text("Copied")
        self.page.keyboard.press("Escape")
        return self.page.evaluate("navigator.clipboard.readText()")
