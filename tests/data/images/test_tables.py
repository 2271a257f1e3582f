import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from manijax.data import DataError, read_photographs
from tests.data.images.scenes import BOXES, POSES, centres

QUATERNIONS = Rotation.from_matrix(POSES).as_quat()


@pytest.fixture
def read(scene):
    """One of the scene's frames in a plain folder, listed with some more columns."""
    folder = scene.parent / "photos"
    folder.mkdir()
    (folder / "a.png").write_bytes((scene / "rgb/000007.png").read_bytes())

    def read_with(names, cells, **options):
        (folder / "poses.csv").write_text(f"image,qx,qy,qz,qw,{names}\na.png,0,0,0,1,{cells}\n")
        return read_photographs(folder, **options)

    return read_with


def test_rows_name_their_images(tmp_path, caplog):
    (tmp_path / "rgb").mkdir()
    rows = []
    for k, q in enumerate(QUATERNIONS):
        Image.new("L", (4, 4), 10 * k).save(tmp_path / f"rgb/{k:06}.png")
        rows.append(",".join([f"rgb/{k:06}.png", *map(str, q)]))
    (tmp_path / "poses.csv").write_text("\n".join(["image,qx,qy,qz,qw", *rows, "none.png,,,,"]))
    (tmp_path / "bare.csv").write_text("\n".join(rows))
    for found in (
        read_photographs(tmp_path),
        read_photographs(tmp_path, "bare.csv", quaternion_order="xyzw"),
    ):
        np.testing.assert_allclose(found.poses, POSES, atol=1e-9)
        assert list(found.crops(4)[np.array([3, 0])][:, 0, 0, 1]) == [30, 0]
    assert "dropped 1 row" in caplog.text
    (tmp_path / "rgb/000002.png").unlink()
    with pytest.raises(DataError, match="line 4: .* has no image"):
        read_photographs(tmp_path)


def test_an_accent_matches_however_it_is_stored(tmp_path):
    Image.new("L", (2, 2)).save(tmp_path / "cafe\u0301.png")
    (tmp_path / "poses.csv").write_text("image,qx,qy,qz,qw\ncaf\u00e9.png,0,0,0,1", "utf-8")
    assert len(read_photographs(tmp_path).crops(2)[:]) == 1


def test_an_object_has_one_name_however_its_accent_is_stored(read):
    assert read("object", "cafe\u0301", objects=["caf\u00e9"]).objects[0] == "caf\u00e9"


def test_a_table_may_give_boxes_cameras_objects_and_sequences(scene):
    wanted = read_photographs(scene)
    header = "image,qx,qy,qz,qw,bbox_x,bbox_y,bbox_w,bbox_h,fx,fy,cx,cy,object,sequence"
    cells = np.c_[QUATERNIONS, BOXES, [[100, 120, 60, 40]] * 4][:3]
    rows = (f"rgb\\000007.png,{','.join(map(str, row))},mug,monday" for row in cells)
    (scene / "own.csv").write_text("\n".join([header, *rows]))
    found = read_photographs(scene, scene / "own.csv")
    np.testing.assert_array_equal(found.crops(16)[:], wanted.crops(16)[:])
    np.testing.assert_allclose(found.poses, wanted.poses, atol=1e-9)
    assert (found.objects[0], found.sequences[0]) == ("mug", "monday")


def test_a_detectors_boxes_get_the_scenes_camera(scene, tmp_path):
    wanted = read_photographs(scene)
    (tmp_path / "found.csv").write_text("image,xmin,ymin,xmax,ymax\n7,80,50,90,70\n")
    found = read_photographs(scene, tmp_path / "found.csv", posed=False)
    np.testing.assert_array_equal(found.crops(16).windows, wanted[1].crops(16).windows)
    (scene / "scene_gt.json").unlink()
    (scene / "poses.csv").write_text("image,bbox_x,bbox_y,bbox_w,bbox_h\n7,.5,.5,.2,.3")
    with pytest.raises(DataError, match="must be in pixels"):
        read_photographs(scene, posed=False)


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        ("bbox_x,bbox_y,bbox_w,bbox_h", "80,50,10,20"),
        ("left,top,width,height", "80,50,10,20"),
        ("Left (px),Top (px),Right (px),Bottom (px)", "80,50,90,70"),
        ("x1,y1,x2,y2", "80,50,90,70"),
        ("x_center,y_center,w,h", "85,60,10,20"),
        ("box_cx,box_cy,box_width,box_height,width,height", "85,60,10,20,120,80"),
        ("width,height,xmin,ymin,xmax,ymax", "10,20,80,50,90,70"),
    ],
)
def test_a_box_whose_names_say_its_parts_is_used(read, names, cells):
    np.testing.assert_array_equal(read(names, cells).boxes, [BOXES[1]])


@pytest.mark.parametrize(
    "names",
    [
        "x,y,w,h",
        "cx,cy,width,height",
        "x0,y0,x1,y1",
        "roi_x,roi_y,roi_w,roi_h",
        "b1,b2,b3,bbox",
        "BX,BY,Width,Height",
        "l,t,r,b",
        "obj_x,obj_y,obj_w,obj_h",
        "startX,startY,endX,endY",
    ],
)
def test_columns_that_may_be_a_box_are_named(read, names):
    with pytest.raises(
        DataError, match=f"{names.split(',')[-1]} may be the object's box.*box=none"
    ):
        read(names, "80,50,10,20")
    stated = "+".join(names.split(","))
    assert list(centres(read(names, "80,50,10,20", columns=f"box={stated}"))[0]) == [0, 200, 0]
    assert list(read(names, "85,60,10,20", columns=f"centred={stated}").boxes[0]) == BOXES[1]
    assert np.isnan(read(names, "80,50,10,20", columns="box=none").boxes).all()


@pytest.mark.parametrize(
    "names",
    ["x,y,z,score,width,height", "x1,y1,x2,y2,x3,y3", "index,quality,opacity,a,width,height"],
)
def test_positions_and_key_points_are_no_box(read, names):
    assert np.isnan(read(names, "1,2,3,4,120,80").boxes).all()


def test_a_box_in_one_cell_is_named(read):
    with pytest.raises(DataError, match="bbox may be the object's box"):
        read("bbox", "80 50 10 20")


def test_a_part_of_a_camera_is_named(read):
    names = "xmin,ymin,xmax,ymax,focal_length,cx,cy"
    with pytest.raises(DataError, match="focal_length may be a part of the camera.*camera=none"):
        read(names, "80,50,90,70,100,60,40")
    assert np.isnan(read(names, "80,50,90,70,100,60,40", columns="camera=none").cameras).all()


@pytest.mark.parametrize("size", ["image_width,image_height", "width,height"])
def test_a_box_follows_its_image_when_that_is_resized(read, size):
    names = f"xmin,ymin,xmax,ymax,{size}"
    cells = "160,100,180,140,240,160"
    with pytest.raises(DataError, match=r"line 2: .*120×80.*image_size=\(240, 160\)"):
        read(names, cells)
    assert centres(read(names, cells, image_size=(240, 160)))[0, 1] == 200


def test_the_images_column_is_named_or_asked_for(tmp_path):
    for name in ("0.png", "1.png", "1.jpg"):
        Image.new("RGB", (2, 2)).save(tmp_path / name)
    rows = "qx,qy,qz,qw\n0,1.png,0,0,0,1\n1,0.png,0,0,0,1"
    (tmp_path / "poses.csv").write_text(f"frame,photo,{rows}")
    assert list(read_photographs(tmp_path).names) == ["1.png", "0.png"]
    with pytest.raises(DataError, match="may be .*1.jpg or .*1.png"):
        read_photographs(tmp_path, columns="image=frame")
    (tmp_path / "poses.csv").write_text(f"frame,Bild,{rows}")
    with pytest.raises(DataError, match="image=frame.* or .*image=Bild"):
        read_photographs(tmp_path)
