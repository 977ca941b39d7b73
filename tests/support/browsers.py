"""Chromium and Firefox, headless and offline, behind the few actions that a reader has."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

_QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
_QUIET_FIREFOX = {
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "app.normandy.enabled": False,
    "app.shield.optoutstudies.enabled": False,
    "nimbus.rollouts.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(
        f"{names[0]} is not on PATH"
    )


class Chromium:
    """`page` is Playwright's. Requests and console messages are recorded."""

    def __init__(self, page):
        self.page, self.requests, self.messages = page, [], []
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("console", lambda message: self.messages.append(message.text))
        page.on("pageerror", self.messages.append)

    def open(self, path, width=1200, dark=False):
        self.page.set_viewport_size({"width": width, "height": 1100})
        self.page.emulate_media(color_scheme="dark" if dark else "light")
        self.page.goto(path.as_uri())

    def run(self, expression):
        return self.page.evaluate(expression)

    def move(self, x, y):
        self.page.mouse.move(x, y)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)


class Firefox:
    def __init__(self, driver):
        self.driver = driver
        # The window must get as narrow as a phone, whose scroll bars take no room.
        driver.set_pref("ui.useOverlayScrollbars", 1)
        with driver.using_context("chrome"):
            driver.execute_script("document.documentElement.style.minWidth = '0'")

    def open(self, path, width=1200, dark=False):
        self.driver.set_pref("layout.css.prefers-color-scheme.content-override", int(not dark))
        self.driver.set_window_rect(width=width, height=1200)
        self.driver.navigate(path.as_uri())

    def run(self, expression):
        return self.driver.execute_script(f"return {expression}", sandbox=None)

    def move(self, x, y):
        mouse = self.driver.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        mouse.pointer_move(round(x), round(y)).perform()

    def press(self, *keys):
        from marionette_driver.keys import Keys

        keyboard = self.driver.actions.sequence("key", "keyboard")
        for key in keys:
            keyboard.send_keys(getattr(Keys, key.upper().removeprefix("ARROW"), key))
        keyboard.perform()


@contextmanager
def chromium():
    program = _program("chromium", "chromium-browser")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield Chromium(playwright.chromium.launch(executable_path=program, args=_QUIET).new_page())


@contextmanager
def firefox(profile):
    program = _program("firefox-esr", "firefox")
    marionette = pytest.importorskip("marionette_driver.marionette")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    preferences = _QUIET_FIREFOX | {"marionette.port": port}
    (profile / "user.js").write_text(
        "".join(f'user_pref("{key}", {json.dumps(value)});\n' for key, value in preferences.items())
    )
    # System access is for setting the theme and the width.
    flags = ["--headless", "--no-remote", "--marionette", "--remote-allow-system-access"]
    # Without this, a release ignores the preference for its settings' server.
    environment = os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    with subprocess.Popen([program, *flags, "--profile", profile], env=environment) as process:
        try:
            driver = marionette.Marionette("127.0.0.1", port)
            driver.start_session(timeout=60)
            yield Firefox(driver)
            driver.delete_session()
        finally:
            process.terminate()
