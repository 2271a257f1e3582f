import json

import numpy as np
import pytest
from PIL import Image

from manijax.data import DataError, read_photographs
from tests.data.images.scenes import POSES, centres, write_scene


@pytest.mark.parametrize(
    ("images", "suffix"),
    [
        ("rgb", ""),
        ("gray", ""),
        ("rgb_cam1", ""),
        ("gray_cam2", "_cam2"),
        ("rgb", "_rgb"),
        ("gray1", "_gray1"),
    ],
)
def test_each_instance_gets_its_own_crop(tmp_path, images, suffix, caplog):
    found = read_photographs(write_scene(tmp_path, images=images, suffix=suffix))
    assert list(found.objects) == ["1", "1", "2"] and "left out 1 object" in caplog.text
    assert set(found.names) == {f"{images}/000007.png"}
    np.testing.assert_allclose(found.poses, POSES[:3], atol=1e-9)
    np.testing.assert_array_equal(centres(found), 200 * np.eye(3))
    assert np.isfinite(found.cameras).all()
    first = read_photographs(tmp_path, objects=[1])
    np.testing.assert_array_equal(centres(first), 200 * np.eye(3)[:2])
    np.testing.assert_allclose(first.poses, POSES[:2], atol=1e-9)


def test_each_stream_keeps_its_own_images(tmp_path):
    write_scene(tmp_path, 100, "gray1", "_gray1")
    write_scene(tmp_path, 200, "gray2", "_gray2")
    assert list(centres(read_photographs(tmp_path, objects=[2]))[:, 2]) == [100, 200]
    chosen = read_photographs(tmp_path, "scene_gt_gray2.json", objects=[2])
    assert list(centres(chosen)[:, 2]) == [200]
    (tmp_path / "own.csv").write_text("image,obj_id,qx,qy,qz,qw\n7,2,0,0,0,1\n")
    with pytest.raises(DataError, match="may be .*gray1.* or .*gray2"):
        read_photographs(tmp_path, "own.csv")
    (tmp_path / "own.csv").write_text("image,obj_id,qx,qy,qz,qw\ngray1/000007.png,2,0,0,0,1\n")
    assert centres(read_photographs(tmp_path, "own.csv"))[0, 2] == 100


def test_a_data_set_has_scenes_and_symmetries(tmp_path):
    for k, level in ((1, 100), (2, 200)):
        write_scene(tmp_path / "test" / f"{k:06}", level)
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
    assert list(centres(read_photographs(tmp_path / "test", results))[:, 2]) == [200, 100]
    one = read_photographs(tmp_path / "test/000001", results)
    assert centres(one).max() == 100 and np.allclose(one.poses, POSES[1:2])
    with pytest.raises(DataError, match="does not say which it is"):
        read_photographs((tmp_path / "test/000001").rename(tmp_path / "test/mine"), results)
    write_scene(tmp_path / "train/000001")
    with pytest.raises(DataError, match="several splits"):
        read_photographs(tmp_path)


def test_rounded_rotations_are_mended_and_reflections_refused(scene, caplog):
    entries = [{"obj_id": 5, "cam_R_m2c": (1.002 * POSES[0]).ravel().tolist()}]
    entries.append({"obj_id": 6, "cam_R_m2c": [1, 0, 0, 0, 1, 0, 0, 0, -1]})
    (scene / "scene_gt.json").write_text(json.dumps({"7": entries}))
    (scene / "scene_gt_info.json").unlink()
    np.testing.assert_allclose(read_photographs(scene, objects=[5]).poses, POSES[:1], atol=1e-9)
    assert "nearest rotation in 1 row" in caplog.text and "whole frames" in caplog.text
    with pytest.raises(DataError, match="image 7: the matrix is a reflection"):
        read_photographs(scene, objects=[6])
    with pytest.raises(DataError, match="shows no object 9"):
        read_photographs(scene, objects=[9])


def test_instances_without_boxes_are_refused(scene):
    (scene / "scene_gt_info.json").unlink()
    with pytest.raises(DataError, match="several instances.*scene_gt_info.json"):
        read_photographs(scene)


def test_moved_poses_get_the_scenes_camera(scene, tmp_path):
    wanted = read_photographs(scene)
    moved = (scene / "scene_gt.json").rename(tmp_path / "train.json")
    np.testing.assert_array_equal(read_photographs(scene, moved).rays, wanted.rays)


def test_a_resized_scene_is_refused_until_its_size_is_given(scene):
    wanted = read_photographs(scene)
    image = scene / "rgb/000007.png"
    Image.open(image).reduce(2).save(image)
    with pytest.raises(DataError, match=r"60×40 pixels: if they were resized, give image_size="):
        read_photographs(scene)
    found = read_photographs(scene, image_size=(120, 80))
    np.testing.assert_array_equal(centres(found), 200 * np.eye(3))
    np.testing.assert_allclose(found.rays, wanted.rays, atol=1e-12)
    with pytest.raises(DataError, match="another shape than 120×120"):
        centres(read_photographs(scene, image_size=(120, 120)))


def test_what_is_not_read_is_named(scene):
    fisheye = {"cam_model": {"projection_model_type": "CameraModelType.FISHEYE624"}}
    (scene / "scene_camera.json").write_text(json.dumps({"7": fisheye}))
    with pytest.raises(DataError, match=r"cam_model \(CameraModelType.FISHEYE624\) in place of"):
        read_photographs(scene)
    for file, name in (
        ("transforms.json", "NeRF"),
        ("labels.json", "COCO"),
        ("images.bin", "COLMAP"),
    ):
        (scene / file).write_text(json.dumps({"annotations": []}))
        with pytest.raises(DataError, match=f"is a {name}"):
            read_photographs(scene, file)
        (scene / file).unlink()
    (scene / "scene_gt.json").rename(scene / "scene_gt.yml")
    with pytest.raises(DataError, match="BOP's old YAML"):
        read_photographs(scene)
    (scene / "scene_gt.yml").unlink()
    (scene / "sparse/0").mkdir(parents=True)
    with pytest.raises(DataError, match="sparse: is a COLMAP model"):
        read_photographs(scene)


def test_lmo(public_data):
    found = read_photographs(public_data / "lmo")
    assert len(set(found.paths)) == 200 and len(set(found.objects)) == 8
    assert len(found.symmetries["10"][0]) == 2 and found.visible.min() > 0
    scene_gt = json.loads((public_data / "lmo/test/000002/scene_gt.json").read_text())
    place = np.array(scene_gt["3"][1]["cam_t_m2c"])
    assert found.rays[1, :, 2] @ place / np.linalg.norm(place) > np.cos(np.radians(1))
