import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import manijax
from manijax import data, pose, train
from manijax.cli import main
from manijax.pose import conventions, symmetries
from manijax.pose.splitting import hold_out
from tests.pose import photos

KNOWN, NEW = photos.poses(160, 0), photos.poses(192, 1)


def run(*words):
    main(["pose", *map(str, words)])


def degrees(a, b):
    return np.degrees(Rotation.from_matrix(a.mT @ b).magnitude())


def written(path):
    table = pd.read_csv(path)
    return table, Rotation.from_quat(
        table[["qx", "qy", "qz", "qw"]].to_numpy(copy=True)
    ).as_matrix()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One fit, of poses that take the camera to the object. Its backbone is then deleted."""
    home = tmp_path_factory.mktemp("pose")
    photos.folder(home / "known", KNOWN, KNOWN.mT)
    photos.folder(home / "new", NEW, NEW.mT)
    tiny = ["--backbone", photos.backbone(home / "backbone"), "--size", 16, "--steps", 60]
    run("fit", home / "known", "--out", home / "model", "--convention", "opencv-inverse", *tiny)
    shutil.rmtree(home / "backbone")
    return home


def test_the_model_beats_the_nearest_image_and_its_radii_hold(home, capsys):
    run("evaluate", home / "model", home / "new", "--json")
    out, err = capsys.readouterr()
    scores = json.loads(out[out.index("{") :])
    rows = [photos.pictures(r).reshape(len(r), -1) for r in (NEW, KNOWN)]
    nearest = np.median(degrees(NEW, KNOWN[np.corrcoef(*rows)[:192, 192:].argmax(1)]))
    assert scores["nearest_pixels/median_deg"] == pytest.approx(nearest, abs=0.02)
    assert scores["model/median_deg"] < 0.65 * nearest and "fitted to" not in err
    assert 0.8 < scores["model/coverage_90"] < 0.99 and scores["model/region_coverage_90"] > 0.8
    assert not list((home / "model").glob("checkpoint*"))
    run("evaluate", home / "model", home / "known", "--frames", ":5")
    assert "fitted to 5 of these 5" in capsys.readouterr().err


def test_predictions_are_written_in_the_training_files_convention(home, tmp_path):
    out, modes, sheet = (tmp_path / name for name in ("poses.csv", "modes.csv", "sheet.png"))
    run("predict", home / "model", home / "new", "--out", out)
    table, found = written(out)
    assert list(table) == ["image", "qx", "qy", "qz", "qw", "radius_90_deg"]
    assert table.image[1] == "001.png"
    assert 0.8 < np.mean(degrees(found, NEW.mT) < table.radius_90_deg) < 0.99

    more = "--modes", modes, "--sheet", sheet
    run("predict", home / "model", home / "new/007.png", "--out", out, *more)
    assert written(out)[0].radius_90_deg[0] == pytest.approx(table.radius_90_deg[7], abs=0.02)
    assert written(modes)[0].weight[0] > 0.7 and degrees(written(modes)[1][0], found[7]) < 0.01
    assert sheet.stat().st_size > 5000


def test_a_crop_is_turned_back_by_its_ray(home, monkeypatch):
    model, shown = manijax.load(home / "model"), data.read_photographs(home / "new")[:1]
    straight = pose.predict(model, shown).poses
    # The same crop, from a box that is 45° to the right.
    aside = replace(shown, boxes=[100.5 - 8, 0.5 - 8, 16, 16], cameras=np.diag([100, 100, 1]))
    crops = shown.crops(16)
    monkeypatch.setattr(data.Photographs, "crops", lambda *_: crops)
    wanted = Rotation.from_euler("y", 45, degrees=True).as_matrix() @ straight.mT
    assert degrees(pose.predict(model, aside).poses.mT, wanted) < 0.01
    assert degrees(np.asarray(model(aside).mode()), wanted) < 0.01
    assert pose.evaluate(model, replace(aside, poses=wanted.mT)).errors_deg < 0.01


def test_a_picture_of_something_else_gets_a_wide_radius(home, tmp_path, caplog):
    noise = np.random.default_rng(0).integers(0, 255, (16, 16, 3), np.uint8)
    for name, pixels in (("noise.png", noise), ("blank.png", 0 * noise)):
        photos.Image.fromarray(pixels).save(tmp_path / name)
    found = pose.predict(manijax.load(home / "model"), data.read_photographs(tmp_path, posed=False))
    assert found.unfamiliar.all() and (found.radius_deg > 45).all() and "2 of 2" in caplog.text


@pytest.mark.parametrize("convention", conventions.CONVENTIONS)
def test_the_images_tell_the_convention(convention):
    labels, none = (
        conventions.to_file(KNOWN, convention),
        symmetries.ObjectSymmetry.of([symmetries.NONE]),
    )
    arguments = photos.pictures(KNOWN), labels, np.eye(3), none[0]
    if convention == "opencv":
        conventions.check(*arguments)
    else:
        with pytest.raises(ValueError, match=f"Give --convention {convention},"):
            conventions.check(*arguments)


def test_what_is_held_out():
    frames, objects = np.arange(320) // 2, np.arange(320) % 2
    marks = np.stack([np.arange(320)] * 2, 1)
    video, scenes = data.Photographs(frames), data.Photographs(frames, sequences=frames // 20)
    for shown, split, block in ((video, None, 2), (video, "sequence", 20), (scenes, None, 40)):
        held = hold_out(shown, objects, marks, split, 0).held.reshape(-1, block)
        assert held.mean() == 0.25 and (held.all(1) == held.any(1)).all()
    held = hold_out(video, objects, marks % 160, None, 0).held
    np.testing.assert_array_equal(held[:160], held[160:])


def test_mistakes_are_named_before_training(home, tmp_path, capsys, monkeypatch):
    def refused(*words):
        with pytest.raises(SystemExit) as stopped:
            run(*words)
        assert stopped.value.code == 2
        return capsys.readouterr().err

    monkeypatch.setattr(train, "fit", lambda *_, **__: pytest.fail("trained"))
    known = shutil.copytree(home / "known", tmp_path / "known")
    fit = "fit", known, "--out", tmp_path / "model", "--size", 16
    assert "--backbone" in refused(*fit, "--backbone", "resnet19")
    fit += "--backbone", photos.backbone(tmp_path / "backbone")
    assert "--convention opencv-inverse" in refused(*fit)
    assert "12 images or more" in refused(*fit, "--frames", ":5")
    assert "START:STOP" in refused(*fit, "--frames", "5")
    assert "already holds a model" in refused("fit", known, "--out", home / "model")
    assert "replace an input" in refused(
        "predict", home / "model", known, "--out", known / "poses.csv"
    )
    (known / "150.png").write_bytes(b"no picture")
    assert "150.png: cannot be read" in refused(*fit)
    (known / "150.png").unlink()
    assert "no image '150.png'" in refused(*fit)
