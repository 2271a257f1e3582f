import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from manijax.data import DataError, ImageFiles, read_photographs
from tests.data.images.scenes import exif

LEVELS = np.array([[0, 51], [204, 255]])


def write_deep_colour(path, pixels):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, data):
        checksum = struct.pack(">I", zlib.crc32(kind + data))
        return struct.pack(">I", len(data)) + kind + data + checksum

    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    parts = chunk(b"IHDR", header), chunk(b"IDAT", rows), chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_deep_images_are_scaled_by_their_bit_depth(tmp_path, bits):
    deep = np.rint(LEVELS * (2**bits - 1) / 255).astype(np.uint16)
    files = [tmp_path / "grey.png", tmp_path / "colour.png"]
    Image.fromarray(deep).save(files[0])
    write_deep_colour(files[1], np.stack([deep, deep.T, deep], -1))
    stated = {} if bits == 16 else {"bit_depth": bits}
    if stated:
        with pytest.raises(DataError, match=f"give bit_depth={bits} if"):
            ImageFiles(files, 2)[:]
    np.testing.assert_array_equal(ImageFiles(files, 2, **stated)[:][..., 1], [LEVELS, LEVELS.T])
    with pytest.raises(DataError, match=f"white is 255: .* bit_depth={bits}"):
        ImageFiles(files, 2, bit_depth=8)[:]
    hot = np.tile(deep, (32, 32))
    hot[0, 0] = 65535
    Image.fromarray(hot).save(files[0])
    assert ImageFiles(files, 64, **stated)[0][1, 0, 0] == 204


def test_floats_are_shares_of_white(tmp_path):
    path = tmp_path / "float.tif"
    Image.fromarray(np.float32(LEVELS / 255)).save(path)
    np.testing.assert_array_equal(ImageFiles([path], 2)[0][..., 1], LEVELS)
    Image.fromarray(np.float32(LEVELS)).save(path)
    with pytest.raises(DataError, match="bit_depth=8"):
        ImageFiles([path], 2)[0]
    np.testing.assert_array_equal(ImageFiles([path], 2, bit_depth=8)[0][..., 1], LEVELS)


def test_a_set_has_one_scale(tmp_path):
    for brightest in (16000, 17000):
        Image.fromarray(np.uint16([[8000, brightest], [0, 0]])).save(tmp_path / f"{brightest}.png")
    found = read_photographs(tmp_path, posed=False)
    assert list(found.crops(2)[:][:, 0, 0, 0]) == [31, 31]
    assert found[:1].crops(2)[0][0, 0, 0] == 31
    stated = read_photographs(tmp_path, posed=False, bit_depth=15)
    assert list(stated.crops(2)[:][:, 0, 0, 0]) == [62, 62]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_are_upright_as_pillow_turns_them(tmp_path, orientation):
    pixels = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    Image.fromarray(pixels).save(tmp_path / "phone.png", exif=exif(orientation))
    Image.fromarray(pixels).save(tmp_path / "scan.tif", exif=exif(orientation))
    Image.fromarray(pixels[..., 0] * np.uint16(257)).save(
        tmp_path / "thermal.png", exif=exif(orientation)
    )
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "phone.png")))
    found = read_photographs(tmp_path, posed=False, bit_depth=16).crops(4)[:]
    np.testing.assert_array_equal(found[..., 0], [upright[..., 0]] * 3)


def test_a_whole_image_is_never_read_as_it_is_stored(tmp_path):
    """Or else a model fitted so would be shown other pictures by a later command."""
    Image.new("RGB", (4, 2)).save(tmp_path / "phone.png", exif=exif(6))
    with pytest.raises(DataError, match="a whole image is turned upright"):
        read_photographs(tmp_path, posed=False, exif="ignore").crops(4)[:]


def test_images_are_opaque_and_whole(tmp_path):
    ink = np.zeros((4, 4, 4), np.uint8)
    ink[1, :, 3] = 255
    Image.fromarray(ink).save(tmp_path / "ink.png")
    Image.new("RGB", (4, 2), "white").save(tmp_path / "wide.png")
    (tmp_path / "._ink.png").write_bytes(b"a Mac's notes")
    ink, wide = read_photographs(tmp_path, posed=False).crops(4)[:]
    assert list(ink[:2, 0, 0]) == [128, 0] and list(wide[:, 0, 0]) == [0, 255, 255, 0]
    (tmp_path / "ink.png").write_bytes((tmp_path / "ink.png").read_bytes()[:-30])
    with pytest.raises(DataError, match="ink.png: cannot be read"):
        ImageFiles([tmp_path / "ink.png"])[0]


def test_a_photograph_in_another_format_is_not_passed_over(tmp_path):
    Image.new("RGB", (2, 2)).save(tmp_path / "a.jpg")
    (tmp_path / "a.dng").touch()
    assert len(read_photographs(tmp_path, posed=False)) == 1
    (tmp_path / "b.HEIC").touch()
    with pytest.raises(DataError, match="b.HEIC: is a HEIC file"):
        read_photographs(tmp_path, posed=False)
