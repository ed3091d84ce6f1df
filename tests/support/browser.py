"""Headless Chromium, with no network.

    with Browser() as browser:
        browser.open("page.html")
        browser.find("#search").send_keys("main")
        assert not browser.problems()
"""

import json
import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def installed(program):
    path = shutil.which(program)
    assert path, f"{program} is not installed: see scripts/packages-test.txt"
    return path


class Browser:
    """`driver` is Selenium's, for all that is not here."""

    def __init__(self, width=1280, height=800):
        options = webdriver.ChromeOptions()
        options.binary_location = installed("chromium")
        # Chromium refuses to run as root in its sandbox.
        for flag in FLAGS + ["--no-sandbox"] * (os.geteuid() == 0):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
        self.driver = webdriver.Chrome(service=Service(installed("chromedriver")), options=options)
        self.url = None
        self.resize(width, height)

    def resize(self, width, height, scale=1):
        metrics = dict(width=width, height=height, deviceScaleFactor=scale, mobile=False)
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def prefer(self, scheme):
        """Sets the system's colour scheme: "light" or "dark"."""
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def open(self, path, fragment=""):
        """Loads a file afresh, and forgets the problems of the one before."""
        self.driver.get("about:blank")
        self.problems()
        self.url = Path(path).resolve().as_uri()
        self.driver.get(self.url + fragment)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def find_all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def actions(self):
        return webdriver.ActionChains(self.driver, duration=0)

    def press(self, *keys):
        """Types at whatever has the focus."""
        self.actions().send_keys(*keys).perform()

    def screenshot(self, path):
        self.driver.save_screenshot(str(path))

    def problems(self):
        """The console's warnings and errors, and requests for anything but the file itself."""
        console = self.driver.get_log("browser")
        found = [entry["message"] for entry in console if entry["level"] in ("WARNING", "SEVERE")]
        for entry in self.driver.get_log("performance"):
            event = json.loads(entry["message"])["message"]
            if event["method"] == "Network.requestWillBeSent":
                url = event["params"]["request"]["url"]
                if url != self.url and not url.startswith("data:"):
                    found.append(f"request for {url}")
        return found

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.driver.quit()
