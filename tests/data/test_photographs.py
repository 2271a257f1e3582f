import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from manijax.data import DataError, ImageFiles, Photographs, read_image_poses, read_photographs

POSES = Rotation.random(4, rng=0).as_matrix()
K = np.array([[100.0, 0, 60], [0, 120, 40], [0, 0, 1]])
BOXES = [[10, 10, 20, 10], [80, 50, 10, 20], [50, 30, 10, 10], [-1, -1, -1, -1]]


def scene(folder, level=200, images="rgb", sensor=""):
    """Two instances of object 1, one of object 2, and one of object 1 that is hidden."""
    (folder / images).mkdir(parents=True)
    pixels = np.zeros((80, 120, 3), np.uint8)
    for k, (x, y, w, h) in enumerate(BOXES[:3]):
        pixels[y : y + h, x : x + w, k] = level
    Image.fromarray(pixels).save(folder / images / "000007.png")
    entries = [{"obj_id": k, "cam_R_m2c": r.ravel().tolist()} for k, r in zip((1, 1, 2, 1), POSES)]
    infos = [{"bbox_obj": box, "visib_fract": v} for box, v in zip(BOXES, (1, 0.4, 1, 0))]
    files = {"gt": entries, "gt_info": infos, "camera": {"cam_K": K.ravel().tolist()}}
    for name, content in files.items():
        (folder / f"scene_{name}{sensor}.json").write_text(json.dumps({"7": content}))
    return folder


@pytest.mark.parametrize(
    ("images", "sensor"), [("rgb", ""), ("gray", ""), ("rgb_cam1", ""), ("gray_cam2", "_cam2")]
)
def test_each_instance_gets_its_own_crop(tmp_path, images, sensor, caplog):
    found = read_photographs(scene(tmp_path, images=images, sensor=sensor))
    assert list(found.objects) == ["1", "1", "2"] and "left out 1 object" in caplog.text
    assert set(found.names) == {f"{images}/000007.png"}
    np.testing.assert_allclose(found.poses, POSES[:3], atol=1e-9)
    np.testing.assert_array_equal(found.crops(15)[:][:, 7, 7], 200 * np.eye(3))
    crops, poses = read_image_poses(tmp_path, object_id=1, size=15)
    np.testing.assert_array_equal(crops[:][:, 7, 7], 200 * np.eye(3)[:2])
    np.testing.assert_allclose(poses, POSES[:2], atol=1e-9)


def test_a_crop_keeps_its_aspect_and_looks_along_its_ray(tmp_path):
    found = read_photographs(scene(tmp_path))
    aim = np.linalg.solve(K, [19.5, 14.5, 1])
    np.testing.assert_allclose(found.rays[0, :, 2], aim / np.linalg.norm(aim), atol=1e-9)
    assert Rotation.from_matrix(found.rays[0]).as_rotvec()[2] == pytest.approx(0, abs=1e-9)
    plain = Photographs(found.paths, boxes=found.boxes)
    np.testing.assert_array_equal(plain.rays[0], np.eye(3))
    for size, width in ((48, 40), (12, 10)):
        red = plain.crops(size)[0][..., 0] / 200
        assert red.sum(1).max() == pytest.approx(width, abs=0.5)
        assert red.sum(0).max() == pytest.approx(width / 2, abs=0.5)
    # Pixels that are not square become so.
    blue = found.crops(48)[2][..., 2] / 200
    assert blue.sum(1).max() / blue.sum(0).max() == pytest.approx(1.2, abs=0.03)
    with pytest.raises(DataError, match="a box lies outside"):
        Photographs(found.paths, boxes=found.boxes + [900, 0, 0, 0]).crops(16)[0]


def test_a_data_set_has_scenes_and_symmetries(tmp_path):
    for k, level in ((1, 100), (2, 200)):
        scene(tmp_path / "test" / f"{k:06}", level)
    (tmp_path / "models").mkdir()
    models = {"1": {"symmetries_continuous": [{"axis": [0, 1, 0], "offset": [0, 0, 0]}]}}
    models["2"] = {"symmetries_discrete": [np.diag([-1, -1, 1, 1]).ravel().tolist()]}
    (tmp_path / "models/models_info.json").write_text(json.dumps(models))
    found = read_photographs(tmp_path, objects=[2])
    assert list(found.sequences) == ["000001", "000002"]
    np.testing.assert_array_equal(found.symmetries["1"][1], [[0, 1, 0]])
    np.testing.assert_array_equal(found.symmetries["2"][0], [np.eye(3), np.diag([-1, -1, 1])])
    assert list(read_photographs(tmp_path, frames=slice(1, None)).sequences) == ["000002"] * 3

    rows = (f"{k},7,2,1,{' '.join(map(str, POSES[k].ravel()))},0 0 1,-1" for k in (2, 1))
    results = tmp_path / "results.csv"
    results.write_text("\n".join(["scene_id,im_id,obj_id,score,R,t,time", *rows]))
    assert list(read_photographs(tmp_path / "test", results).crops(15)[:][:, 7, 7, 2]) == [200, 100]
    images, poses = read_image_poses(tmp_path / "test/000001", results)
    assert images[:].max() == 100 and np.allclose(poses, POSES[1:2])
    with pytest.raises(DataError, match="does not say which it is"):
        read_image_poses((tmp_path / "test/000001").rename(tmp_path / "test/mine"), results)
    scene(tmp_path / "train/000001")
    with pytest.raises(DataError, match="several splits"):
        read_photographs(tmp_path)


def test_instances_without_boxes_are_refused(tmp_path):
    (scene(tmp_path) / "scene_gt_info.json").unlink()
    for read in (read_photographs, lambda folder: read_image_poses(folder, object_id=1)):
        with pytest.raises(DataError, match="several instances.*scene_gt_info.json"):
            read(tmp_path)


def test_a_table_may_give_boxes_cameras_objects_and_sequences(tmp_path):
    wanted = read_photographs(scene(tmp_path))
    header = "image,qx,qy,qz,qw,bbox_x,bbox_y,bbox_w,bbox_h,fx,fy,cx,cy,object,sequence"
    cells = np.c_[Rotation.from_matrix(POSES).as_quat(), BOXES, [[100, 120, 60, 40]] * 4][:3]
    rows = (f"rgb\\000007.png,{','.join(map(str, row))},mug,monday" for row in cells)
    (tmp_path / "own.csv").write_text("\n".join([header, *rows]))
    found = read_photographs(tmp_path, tmp_path / "own.csv")
    np.testing.assert_array_equal(found.crops(16)[:], wanted.crops(16)[:])
    np.testing.assert_allclose(found.poses, wanted.poses, atol=1e-9)
    assert (found.objects[0], found.sequences[0]) == ("mug", "monday")


def test_a_detectors_boxes_and_moved_poses_get_the_scenes_camera(tmp_path):
    wanted = read_photographs(scene(tmp_path / "scene"))
    (tmp_path / "found.csv").write_text("image,xmin,ymin,xmax,ymax\n7,80,50,90,70\n")
    found = read_photographs(tmp_path / "scene", tmp_path / "found.csv", posed=False)
    np.testing.assert_array_equal(found.crops(16).windows, wanted[1].crops(16).windows)
    moved = (tmp_path / "scene/scene_gt.json").rename(tmp_path / "train.json")
    np.testing.assert_array_equal(read_photographs(tmp_path / "scene", moved).rays, wanted.rays)
    (tmp_path / "scene/poses.csv").write_text("image,bbox_x,bbox_y,bbox_w,bbox_h\n7,.5,.5,.2,.3")
    with pytest.raises(DataError, match="must be in pixels"):
        read_photographs(tmp_path / "scene", posed=False)


def test_file_names_beat_numbers_and_a_number_must_mean_one_file(tmp_path):
    for name in ("0.png", "1.png", "1.jpg"):
        Image.new("RGB", (2, 2)).save(tmp_path / name)
    (tmp_path / "poses.csv").write_text("frame,photo,qx,qy,qz,qw\n0,1.png,0,0,0,1\n1,0.png,0,0,0,1")
    assert list(read_photographs(tmp_path).names) == ["1.png", "0.png"]
    with pytest.raises(DataError, match="may be .*1.jpg or .*1.png"):
        read_photographs(tmp_path, columns="image=frame")


def deep_png(path, pixels):
    """Pillow cannot write 16-bit colour."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    parts = chunk(b"IHDR", header), chunk(b"IDAT", rows), chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))


@pytest.mark.parametrize("white", [1023, 4095, 65535])
def test_deep_images_are_scaled(tmp_path, white):
    levels = np.array([[0, 51], [204, 255]])
    deep = np.rint(levels * white / 255).astype(np.uint16)
    Image.fromarray(deep).save(tmp_path / "grey.png")
    Image.fromarray(np.float32(levels / 255)).save(tmp_path / "float.tif")
    deep_png(tmp_path / "colour.png", np.stack([deep, deep.T, deep], -1))
    files = [tmp_path / name for name in ("grey.png", "float.tif", "colour.png")]
    np.testing.assert_array_equal(ImageFiles(files, 2)[:][..., 1], [levels, levels, levels.T])
    hot = np.tile(deep, (32, 32))
    hot[0, 0] = 65535
    Image.fromarray(hot).save(files[0])
    assert ImageFiles(files, 64)[0][1, 0, 0] == 204


def test_images_are_upright_opaque_and_whole(tmp_path):
    upright = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / "phone.png", exif=exif)
    ink = np.zeros((4, 4, 4), np.uint8)
    ink[1, :, 3] = 255
    Image.fromarray(ink).save(tmp_path / "ink.png")
    Image.new("RGB", (4, 2), "white").save(tmp_path / "wide.png")
    (tmp_path / "._ink.png").write_bytes(b"a Mac's notes")
    ink, phone, wide = read_photographs(tmp_path, posed=False).crops(4)[:]
    np.testing.assert_array_equal(phone, upright)
    assert list(ink[:2, 0, 0]) == [128, 0] and list(wide[:, 0, 0]) == [0, 255, 255, 0]
    (tmp_path / "phone.png").write_bytes((tmp_path / "phone.png").read_bytes()[:-40])
    with pytest.raises(DataError, match="phone.png: cannot be read"):
        ImageFiles([tmp_path / "phone.png"])[0]


def test_lmo(public_data):
    found = read_photographs(public_data / "lmo")
    assert len(set(found.paths)) == 200 and len(set(found.objects)) == 8
    assert len(found.symmetries["10"][0]) == 2 and found.visible.min() > 0
    scene_gt = json.loads((public_data / "lmo/test/000002/scene_gt.json").read_text())
    place = np.array(scene_gt["3"][1]["cam_t_m2c"])
    assert found.rays[1, :, 2] @ place / np.linalg.norm(place) > np.cos(np.radians(1))
