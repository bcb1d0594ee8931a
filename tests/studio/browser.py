"""Headless Chromium, for the tests and for the README's screenshot."""

import shutil
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
# WebGL without a GPU, and no traffic of the browser's own.
FLAGS = ["--enable-unsafe-swiftshader", "--disable-quic", "--disable-background-networking", "--disable-sync"]
PATIENCE = 600_000  # milliseconds, only so that a fault can't hang the tests


@contextmanager
def new_page(width, height):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS) as browser:
        page = browser.new_page(viewport={"width": width, "height": height})
        page.set_default_timeout(PATIENCE)
        yield page


def visit(page, url, options=""):
    """Open the studio, and hide viser's notice that WebGL runs without a GPU."""
    page.goto(f"{url}/?fixedDpr=1&{options}")
    page.add_style_tag(content=".mantine-Notifications-root { display: none }")
    page.locator("#photos").wait_for(state="attached")


def hold_splats(page):
    """Without a GPU each frame of a car takes seconds, so skip the splats' draw call until `draw_last_frame`."""
    page.evaluate("""() => {
        const gl = WebGL2RenderingContext.prototype, draw = gl.drawElementsInstanced;
        gl.drawElementsInstanced = function (mode, count, type, offset, instances) {
            const areSplats = instances > 10000;
            if (areSplats && !window.onSplatsDrawn) return;
            draw.call(this, mode, count, type, offset, instances);
            if (areSplats) window.onSplatsDrawn();
        };
    }""")


def draw_last_frame(page):
    """Let one frame with the splats be drawn, and keep it on screen."""
    page.evaluate("""async () => {
        await new Promise((resolve) => setTimeout(resolve, 1500));  // they fade in
        await new Promise((resolve) => { window.onSplatsDrawn = resolve });
        window.requestAnimationFrame = () => {};
    }""")
