"""Retakes the screenshot of the studio, which shows the demo picture's car. It needs Chromium and Playwright.

python -m recipes.studio
"""

from pathlib import Path

from tests.studio.browser import draw_last_frame, hold_splats, new_page, visit
from unposed3d.cli.assets import DEMO_PICTURE
from unposed3d.studio import open_studio

SCREENSHOT = Path(__file__).parents[1] / "docs/studio.jpg"
VIEW = "initialCameraPosition=2.2,-8.4,2.4&initialCameraLookAt=1.5,0,0.7"  # takes in the photo's camera

if __name__ == "__main__":
    with open_studio(port=0) as url, new_page(1440, 520) as page:
        visit(page, url, VIEW)
        hold_splats(page)
        page.set_input_files("#photos", DEMO_PICTURE)
        page.get_by_role("button", name="Download").wait_for()
        draw_last_frame(page)
        page.screenshot(path=SCREENSHOT, quality=88)
