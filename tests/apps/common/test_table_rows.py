"""Which rows of a table are data. In the tables below, a slash between blanks ends a line."""

import itertools
import random

import pytest

from mwpy_apps.common.table import read_table
from mwpy_apps.common.table_cells import TableError, find_header

ITEMS = "name,p,w / tent,7,6 / stove,5,4 / rope,4,5"


def read(text, **options):
    """The columns with one-letter names are in use."""
    text = text.replace(" / ", "\n")
    header = find_header(text, lambda cells: (len(cells),))
    used = [at for at, name in enumerate(header.names) if len(name) == 1]
    return read_table(text, header, used, **options)


@pytest.mark.parametrize(
    "text",
    [
        "n / 1 / 2 / 3",
        "n / 3 / 2 / 1",
        "n / 2 / 3 / 5",
        "n / 0.1 / 0.2 / 0.3",
        "n / 1 / 2 / 3 / 5 / 10",
        "n / 1 / 1 / 2 / 3 / 5 / 8 / 13 / 21",
        "n / 1 / 1 / 2 / 4 / 8 / 16",
        "n / 1 / 2 / 4 / 8 / 16 / 32 / 64 / 128 / 256 / 512 / 1024",
        "n / 1024 / 512 / 256 / 128 / 64 / 32 / 16 / 8 / 4 / 2 / 1",
        "n / 10 / 20 / 50 / 100 / 200 / 500 / 1000",
        "n / 8 / 1 / 256 / 32 / 2 / 128 / 4 / 64 / 16",
        "n / 0 / 0 / 0 / 0",
        "n / 5 / 5 / 5 / 5",
        "n / -1 / 1 / 0",
        "n / 0 / -1 / 1 / -2 / 2",
        "n,m / 1,10 / 2,20 / 3,30",
        "n,m / 1,10 / 2,20 / 3,30 / 4,40",
        "n,m / 1,1 / 1,2 / 2,1 / 2,2",
        "n,m / 0,0 / 0,1 / 1,0 / 1,1",
        "n,m / 0,0 / 0,10 / 10,0 / 10,10 / 5,5",
        "n,m / 100,0.5 / 90,0.5 / 110,0.5 / 100,0.4 / 100,0.6",
        "n,m / 1,42 / 2,42 / 3,42 / 6,42",
        "n,m / 1,10 / 2,20 / 3,30 / 4,60",
        "n / 1 / 2 / 5 / 8 / 16 / 32 / 64",
        "n / 1 / 2 / 3 / 4 / 10 / 20 / 50",
        "c,n / baseline,300 / run1,200 / run2,100",
        "f / full / total / partial",
        "p,w / 60,10 / 100,20 / 120,30",
        "p,w / 1,1 / 4,3 / 5,4 / 7,5",
        "p,w / 5,3 / 5,3",
        "case,n / a,100 / b,200 / c,300",
        "case,n / small,100 / medium,200 / large,300",
        "case,n / run1,1 / run2,2 / final,3",
        "case,n / r1,10 / r2,20 / r3,30 / r4,60",
        "n,note / 10,first / 20,second / 30,",
        "f,n / max,1 / min,2 / sum,3",
        "f,n / none,8 / sum,8 / mean,8",
        "f,n / max,16 / mean,32 / sum,48",
        "r / auto / 0.1 / 0.2",
        "r,n / None,auto / 5,1 / 10,2",
        "r,n / 0.1,10 / 0.2,20 / auto,30",
        "c,f / a,sqrt / b,0.5 / c,0.8",
        "s,n / s,1 / m,2 / l,3",
        "t / 10s / 20s / 30s",
        "x / (1) / (2)",
        f"{ITEMS} / lamp,16,2",
        f"{ITEMS} / Total Recall,9,2",
        f"{ITEMS} / Total Recall,5,5",
        f"{ITEMS} / Max,9,2",
        f"{ITEMS} / ,9,2",
        "name,p,w / Total Recall,9,2 / Alien,5,4 / Heat,4,5",
        "name,p,w,state / tent,7,6,good / stove,5,4,poor / rope,4,9,average",
    ],
)
def test_every_row_of_an_ordinary_table_is_read(text):
    table = read(text)
    assert (len(table.rows), table.left_out) == (text.count(" / "), {})


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (f"{ITEMS} / TOTAL:,16,15", [5]),
        (f"{ITEMS} / Sum,16,", [5]),
        (f"{ITEMS} / 合計,16,15", [5]),
        (f"{ITEMS} / Total,16,15 / Average,5.33,5", [5, 6]),
        ("name,p,w / Summe,16,15 / tent,7,6 / stove,5,4 / rope,4,5", [2]),
        (f"{ITEMS} / Subtotal,16,15 / lamp,3,2 / Subtotal,3,2 / Grand total,19,17", [5, 7, 8]),
        ("name,p,w / Total,12,10 / a,7,6 / b,5,4 / Total,7,7 / c,4,5 / d,3,2", [2, 5]),
        ("name,p,w / a,70.26,6 / b,50.31,4 / Total,121,10", [4]),
        ("id,p,w / 1,$7.00,6 kg / 2,$5.00,4 kg / Total,$12.00,10 kg", [4]),
        ("name;p;w / a;7,5;800 / b;5;700 / Gesamt;12,5;1.500", [4]),
        ("m,v / kg,m/s / 1,5 / 2,6", [2]),
        ("m,v / 1,5 / 2,6 / [Stück],[ ]", [4]),
        ("name,p,w / ,EUR,kg / tent,7,6", [2]),
        ("name,p / Einheit,Stück / tent,7 / stove,5", [2]),
        ("name,p,w / ,-,- / tent,7,6", [2]),
        ("t / °C / 10 / 20", [2]),
        ("p,w / 7,6 / p,w / ---,--- / 5,4", [3, 4]),
    ],
)
def test_a_row_that_is_certainly_not_data_is_left_out(text, lines):
    table = read(text)
    assert list(table.left_out) == lines
    assert table.lines == [line for line in range(2, text.count(" / ") + 2) if line not in lines]
    assert len(table.rows) == len(table.lines)


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"{ITEMS} / Jumla,16,15", 5),
        (f"{ITEMS} / Jumla,17,14", 5),
        (f"{ITEMS} / Jumla,16,5", 5),
        (f"{ITEMS} / Wastani,5.33,5", 5),
        (f"{ITEMS} / Wastani,5.3,5.0", 5),
        (f"{ITEMS} / ,16,20", 5),
        (f"{ITEMS} / Total value,16,10", 5),
        (f"{ITEMS} / Subtotal tools,20,21", 5),
        ("name,p,w / tent,7,6 / ,7,6", 3),
        ("p,w / 9,1 / 7,6 / 5,4 / 12,10 / 4,5", 5),
        ("p,w / 90,70 / , / 7,6 / 5,4 / 12,10 / , / 4,5", 6),
        (f"{ITEMS} / Total,99,1", 5),
        (f"{ITEMS} / Total of 3 items,16,15", 5),
        (f"{ITEMS} / Max,7,6 / Min,4,4", 5),
        (f"{ITEMS} / Total,16,15 / Kubwa,7,6", 5),
        (f"{ITEMS} / Jumla,16,15 / Kubwa,7,6", 5),
        (f"{ITEMS} / Jumla,16,15 / lamp,3,2 / map,1,1 / Total,36,33", 5),
        ("name,p,w / lamp,3,2 / Lights total,3,2 / tent,7,6 / stove,5,4", 3),
        ("name,p,w / Jumla,16,15 / tent,7,6 / stove,5,4 / rope,4,5", 2),
        ("name,p,w / Tent,7,6 / Jumla,31,25 / Stove,5,4 / Rope,4,5 / Map,6,1 / Pan,9,9", 3),
        ("p,w / 5,3 / 7,4 / 12,7", 4),
        ("p,w / 7,6 / 5,4 / 12,10 / 4,5 / 3,2 / 7,7", 4),
        ("p,w / 7,6 / 5,4 / 12,10 / 4,5 / 3,2 / 7,7 / 19,17", 4),
        ("p,w / 19,17 / 12,10 / 7,6 / 5,4 / 7,7 / 4,5 / 3,2", 6),
        ("p,w / 1,9 / 70,61 / 53,44 / 41,58 / 164,163 / 2,2", 6),
        ("p,w / 7.26,6.1 / 5.31,4.2 / 4.12,5.4 / 17,16", 5),
        ("id,p,w,ratio / 1,7,6,1.17 / 2,5,4,1.25 / 3,4,5,0.8 / 4,16,15,1.07", 5),
        ("n / 100 / 250 / 400 / 750", 5),
        ("n / 137 / 252 / 389", 4),
        ("n / 12 / 17 / 26 / 18.33", 5),
        ("case,n / a,100 / b,200 / Jumla,300", 4),
        ("case,n / low,100 / high,200 / ,300", 4),
        ("f,n / fast,1 / slow,2 / total,3", 4),
        ("n,cost / 100,5 / 200,7 / Jumla,12", 4),
        ("m,v / Kilogramm,Meter pro Sekunde / 1,5 / 2,6", 2),
        ("m,v / Mass,Speed / kg,m/s / 1,5 / 2,6", 2),
        ("m,v / 1,5 / 2,6 / 3,7 / Gramm,Knoten", 5),
        ("c,t / Name,Sekunden / a,1 / b,2", 2),
        ("m,v / kg,1 / 1,5 / 2,6", 2),
        ("n / Stück / 1 / 2", 2),
        ("c,n / a,m / b,1 / c,2", 2),
    ],
)
def test_a_doubtful_row_is_refused_until_the_user_vouches_for_it(text, line):
    with pytest.raises(TableError, match=f"^line {line}: this looks like .* --all-rows"):
        read(text)
    assert len(read(text, all_rows=True).rows) == text.count(" / ") - text.count(" , ")


@pytest.mark.parametrize(
    "axes",
    [
        ([0.01, 0.1, 1], [1, 2, 4, 8], [1, 2, 3]),
        ([32, 64, 128], [0.5, 0.25], [3, 2, 1]),
        (["mean", "sum", "max"], ["A", "b"], [2, 3, 5]),
    ],
)
def test_a_grid_of_parameters_is_read(axes):
    rows = [list(map(str, row)) for row in itertools.product(*axes)]
    assert read("\n".join(["a,b,c", *map(",".join, rows)])).rows == rows


def random_rows(rng, count):
    top = rng.choice([20, 100, 5000])
    return [[rng.randint(1, top), rng.randint(1, top)] for _ in range(count)]


def is_refused(rows):
    try:
        table = read("p,w\n" + "".join(f"{p},{w}\n" for p, w in rows))
    except TableError:
        return True
    assert len(table.rows) == len(rows)
    return False


def test_random_tables_are_seldom_refused_and_never_shortened():
    rng = random.Random(0)
    counts = [3, 4, 5, 8, 20, 200] * 30
    assert sum(is_refused(random_rows(rng, count)) for count in counts) <= 2


@pytest.mark.parametrize("above", [False, True])
@pytest.mark.parametrize("groups", [1, 2, 5])
def test_random_totals_with_no_label_are_found(groups, above):
    rng = random.Random(groups)
    for _ in range(20):
        rows = []
        for _ in range(groups):
            rows += (group := random_rows(rng, rng.randint(2, 9)))
            rows.append([sum(column) for column in zip(*group, strict=True)])
        assert is_refused(rows[::-1] if above else rows), rows


@pytest.mark.parametrize("labels", ["a b c", "0 1 2"])
def test_a_label_counts_with_no_heading_over_it(labels):
    first, second, third = labels.split()
    table = read(f",x / {first},3 / {second},9 / {third},4 / Summe,16")
    assert (table.rows, list(table.left_out)) == ([["3"], ["9"], ["4"]], [5])


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (f"{ITEMS} / Total (packed),12,10", 5),
        (f"{ITEMS} / ,12,10", 5),
        ("T,v / 10^3 K,1e3 m / 300,1 / 310,2", 2),
        ("T,v / 1000 EUR,100 kg / 300,1 / 310,2", 2),
        ("case,m / low,50 / mean,100 / high,150", 3),
    ],
)
def test_partial_totals_scaled_units_and_a_middle_case_are_doubted(text, line):
    with pytest.raises(TableError, match=f"^line {line}: this looks like"):
        read(text)


def test_amounts_that_all_have_units_are_data():
    assert len(read("m,t / 1 kg,10 s / 5 kg,20 s / 2 kg,45 s").rows) == 3
