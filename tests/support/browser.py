"""Playwright helpers that operate the dashboard."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import expect

from engine.classes import SEMANTIC_KITTI
from tests.support.runs import TINY_OVERRIDES


def go_to_page(page, name):
    """Click the page `name` in the navigation bar."""
    page.get_by_test_id("stTopNavLink").filter(has_text=name).click()


def fill_input(page, label, value):
    """Type `value` into the field `label` and commit it with Enter."""
    page.get_by_label(label, exact=True).fill(str(value))
    page.keyboard.press("Enter")


def fill_recipe(page, **overrides):
    """Open the Runs page's recipe and enter the tiny test recipe, with `overrides`."""
    page.get_by_text("Recipe", exact=True).click()
    for name, value in (TINY_OVERRIDES | overrides).items():
        fill_input(page, name.replace("_", " ").capitalize(), value)


def select_option(page, label, option):
    """Select `option` in the menu `label`, reopening the menu if a layout shift, such as an expander's, closed it."""
    combobox = page.get_by_role("combobox", name=label, include_hidden=True).filter(visible=True)
    option_locator = page.get_by_role("option", name=option, exact=True)
    combobox.click()
    try:
        option_locator.click(timeout=10_000)
    except PlaywrightTimeout:
        if combobox.get_attribute("aria-expanded") != "true":
            combobox.click()
        option_locator.click()


def upload_file(page, index, name, data):
    """Upload the bytes `data` as the file `name`, in the page's file input number `index`."""
    payload = {"name": name, "mimeType": "application/octet-stream", "buffer": data}
    page.locator("input[type=file]").nth(index).set_input_files(payload)


def take_screenshot(locator):
    """Return the element's pixels as an RGB array of shape (height, width, 3)."""
    return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)


def count_pixels(locator, colour):
    """Count the element's pixels that are close to `colour`, an RGB value or a SemanticKITTI class name."""
    rgb = SEMANTIC_KITTI.colours[SEMANTIC_KITTI.indices[colour]] if isinstance(colour, str) else colour
    return (np.abs(take_screenshot(locator) - rgb).max(2) < 20).sum()


def wait_until_idle(page):
    """Wait until Streamlit's script is no longer running."""
    page.wait_for_timeout(300)
    expect(page.locator("[data-test-script-state=notRunning]")).to_be_attached()


def download_text(page, label, index=0):
    """Click the download button `label` and return the file's text."""
    with page.expect_download() as download:
        page.get_by_role("button", name=label, exact=True).nth(index).click()
    return download.value.path().read_text()


def read_grid(page, index=0):
    """Return a data frame's rows of cell texts, header first, from the hidden table of its canvas's visible cells."""
    rows = page.get_by_test_id("stDataFrame").nth(index).locator("tr").all()
    return [row.locator("th, td").all_text_contents() for row in rows]


_CONTRAST_RATIOS_SCRIPT = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const readLuminance = () => [...canvas.getImageData(0, 0, 1, 1).data].slice(0, 3).map((channel) => channel / 255)
    .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const paint = (colour) => ((canvas.fillStyle = colour), canvas.fillRect(0, 0, 1, 1), readLuminance());
  return [...document.querySelectorAll("[data-testid=stMain] :is(p, span, a, b, small, th, td, h5)")]
    .filter((e) => e.checkVisibility())
    .filter((e) => !e.closest(":disabled, [disabled], [data-stale=true], canvas, [translate=no]"))
    .filter((e) => [...e.childNodes].some((node) => node.nodeType == 3 && node.data.trim()))
    .map((e) => {
      const styles = [];
      for (let node = e; node; node = node.parentElement) styles.unshift(getComputedStyle(node));
      canvas.globalAlpha = 1;
      const background = styles.map((style) => paint(style.backgroundColor)).at(-1);
      canvas.globalAlpha = styles.reduce((alpha, style) => alpha * style.opacity, 1);
      const foreground = paint(styles.at(-1).color);
      return [e.textContent.slice(0, 40), Math.max(foreground / background, background / foreground)];
    });
}"""


def find_low_contrast_texts(page):
    """Return (text, ratio) for each visible text whose contrast ratio is below WCAG's minimum of 4.5."""
    return [(text, round(ratio, 1)) for text, ratio in page.evaluate(_CONTRAST_RATIOS_SCRIPT) if ratio < 4.5]
