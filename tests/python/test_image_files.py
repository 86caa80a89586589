"""Decoding and resizing, against Pillow."""

import io
import struct

import numpy as np
import pytest
from conftest import Moraine
from pictures import encoded, noise, png
from PIL import Image, ImageOps

FORMATS = {"PNG": "PNG", "JPEG": "JPEG", "WEBP": "WebP", "GIF": "GIF"}


@pytest.fixture
def decode(build_dir, tmp_path):
    """Returns a file's pixels, or with `status=1` why it is refused."""

    def run(file, *resizing, status=0):
        (tmp_path / "in").write_bytes(file)
        program = Moraine(build_dir / "tests/image_to_ppm")
        result = program(tmp_path / "in", tmp_path / "out", *resizing, status=status)
        return result.stderr if status else np.array(Image.open(tmp_path / "out"))

    return run


def reference(file):
    """What the reference processors see: the picture upright, and on white."""
    picture = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    return np.array(Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB"))


FILES = {
    **{f"png-{mode}": encoded(noise(mode, (261, 257))) for mode in ["RGB", "RGBA", "L", "LA"]},
    "png-1": encoded(noise().convert("1")),
    "png-palette": encoded(noise().quantize(13), bits=4),
    "png-palette-alpha": encoded(noise("RGBA").quantize(50)),
    "png-transparent-grey": encoded(noise("L"), transparency=7),
    "png-16": png(5, 3, b"".join(b"\0" + noise(size=(10, 1), seed=y).tobytes() for y in range(3)), depth=16),
    "png-interlaced": png(2, 2, b"\0abc\0def\0ghijkl", interlace=1),
    "jpeg": encoded(noise(), "JPEG"),
    "jpeg-444-progressive": encoded(noise(), "JPEG", subsampling=0, progressive=True),
    "jpeg-grey": encoded(noise("L"), "JPEG"),
    "jpeg-cmyk": encoded(noise("CMYK"), "JPEG"),
    "webp": encoded(noise(), "WEBP"),
    "webp-alpha": encoded(noise("RGBA"), "WEBP"),
    "webp-lossless": encoded(noise("RGBA"), "WEBP", lossless=True),
    "webp-animated": encoded(ImageOps.expand(noise("RGBA"), 6), "WEBP", append_images=[noise(size=(73, 49))]),
    "gif": encoded(noise(), "GIF", interlace=False),
    "gif-interlaced-transparent": encoded(noise().quantize(9), "GIF", interlace=True, transparency=3),
    "gif-animated": encoded(noise(), "GIF", append_images=[noise(seed=1)]),
}


@pytest.mark.parametrize("name", FILES)
def test_decodes_as_pillow_does(decode, name):
    np.testing.assert_array_equal(decode(FILES[name]), reference(FILES[name]))


def test_grey_of_16_bits_keeps_its_upper_byte(decode):
    """As Pillow does for colours of 16 bits. Grey it clips at 255, which leaves a white picture."""
    samples = np.random.default_rng(0).integers(0, 1 << 16, (7, 9), np.uint16)
    np.testing.assert_array_equal(decode(encoded(Image.fromarray(samples))), np.dstack([samples >> 8] * 3))


@pytest.mark.parametrize("format", ["PNG", "JPEG", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation(decode, format, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    exif.endian = "<>"[orientation % 2]
    file = encoded(noise(), format, exif=exif)
    np.testing.assert_array_equal(decode(file), reference(file))


@pytest.mark.parametrize("filter", [(0, "BILINEAR"), (1, "BICUBIC"), (2, "LANCZOS")], ids=lambda filter: filter[1])
@pytest.mark.parametrize("size", [(333, 190), (333, 64), (40, 190), (512, 512), (100, 701), (17, 9), (1, 1)], ids=str)
def test_resizes_to_pillows_bits(decode, filter, size):
    picture = noise(size=(333, 190))
    expected = picture.resize(size, Image.Resampling[filter[1]])
    np.testing.assert_array_equal(decode(encoded(picture), *size, filter[0]), expected)


@pytest.mark.parametrize("format", FORMATS)
def test_a_cut_file_is_refused(decode, format):
    file = encoded(noise(), format)
    for length in [14, 40, len(file) // 2, len(file) - 20]:
        assert f"The {FORMATS[format]} file is cut short" in decode(file[:length], status=1)


@pytest.mark.parametrize("format", FORMATS)
def test_damaged_pixels_are_refused(decode, format):
    file = encoded(noise(), format, lossless=True)
    middle = 30 if format == "WEBP" else len(file) // 2
    damaged = file[:middle] + b"\xff\xd0" * 100 + file[middle + 200 :]
    assert f"The {FORMATS[format]} file is damaged" in decode(damaged, status=1)


def test_too_many_pixels_are_refused_from_the_header(decode):
    jpeg, gif = encoded(noise(), "JPEG"), encoded(noise(), "GIF")
    sides = jpeg.index(b"\xff\xc0") + 5
    for file in [
        png(60000, 50000),
        jpeg[:sides] + struct.pack(">HH", 50000, 60000) + jpeg[sides + 4 :],
        gif[:6] + struct.pack("<HH", 60000, 50000) + gif[10:],
    ]:
        assert "60000 x 50000 pixels, and the limit is 67108864" in decode(file, status=1)


def test_other_files_are_refused(decode):
    assert "not a PNG, JPEG, WebP or GIF" in decode(encoded(noise(), "BMP"), status=1)
    assert "empty" in decode(b"", status=1)
