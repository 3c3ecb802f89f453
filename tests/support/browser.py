"""Headless Chromium, and the parts of the page that the report and the application share."""

import json
import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from tests.support.commands import wait_until

BROWSER_PATH, DRIVER_PATH = shutil.which("chromium"), shutil.which("chromedriver")
BROWSER_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--window-size=1280,900"),
    *("--disable-smooth-scrolling", "--mute-audio"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
MARKUP = "<img src=x onerror=document.title=1><!--<script>$data"
SPECIAL_NAMES = [
    'a, "b"; c.mp4',
    "x;=1+1 #t=9?%41.mp4",
    os.fsdecode(b"caf\xe9\n\\x41.mp4"),
    f"{MARKUP}</script>.mp4",
]
SPECIAL_EVENT = f'=1, "{MARKUP}"'


class Page:
    def __init__(self, driver, download_directory):
        self.driver, self.download_directory = driver, download_directory

    def open(self, url):
        self.driver.get("about:blank")
        for name in ("browser", "performance"):
            self.driver.get_log(name)
        self.driver.get(url)
        self.wait_until_rendered()

    def reload(self):
        self.driver.refresh()
        self.wait_until_rendered()

    def wait_until_rendered(self):
        wait_until(lambda: self.read("#summary", "textContent")[0])

    def find_all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def find(self, selector):
        """Return the first match of `selector`, once there is one."""
        wait_until(lambda: self.find_all(selector))
        return self.find_all(selector)[0]

    def read(self, selector, path):
        """Return the property `path` of each match of `selector`, read at one instant."""
        script = f"return [...document.querySelectorAll(arguments[0])].map((x) => x.{path})"
        return self.driver.execute_script(script, selector)

    def press_keys(self, keys):
        webdriver.ActionChains(self.driver).send_keys(keys).perform()

    def press_shifted(self, key):
        actions = webdriver.ActionChains(self.driver)
        actions.key_down(Keys.SHIFT).send_keys(key).key_up(Keys.SHIFT).perform()

    def get_labels(self):
        return self.read("#results > li", "dataset.label")

    def get_names(self):
        return self.read("#results .name", "textContent")

    def scroll_to(self, top):
        """Scroll the list, and return after its scroll handlers have run."""
        self.driver.execute_async_script(
            "scroller.addEventListener('scroll', () => setTimeout(arguments[1]), { once: true });"
            "scroller.scrollTop = arguments[0]",
            top,
        )

    def wait_until_playing(self):
        wait_until(lambda: self.read("video", "videoWidth > 0 && x.readyState > 1")[0])

    def download(self, name, start_download):
        file = self.download_directory / name
        file.unlink(missing_ok=True)
        start_download()
        wait_until(lambda: file.exists() and file.stat().st_size)
        return file

    def list_requested_urls(self):
        log = [json.loads(x["message"])["message"] for x in self.driver.get_log("performance")]
        requests = [entry for entry in log if entry["method"].endswith("requestWillBeSent")]
        urls = {entry["params"]["request"]["url"] for entry in requests}
        return {url for url in urls if not url.startswith("data:")}


@contextmanager
def open_browser(download_directory):
    if not (BROWSER_PATH and DRIVER_PATH):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = BROWSER_PATH
    for flag in BROWSER_FLAGS:
        options.add_argument(flag)
    options.add_experimental_option(
        "prefs", {"download.default_directory": str(download_directory)}
    )
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    # With an explicit driver, Selenium downloads nothing and sends no telemetry.
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER_PATH)) as driver:
        yield Page(driver, download_directory)
