"""Image files that the tests draw."""

import base64
import io
import struct
import zlib

import numpy as np
from PIL import Image, ImageDraw


def noise(mode="RGB", size=(61, 37), seed=0):
    bands = np.random.default_rng(seed).integers(0, 256, (Image.getmodebands(mode), size[1], size[0]), np.uint8)
    return Image.merge(mode, [Image.fromarray(band) for band in bands])


def shape(name, colour, size=(480, 360)):
    """A circle, square or triangle in the middle of a white picture."""
    picture = Image.new("RGB", size, "white")
    circle = (size[0] / 2, size[1] / 2, min(size) * 0.4)
    if name == "circle":
        ImageDraw.Draw(picture).circle(circle[:2], circle[2], colour)
    else:
        ImageDraw.Draw(picture).regular_polygon(circle, {"triangle": 3, "square": 4}[name], fill=colour)
    return picture


def encoded(picture, format="PNG", **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def png(width, height, rows=b"", depth=8, colour_type=2, interlace=0):
    """A PNG file with any header, for what Pillow does not write. Each of `rows` starts with its filter's byte."""
    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlace)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def as_base64(file):
    return base64.b64encode(file).decode()


def data_url(file, media_type="image/png"):
    return f"data:{media_type};base64,{as_base64(file)}"
