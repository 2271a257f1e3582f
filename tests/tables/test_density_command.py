import contextlib
import json
import math

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

import manijax
from manijax.cli import main
from manijax.tables.encoding import CovariateEncoder

MEANS = {"north": 0, "west": 270}


def run(*words):
    main(["density", *map(str, words)])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("winds")
    rng = np.random.default_rng(0)
    sites = np.repeat(list(MEANS), 60)
    wind = (np.vectorize(MEANS.get)(sites) + np.degrees(rng.vonmises(0, 16, 120))) % 360
    pd.DataFrame({"Site": sites, "wind": wind}).to_csv(folder / "winds.csv", index=False)
    run("fit", folder / "winds.csv", "--angles", "wind", "--given", "site", "--out", folder / "m")
    return folder / "m"


def test_scores_are_near_the_true_density_and_keep_every_row(model, tmp_path, capsys):
    rows = ["a,0.1,north", "b,,west", "c,-1.5,west", "d,0.1,east", "e,3.1,north"]
    (tmp_path / "new.csv").write_text("\n".join(["id,wind (rad),site", *rows]))
    run("score", model, tmp_path / "new.csv", "--out", tmp_path / "scores.csv")
    said = capsys.readouterr()
    scores = pd.read_csv(tmp_path / "scores.csv", index_col="id")
    assert "Scored 3 of 5 rows" in said.out and "new to the model ('east'" in said.err
    assert scores.index[scores.log_prob.isna()].tolist() == ["b", "d"]
    true = stats.vonmises.logpdf([0.1, -1.5], 16, [0, -math.pi / 2])
    np.testing.assert_allclose(scores.log_prob[["a", "c"]], true, atol=0.4)
    assert scores.credibility["a"] < 0.7 and scores.credibility["e"] > 0.98


def test_samples_are_in_the_tables_own_columns_and_range(model, tmp_path):
    run("sample", model, "--count", 300, "--given", "site=north", "--out", tmp_path / "s.csv")
    drawn = pd.read_csv(tmp_path / "s.csv")
    assert list(drawn) == ["Site", "wind"] and set(drawn.Site) == {"north"} and len(drawn) == 300
    assert drawn.wind.between(0, 360).all() and 0.3 < (drawn.wind > 180).mean() < 0.7
    assert np.cos(np.radians(drawn.wind)).mean() > 0.85


def test_plot_draws_the_rows_of_its_context(model, tmp_path, capsys):
    run("plot", model, "--given", "Site=west", "--out", tmp_path / "rose.png")
    assert "at Site = west, with 60 rows" in capsys.readouterr().out
    assert np.ptp(Image.open(tmp_path / "rose.png").convert("L")) > 100


def test_weighted_angles_without_a_sign(tmp_path, capsys, monkeypatch):
    rng = np.random.default_rng(0)
    path = tmp_path / "faults.csv"
    out = tmp_path / "scores.csv"
    az = (170 + np.degrees(rng.vonmises(0, 8, 120)) / 2) % 180
    pd.DataFrame({"az": az, "km": rng.uniform(1, 2, 120)}).to_csv(path, index=False)
    model = tmp_path / "m"
    run("fit", path, "--angles", "az", "--symmetry", "axis", "--weights", "km", "--out", model)
    path.write_text("az,km\n175,3\n355,\n80,1\n")
    run("score", model, path, "--out", out)
    said = capsys.readouterr().out
    scores = pd.read_csv(out).log_prob
    true = stats.vonmises.logpdf(np.radians(10), 8)
    np.testing.assert_allclose(scores[:2], true, atol=0.3)
    assert f"{(3 * scores[0] + scores[2]) / 4:.3f} (weighted by km)" in said
    assert "1 row(s) (25.0% by weight) have a credibility above 0.99; about 1%" in said

    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    monkeypatch.setattr("manijax._core.files.replacing", contextlib.nullcontext)
    run("plot", model, path, "--out", tmp_path / "rose.png")
    (rose,) = figures[0].axes
    shares = [bar.get_height() ** 2 for bar in rose.patches if bar.get_height()]
    np.testing.assert_allclose(shares, [12.5, 37.5, 12.5, 37.5])
    turn, fit = rose.lines[0].get_data()
    assert abs(np.degrees(turn[fit.argmax()]) % 180 - 170) < 8

    path.write_text("az\n175\n")
    run("score", model, path, "--out", out, "--overwrite")
    assert "(not weighted by km)" in capsys.readouterr().out


def test_inspect_shows_the_columns_and_the_scores(model, capsys):
    main(["inspect", str(model)])
    shown = capsys.readouterr().out
    score = manijax.load(model).comparison["mixture"]["log_prob"]
    assert "angles = wind; degrees" in shown and "north, west" in shown and f"{score:.6g}" in shown
    main(["inspect", str(model), "--json"])
    assert json.loads(capsys.readouterr().out)[0]["about"]["rows"] == 120


@pytest.mark.parametrize(
    "words, cause",
    [
        ("sample MODEL --given site=east", "knows no Site 'east', only north, west"),
        ("sample MODEL --given height=3", "The model is given Site"),
        ("sample MODEL --count 0", "count"),
        ("fit TABLE --angles wind --out MODEL", "already holds a model"),
        ("score MODEL TABLE --out TABLE", "is an input"),
    ],
)
def test_mistakes(model, tmp_path, capsys, words, cause):
    paths = {"MODEL": model, "TABLE": model.parent / "winds.csv"}
    out = [] if "--out" in words else ["--out", tmp_path / "out.csv"]
    with pytest.raises(SystemExit) as stopped:
        run(*(paths.get(word, word) for word in words.split()), *out)
    assert stopped.value.code == 2 and cause in capsys.readouterr().err


def test_the_rows_to_draw_share_the_category_and_are_near_in_number():
    given = {"depth": np.arange(30.0), "kind": np.array(["a", "b", "b"] * 10)}
    encoder = CovariateEncoder.of(given)
    values = encoder.values(given, 30)
    usual = encoder.usual(values, {"depth": 0.0})
    assert usual == {"depth": 0, "kind": "b"}
    assert np.flatnonzero(encoder.alike(values, usual)).tolist() == [1, 2, 4, 5]


def test_a_model_names_no_folder(model):
    assert model.parent.name not in (model / "config.json").read_text()
