"""Chromium and Firefox, headless, driven through WebDriver BiDi on this machine's loopback."""

import json
import os
import re
import shutil
import subprocess
import time
from base64 import b64decode
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

PROGRAMS = {"chromium": "chromedriver", "firefox": "firefox-esr"}
PATIENCE = 120  # seconds
QUIET = ["gpu", "quic", "background-networking", "component-update", "sync"]


class Browser:
    def __init__(self, socket, capabilities):
        self.socket, self.numbers, self.errors = socket, count(1), []
        self.call("session.new", capabilities={"alwaysMatch": capabilities})
        self.call("session.subscribe", events=["log.entryAdded"])
        self.context = self.call("browsingContext.create", type="tab")["context"]

    def call(self, method, **params):
        number = next(self.numbers)
        self.socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self.socket.recv(PATIENCE))).get("id") != number:
            if message.get("params", {}).get("level") == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def on_page(self, method, **params):
        return self.call(method, context=self.context, **params)

    def resize(self, width):
        self.on_page("browsingContext.setViewport", viewport={"width": width, "height": 900})

    def open(self, path):
        self.errors.clear()
        self.resize(1280)
        self.on_page("browsingContext.navigate", url=path.as_uri(), wait="complete")

    def value(self, expression):
        """Of JavaScript, which may await."""
        wrapped = f"(async () => JSON.stringify(({expression}) ?? null))()"
        target = {"context": self.context}
        outcome = self.call("script.evaluate", expression=wrapped, target=target, awaitPromise=True)
        assert outcome["type"] == "success", outcome["exceptionDetails"]["text"]
        return json.loads(outcome["result"]["value"])

    def settle(self):
        """Wait until the page's script has started, and has drawn what it was asked to."""
        wait_for(lambda: self.errors or self.value("!document.querySelector('.tools').hidden"))
        self.value("await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))")
        assert not self.errors

    def places(self, selector, *shares):
        """Bring an element into view, and give the points that are at these (u, v) shares of it."""
        element = f"document.querySelector({json.dumps(selector)})"
        box = self.value(f"{element}.scrollIntoView({{block: 'center'}}), {element}.getBoundingClientRect()")
        self.settle()
        return [
            {"x": round(box["x"] + u * box["width"]), "y": round(box["y"] + v * box["height"])}
            for u, v in shares
        ]

    def act(self, kind, *actions):
        self.on_page("input.performActions", actions=[{"type": kind, "id": kind, "actions": actions}])
        self.settle()

    def point(self, selector, u, v):
        self.act("pointer", {"type": "pointerMove", **self.places(selector, (u, v))[0]})

    def drag(self, selector, *shares):
        first, *rest = ({"type": "pointerMove", **each} for each in self.places(selector, *shares))
        self.act(
            "pointer", first, {"type": "pointerDown", "button": 0}, *rest, {"type": "pointerUp", "button": 0}
        )

    def click(self, selector):
        self.drag(selector, (0.5, 0.5))

    def type(self, keys):
        self.act("key", *({"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")))

    def screenshot(self, selector=None):
        """A PNG of the window, or of an element."""
        clip = {}
        if selector:
            corner, far = self.places(selector, (0, 0), (1, 1))
            clip["clip"] = {
                "type": "box",
                **corner,
                "width": far["x"] - corner["x"],
                "height": far["y"] - corner["y"],
            }
        return b64decode(self.on_page("browsingContext.captureScreenshot", **clip)["data"])

    def pdf(self):
        return b64decode(self.on_page("browsingContext.print", page={"width": 21, "height": 29.7})["data"])


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return found


@contextmanager
def started(name, folder):
    """A browser that keeps its profile in `folder`, and saves files in its subfolder "saved"."""
    saved, profile, log = folder / "saved", folder / "profile", folder / "log"
    saved.mkdir(parents=True)
    profile.mkdir()
    if name == "firefox":
        preferences = {
            "browser.download.folderList": 2,
            "browser.download.dir": str(saved),
        }
        preferences["browser.download.alwaysOpenPanel"] = False
        lines = (f"user_pref({json.dumps(key)}, {json.dumps(value)});" for key, value in preferences.items())
        (profile / "user.js").write_text("\n".join(lines))
        command, capabilities = (
            ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"],
            {},
        )
    else:
        flags = [
            "--headless",
            "--no-first-run",
            f"--user-data-dir={profile}",
            *(f"--disable-{each}" for each in QUIET),
        ]
        flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        preferences = {
            "download.default_directory": str(saved),
        }
        options = {"binary": shutil.which("chromium"), "args": flags, "prefs": preferences}
        command, capabilities = ["--port=0"], {"goog:chromeOptions": options}
    with log.open("w") as output:
        process = subprocess.Popen([PROGRAMS[name], *command], stdout=output, stderr=output)
    try:
        port = wait_for(
            lambda: re.search(r"(?:successfully on port |ws://127.0.0.1:)(\d+)\D", log.read_text())
        )[1]
        with connect(
            f"ws://127.0.0.1:{port}/session", max_size=None, proxy=None, ping_interval=None
        ) as socket:
            browser = Browser(socket, capabilities)
            browser.saved = saved
            try:
                yield browser
            finally:
                browser.call("session.end")
    finally:
        process.terminate()
        process.wait()
