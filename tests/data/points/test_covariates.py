import pytest

from manijax.data import DataError, read_points


def table(cells):
    return "\n".join(["lat,lon,g", *(f'{10 + k},20,"{cell}"' for k, cell in enumerate(cells))])


@pytest.mark.parametrize(
    "cells",
    [
        ["1/17/2024", "1/18/2024"],
        ["2024-01-17", "2024-01-18"],
        ["12%", "13%"],
        ["<0.5", "low"],
        ["1", "2", "TS"],
        [f"Jan {day}" for day in range(1, 31)],
    ],
)
def test_numbers_that_do_not_parse_are_categories_only_if_asked(file, cells):
    path = file(table(cells))
    with pytest.raises(DataError, match="--categories g"):
        read_points(path, given="g")
    assert read_points(path, categories="g").given["g"].tolist() == cells


def test_a_word_may_mark_missing_numbers(file, caplog):
    read = read_points(file(table(["5", "M", "M", "M"])), given="g", missing="M")
    assert read.given["g"].tolist() == [5] and "3 row(s) with no number for g (M)" in caplog.text


def test_a_mark_may_be_for_one_column(file):
    path = file("lat,lon,g\n10,99,5\n11,20,99")
    assert read_points(path, given="g", missing="g=99").rows.tolist() == [True, False]


def test_categories_that_look_the_same_are_one(file):
    cells = ["São Tomé", "Sa\u0303o\xa0Tome\u0301"]
    assert read_points(file(table(cells)), given="g").given["g"].tolist() == ["São Tomé"] * 2
