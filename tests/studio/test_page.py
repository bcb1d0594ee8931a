"""The studio as a user meets it, in Chromium."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.studio.browser import CHROMIUM, draw_last_frame, hold_splats, new_page, visit
from tests.toys import toy_vehicle
from unposed3d import Vehicle
from unposed3d.asset.collection import Entry, Status, asset_folders, read_index
from unposed3d.cli.assets import DEMO_PICTURE
from unposed3d.library import Library
from unposed3d.library.building import Built
from unposed3d.splatfiles import read_ply
from unposed3d.studio import open_studio

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH, such as Debian's `chromium`")

MARKUP = "<img src=x onerror=alert(1)> {1+1} **a**"


@pytest.fixture(scope="module")
def tab():
    with new_page(820, 640) as page:
        yield page


@pytest.fixture
def page(tab):
    yield tab
    tab.goto("about:blank")  # without a GPU, an open scene keeps a core busy


def upload(page, name, content):
    page.set_input_files("#photos", {"name": name, "mimeType": "image/jpeg", "buffer": content})


def download(page):
    with page.expect_download() as pending:
        page.get_by_role("button", name="Download").dispatch_event("click")
    return pending.value


def red_share(page):
    """Of the 3D view alone, since the demo picture beside it is red too."""
    shot = page.screenshot(clip=page.locator("canvas").first.bounding_box())
    red, green, _ = np.asarray(Image.open(io.BytesIO(shot)).convert("RGB"), int).T
    return (red - green > 50).mean()


def test_a_photo_becomes_a_car_that_is_drawn_and_downloaded(page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.on("websocket", lambda socket: asked.append(socket.url.replace("ws", "http", 1)))
    with open_studio(port=0, max_upload=1) as url:
        visit(page, url)
        assert red_share(page) == 0
        upload(page, "large.jpg", bytes(1_500_000))
        page.get_by_role("alert").get_by_text("the limit is 1 MB").wait_for()
        upload(page, f"{MARKUP}.jpg", b"not a photo")
        page.get_by_role("alert").get_by_text(f"can't read {MARKUP}.jpg").wait_for()

        blank = io.BytesIO()
        Image.new("RGB", (64, 64)).save(blank, "JPEG")
        upload(page, "night.jpg", blank.getvalue())
        page.get_by_role("alert").get_by_text("crop the photo").wait_for()  # the page has no way to give a box

        hold_splats(page)
        upload(page, "demo.jpg", DEMO_PICTURE.read_bytes())
        page.get_by_role("heading", name="demo").wait_for()
        file = download(page)
        draw_last_frame(page)
        assert red_share(page) > 0.05
    assert file.suggested_filename == "demo-supersplat.ply"
    assert len(read_ply(file.path())) > 100_000
    assert all(address.startswith((url, "blob:", "data:")) for address in asked)


def test_a_library_is_reviewed_from_its_least_confident_car(page, tmp_path):
    vehicle, library = toy_vehicle(), Library(tmp_path)
    for folder, name, confidence in (("a", "sure", 0.9), ("b", MARKUP, 0.2), ("c", "middling", 0.5), ("d", "cut", 0.7)):
        car = replace(vehicle, splats=vehicle.splats[::500], body=None, confidence=confidence, warnings=(MARKUP,))
        library.add(Entry(folder, name), Built(car, (DEMO_PICTURE.read_bytes(),)))
    (tmp_path / "d/vehicle.ply").write_bytes(b"ply")

    def press(button):
        page.get_by_role("button", name=button).dispatch_event("click")

    with open_studio(tmp_path, port=0) as url:
        visit(page, url)
        page.get_by_role("heading", name=MARKUP).wait_for()
        assert page.locator(".studio img").count() == 1
        assert page.get_by_alt_text("Photo 1").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
        press("Reject")
        page.get_by_role("heading", name="middling").wait_for()
        assert read_index(tmp_path)["b"].status == Status.REJECTED

        # The second half of a double click, and a key that is held down, decide nothing.
        page.get_by_role("button", name="Reject").dispatch_event("click", {"detail": 2})
        page.dispatch_event("body", "keydown", {"key": "x", "code": "KeyX", "repeat": True})
        press("Flip")
        page.get_by_text("flipped").or_(page.get_by_role("alert")).wait_for()
        assert read_index(tmp_path)["c"].status == Status.UNREVIEWED
        assert Vehicle.load(tmp_path / "c").cameras[0].camera.position[0] < 0
        page.keyboard.press("y")
        page.get_by_role("alert").get_by_text("vehicle.ply").wait_for()
        press("Reject")
        page.get_by_role("heading", name="sure").wait_for()

        page.get_by_label("Format").first.dispatch_event("click")
        page.get_by_role("option", name="asset").dispatch_event("click")
        page.get_by_text("The asset's folder").wait_for()
        assert "vehicle.json" in zipfile.ZipFile(download(page).path()).namelist()
        press("Previous")
        page.get_by_role("alert").wait_for()
    assert read_index(tmp_path)["c"].status == Status.ACCEPTED
    assert asset_folders(tmp_path) == [tmp_path / "a", tmp_path / "c"]
