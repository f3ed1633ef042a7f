import gzip

import numpy as np
import pytest
import torch

import vecmarl
from tests.helpers import assert_same, play
from vecmarl.envs.rideshare import policies
from vecmarl.envs.rideshare.demand import schedules as schedule

ROWS = [[0, -1, 1, 2, 3, 4, 5], [2, -1, 9, 0, 0, 9, -12], [0, -1, 5, 5, 5, 5, 1000]]
HEADER = "time,env,y,x,dest_y,dest_x,fare\n"
CLEAN = HEADER + "".join(",".join(map(str, row)) + "\n" for row in ROWS)


def columns(order):
    return "".join(
        ",".join(line.split(",")[i] for i in order) + "\n" for line in CLEAN.splitlines()
    )


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned by spaces": CLEAN.replace(",", "   "),
    "capitals": CLEAN.upper(),
    "names in words": CLEAN.replace("dest_", "Dest "),
    "stray spaces": CLEAN.replace(",", " ,  ").replace("\n", " \n "),
    "other order": columns([6, 3, 2, 0, 5, 4, 1]),
    "no env": columns([0, 2, 3, 4, 5, 6]),
    "title": 'Monday: time, env and fare of "all\n,,,\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,,\n"),
    "decimals": CLEAN.replace(",5\n", ",5.0\n").replace("1000", "1.00E+03"),
    "decimal commas": CLEAN.replace(",", ";").replace(";5\n", ";5,00\n"),
    "windows": "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "more columns": "".join(f"{i or ''},{line},note,\n" for i, line in enumerate(CLEAN.split())),
    "joined files": CLEAN.replace("-12\n", "-12\n" + HEADER),
    "joined files with marks": "\ufeff" + CLEAN.replace("-12\n", "-12\n\ufeff" + HEADER),
    "note of two lines": CLEAN.replace("fare", "fare,note").replace(",5\n", ',5,"a, b\nc"\n'),
    "comment": CLEAN + "# the end\n",
}


def episode(source):
    return play(vecmarl.make("rideshare", 2, 0, schedule=source), 8, policies.pooling)


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_plays_the_clean_episode(form, tmp_path):
    path = tmp_path / "day.csv"
    path.write_bytes(SAVED[form].encode())
    assert_same(episode(path), episode(ROWS))


@pytest.mark.parametrize("convert", [np.array, torch.tensor, lambda rows: np.array(rows, float)])
def test_arrays_and_tensors_play_the_same_episode(convert):
    assert_same(episode(convert(ROWS)), episode(ROWS))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("-12", "4.5"), "row 3, column 'fare'.*cents"),
        ("title\n\n" + CLEAN.replace("-12", "lots"), "row 5, column 'fare'.*not a plain number"),
        (CLEAN.replace("-12", ""), "row 3, column 'fare'.*empty"),
        (CLEAN.replace(",-12", ""), "row 3, column 'fare'.*empty"),
        (CLEAN.replace("\n2,", "\n#N/A,"), "row 3, column 'time'"),
        (CLEAN.replace("-12", "nan"), "row 3, column 'fare'"),
        (CLEAN.replace("-12", "1e30"), "row 3, column 'fare'.*too large"),
        (CLEAN.replace("-12", "3000000000"), "row 3, column 'fare'.*limit"),
        (CLEAN.replace("1000", "1.000"), "row 4, column 'fare'.*thousands"),
        (CLEAN.replace("1000", "1,000"), "row 4 has too many cells"),
        (CLEAN.replace("9,0,0,9", "9,0,0,10"), "row 3, column 'dest_x'.*outside the grid"),
        (CLEAN.replace("fare", "price"), "the column 'fare' is missing"),
        (CLEAN.replace("env", "env_id"), "the column 'env' is missing"),
        (CLEAN.replace("fare", "fare,x"), "the column 'x' appears twice"),
        (CLEAN.replace("fare", "fare,note").replace(",5\n", ',5,"open\n'), "quote"),
        (CLEAN.removeprefix(HEADER), "'time' is missing"),
        (CLEAN.encode("utf-16").decode("latin-1"), "UTF-8"),
        ("", "no header"),
    ],
)
def test_a_bad_file_is_named_with_its_row_and_column(text, message, tmp_path):
    path = tmp_path / "day.csv"
    path.write_text(text, encoding="latin-1")
    with pytest.raises(ValueError, match=f"day.csv.*{message}"):
        vecmarl.make("rideshare", schedule=str(path))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([ROWS[0], [0, -1, 1, 2, 3, 4]], "row 1"),
        ([ROWS[0], [0, -1, 1, 2, 3, 4, 0.5]], "row 1, column 'fare'.*cents"),
        ([[0, -1, -1, 2, 3, 4, 5]], "row 0, column 'y'.*outside"),
        ([[float("nan"), -1, 1, 2, 3, 4, 5]], "row 0, column 'time'"),
    ],
)
def test_bad_rows_are_named(rows, message):
    with pytest.raises(ValueError, match=rf"schedules\[1\].*{message}"):
        vecmarl.make("rideshare", schedules=[ROWS, rows])


@pytest.mark.parametrize("option", ["schedule", "schedules"])
@pytest.mark.parametrize("value", [torch.tensor(2), np.array(2), 2, [torch.tensor(2)]])
def test_a_lone_number_is_refused_by_the_name_of_its_option(option, value):
    with pytest.raises((TypeError, ValueError), match=rf"^{option}(\[0\])? must be"):
        vecmarl.make("rideshare", **{option: value})


def test_a_compressed_file_plays_the_clean_episode(tmp_path):
    (tmp_path / "day.csv.gz").write_bytes(gzip.compress(SAVED["title"].encode()))
    assert_same(episode(tmp_path / "day.csv.gz"), episode(ROWS))


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_an_oversized_file_is_refused(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, limit, 10)
    (tmp_path / "day.csv").write_text(CLEAN * 40)
    with pytest.raises(ValueError, match="limit"):
        vecmarl.make("rideshare", schedule=tmp_path / "day.csv")


def test_rows_that_never_fire_are_counted_in_one_warning():
    idle = [[-1, -1, 0, 0, 0, 0, 1], [101, -1, 0, 0, 0, 0, 1], [0, 2, 0, 0, 0, 0, 1]]
    with pytest.warns(UserWarning, match="3 of the schedule's 6 rows") as caught:
        vecmarl.make("rideshare", 2, schedule=ROWS + idle)
    assert len(caught) == 1
