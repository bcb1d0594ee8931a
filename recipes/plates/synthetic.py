"""Flat drawings of number plates in the manner of many countries."""

import functools
import random
import string
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

GENERATOR = np.random.default_rng(0)
HEIGHT = 32  # pixels
FONTS = ("DejaVuSansCondensed-Bold.ttf", "DejaVuSansMono.ttf", "DejaVuSansMono-Bold.ttf", "DejaVuSans.ttf", None)
WHITE, GREY, BLACK, YELLOW = (235, 235, 232), (165, 167, 170), (22, 22, 26), (235, 190, 35)
BLUE, NAVY, RED, GREEN, MINT = (20, 60, 170), (25, 35, 90), (165, 30, 35), (25, 90, 55), (130, 215, 160)


@dataclass(frozen=True)
class Style:
    aspect: float
    colors: tuple  # pairs of ground and ink
    lettering: tuple[float, float] = (0.14, 0.86)  # its top and bottom, as shares of the height
    heading: tuple[float, float] | None = None  # the same, of a second line
    band: str = ""  # a blue one, at the "side" or the "top"
    scenic: bool = False  # with a picture behind the lettering, a slogan and stickers


ON_WHITE = ((WHITE, BLACK), (WHITE, NAVY), (WHITE, NAVY), (WHITE, RED), (WHITE, GREEN), (WHITE, BLUE))
NORTH_AMERICAN = Style(2.0, (*ON_WHITE, *ON_WHITE, (YELLOW, NAVY), (NAVY, WHITE), (GREEN, WHITE), (BLACK, YELLOW)),
                       (0.3, 0.78), (0.07, 0.21), scenic=True)  # fmt: skip
STYLES = (
    *[NORTH_AMERICAN] * 6,
    *[Style(4.6, (*[(WHITE, BLACK)] * 4, (YELLOW, BLACK), (WHITE, RED)), band="side")] * 2,  # European
    Style(4.6, ((WHITE, BLACK), (YELLOW, BLACK), (BLACK, WHITE))),  # older European, Indian and Korean
    Style(3.1, (*[(GREY, BLACK)] * 3, (RED, WHITE)), (0.36, 0.88), (0.1, 0.23)),  # older Brazilian
    Style(3.1, ON_WHITE, (0.33, 0.88), (0.06, 0.18), band="top"),  # Mercosur
    Style(3.1, ((BLUE, WHITE), (MINT, BLACK), (YELLOW, BLACK), (BLACK, WHITE), *ON_WHITE[:2])),  # Chinese, Australian
    Style(1.8, ((WHITE, GREEN), (WHITE, BLACK), (YELLOW, BLACK)), (0.45, 0.92), (0.08, 0.38)),  # Japanese, and square
)


@functools.cache
def _glyph(character, font):
    image = Image.new("L", (22, 26))
    face = ImageFont.truetype(font, 32) if font else ImageFont.load_default(34)
    ImageDraw.Draw(image).text((11, 25), character, 255, face, "ms")
    return np.asarray(image)


def _write(image, color, rows, margins, count):
    characters, font = random.choices(string.ascii_uppercase + 3 * string.digits, k=count), random.choice(FONTS)
    if random.random() < 0.7:
        characters.insert(random.randint(2, 4), random.choice("  -·"))
    ink = Image.fromarray(np.hstack([_glyph(character, font) for character in characters]))
    x0, x1 = round(margins[0] * image.width), round((1 - margins[1]) * image.width)
    y0, y1 = (round((row + random.uniform(-0.02, 0.02)) * HEIGHT) for row in rows)
    image.paste(color, (x0, y0), ink.resize((x1 - x0, max(y1 - y0, 2)), Image.Resampling.BILINEAR))


def _any_color():
    return tuple(random.choices(range(256), k=3))


def draw_plate():
    """RGB [HEIGHT, W, 3]."""
    style = random.choice(STYLES)
    ground, ink = random.choice(style.colors)
    image = Image.new("RGB", (round(style.aspect * HEIGHT), HEIGHT), ground)
    if style.scenic and random.random() < 0.7:
        tints = GENERATOR.integers(0, 256, (random.randint(2, 5), random.choice((1, 1, 4)), 3), np.uint8)
        image = Image.blend(image, Image.fromarray(tints).resize(image.size), random.uniform(0.1, 0.5))
    draw, width, margin = ImageDraw.Draw(image), image.width, random.uniform(0.03, 0.1)
    if style.band:
        draw.rectangle((0, 0, 0.085 * width, HEIGHT) if style.band == "side" else (0, 0, width, 0.22 * HEIGHT), BLUE)
    if style.heading:
        _write(image, random.choice((ink, ink, _any_color())), style.heading, (0.24, 0.24), random.randint(4, 10))
    if style.scenic:
        _write(image, random.choice((ink, ground, _any_color())), (0.85, 0.94), (0.18, 0.18), 14)
        for x in random.sample((2, width - 11), random.randint(0, 2)):
            draw.rectangle((x, 2, x + 8, 7), _any_color())
    _write(image, ink, style.lettering, (0.11 if style.band == "side" else margin, margin), random.randint(5, 7))
    if random.random() < 0.6:
        draw.rounded_rectangle((0, 0, width - 1, HEIGHT - 1), 3, None, random.choice((ink, BLACK, GREY)))
    return np.asarray(image)
