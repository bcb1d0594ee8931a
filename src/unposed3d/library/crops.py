"""Small pictures of a car in its photos, for review."""

import io

from PIL import Image, ImageFilter

from unposed3d.photos import Sighting

LARGEST = (480, 320)
# Standard deviations, as shares of the crop's longer side
BLUR, LEFT_OUT_BLUR, FEATHER = 0.015, 0.03, 0.004


def crop_jpeg(sighting: Sighting, left_out: bool = False) -> bytes:
    """The finder has hidden this car's plates and people. Its surroundings are blurred, as other cars stand there.

    So is all of a photo that was `left_out`: it may be a close-up, with a plate or a face far larger than expected.
    """
    x0, y0, x1, y1 = sighting.surroundings
    image = Image.merge("RGB", [Image.fromarray(band.numpy()) for band in sighting.photo.pixels[:, y0:y1, x0:x1]])
    image.thumbnail(LARGEST)
    side = max(image.size)
    crop = image.filter(ImageFilter.GaussianBlur((LEFT_OUT_BLUR if left_out else BLUR) * side))
    if not left_out:
        car = Image.fromarray(sighting.mask[y0:y1, x0:x1].numpy()).resize(image.size).convert("L")
        crop.paste(image, mask=car.filter(ImageFilter.GaussianBlur(FEATHER * side)))
    file = io.BytesIO()
    crop.save(file, "JPEG", quality=85)
    return file.getvalue()
