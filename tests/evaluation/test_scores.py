from manijax.evaluation import Column, ScoreTable, spaced


def test_a_table_shows_the_columns_that_its_rows_have():
    rows = {"the_model": {"error": 1.234, "holds": 0.9, "hidden": 7}, "[red]": {"error": 20}}
    columns = {
        "error": Column("error", "{:.1f}°"),
        "absent": Column("absent", "{}"),
        "holds": Column("holds", "{:.0%}"),
    }
    assert str(ScoreTable(spaced(rows), columns, "Title", "Note")).splitlines() == [
        "Title",
        "           error  holds",
        "the model   1.2°    90%",
        "[red]      20.0°",
        "Note",
    ]
    assert ScoreTable(rows, columns).metrics()["the_model/hidden"] == 7
