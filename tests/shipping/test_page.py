"""The server's page, in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from deepspeech2.metrics import character_errors
from tests.support import unavailable

pytestmark = pytest.mark.xdist_group("server")
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENT = {"timeout": 60_000}


@pytest.fixture(scope="module")
def browser(sample):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or unavailable("needs chromium on PATH")
    microphone = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={sample / 'train0.wav'}%noloop",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE + microphone)


def test_a_file_shows_its_words_and_a_bad_one_its_cause(browser, server, recognizer, sample):
    page = browser.new_page()
    page.goto(server)
    page.set_input_files("#file", sample / "test0.wav")
    expect(page.locator("#finals")).to_have_text(recognizer.transcribe(sample / "test0.wav").text, **PATIENT)
    page.set_input_files("#file", sample / "manifest.test")
    expect(page.locator("#status")).to_contain_text("not audio", **PATIENT)


@pytest.mark.parametrize("live", [True, False], ids=["streamed", "recorded"])
def test_speech_from_the_microphone_appears(browser, server, recognizer, sample, live):
    page = browser.new_page()
    if not live:
        page.route("**/health", lambda route: route.fulfill(json={"can_stream": False}))
    page.goto(server)
    page.click("#speak")
    expect(page.locator("#speak")).to_have_text("Stop", **PATIENT)
    if live:
        expect(page.locator("#finals")).not_to_be_empty(**PATIENT)
    else:
        page.wait_for_timeout(4000)
    page.click("#speak")
    expect(page.locator("#status")).to_have_text("Done.", **PATIENT)
    # The browser resamples the clip and adds silence, so a small model need not agree to the letter.
    assert character_errors(recognizer.transcribe(sample / "train0.wav").text, page.inner_text("#finals")).rate < 0.5
