import gzip
from pathlib import Path

import pytest

from mwpy_apps.knapsack import reader
from mwpy_apps.knapsack.instance import Instance
from mwpy_apps.knapsack.reader import BadInstance, read_collection, read_instance
from tests.apps.knapsack.cases import solve

FILES = Path(__file__).parent / "files"
TWO = Instance([5, 7], [3, 4], 6)
PISINGER = "a\nn 2\nc 6\nz 7\ntime 0.00\n1,5,3,0\n2,7,4,1\n-----\n\n"
ANOTHER = "b\nn 1\nc 2\nz 9\ntime 0.00\n1,9,1,1\n-----\n"


def read(content, **options):
    Path("items").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_instance(Path("items"), **options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("2 6\n5 3\n7 4\n", {}),
        ("2 6\n5 3\n7 4\n0 1\n", {}),
        ("\ufeff# Two items\n\n 2\t6 \n5.0 3\n\n+7 0.4e1", {}),
        ("2 99\n5 3\n7 4\n", {"capacity": "6.9"}),
        ("2\n0 5 3\n1 7 4\n6\n", {}),
        (PISINGER, {}),
        (PISINGER.replace(",", ";").replace("\n", ";;\n"), {"name": "a"}),
        (ANOTHER + PISINGER, {"name": "a"}),
        ("profit,weight\n5,3\n7,4\n", {"capacity": "6"}),
        (
            'Name, Weight (kg) ,VALUE\n"Tent, ""big""\nblue",3,5\n,,\nStove,4,"7",\n',
            {"capacity": "6"},
        ),
        ("Packing list;;\n;;\nweight;value;profit\n3;0;5\n4;0;7\n", {"capacity": "6"}),
        ("item\tprofit\tweight\nn\t5\t3\nc\t7\t4\n", {"capacity": "6"}),
        ("profit\tweight\n5\t3\n7\t4\n", {"capacity": "6"}),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_layouts(text, options, newline):
    content = text.replace("\n", newline).encode()
    assert read(content, **options) == read(gzip.compress(content), **options) == TWO


def test_names_in_another_encoding_do_no_harm():
    assert read(b"item,profit,weight\ncaf\xe9,5,3\nth\xe9,7,4\n", capacity="6") == TWO


def test_decimals_are_exact():
    assert read("2 0.30009\n1.5 0.1\n2 0.20\n") == Instance([15, 20], [1, 2], 3, 1, 1)
    assert read("1 1e2\n25e-3 1E+1\n") == Instance([25], [10], 100, 3, 0)


@pytest.mark.parametrize("separator", [";", "\t", "|"])
@pytest.mark.parametrize(
    ("cells", "profit", "places"),
    [
        (("1.200", "0.5"), 12, 1),
        (("1.200", "2,5"), 1200, 0),
        (("1.200", "1.000.000"), 1200, 0),
        (("1,200", "4,5"), 12, 1),
        (("1,200", "4.5"), 1200, 0),
        (("1.200,5", "3"), 12005, 1),
        (("1,200.5", "3"), 12005, 1),
        (("1\u202f200,5", "3"), 12005, 1),
        (("1'200.5", "3"), 12005, 1),
        (("1,20,000", "3"), 120_000, 0),
        (("$1,200", "3"), 1200, 0),
        (("1.200,50 €", "3 kg"), 12005, 1),
        (("USD 5.00", "3lbs"), 5, 0),
    ],
)
def test_numbers_are_read_by_the_files_own_convention(separator, cells, profit, places):
    instance = read(f"profit{separator}weight\n{separator.join(cells)}\n", capacity="6")
    assert (instance.profits, instance.profit_places) == ([profit], places)


@pytest.mark.parametrize("separator", [";", "\t"])
@pytest.mark.parametrize("more", ["", "1.1;7.5;4,5\n", "1.1;7;4\n"])
@pytest.mark.parametrize(("cell", "profits"), [("1.200", [1.2, 1200]), ("1,200", [1200, 1.2])])
def test_the_user_settles_what_the_file_leaves_open(separator, more, cell, profits):
    table = f"section;profit;weight\n1;{cell};3\n{more}".replace(";", separator)
    with pytest.raises(BadInstance, match=f"line 2: .* {cell} may be decimal, or group"):
        read(table, capacity="6")
    settled = [read(table, capacity="6", decimal=mark) for mark in ("point", "comma")]
    assert [each.profits[0] / 10**each.profit_places for each in settled] == profits


def test_a_point_between_commas_is_decimal():
    assert read("profit,weight\n1.200,3\n800,4\n", capacity="6").profits == [12, 8000]


@pytest.mark.parametrize(
    "table",
    [
        "profit_usd,weight_kg\n5,3\n7,4\n",
        "Items by value, weight in kg\nItemValue,Net weight\n5,3\n7,4\n",
        "value per weight,max_weight,value €,Weight/kg\n1,9,5,3\n2,9,7,4\n",
        '"Value\n(USD)","Weight\n(kg)"\n5,3\n7,4\n',
        "value,weight\n$5.00,3 kg\n7,4KG\n",
        "| item | value | weight |\n|---|--:|--:|\n| a | 5 | 3 |\n| b | 7 | 4 |\n",
        "# profit\tweight\n2\t6\n5\t3\n7\t4\n",
    ],
)
def test_headings_and_amounts_with_units(table):
    assert read(table, capacity="6") == TWO


@pytest.mark.parametrize(
    ("name", "capacity", "options", "optimum"),
    [
        ("items-subtotal.csv", "20", {}, 19),
        ("items-summe.csv", "20", {}, 16),
        ("items-thousands.tsv", "1500", {"decimal": "comma"}, 90),
        ("items-unit-headers.csv", "10", {}, 12),
        ("items-currency.csv", "10", {}, 12.5),
    ],
)
def test_the_optimum_of_a_sheet(name, capacity, options, optimum):
    instance = read_instance(FILES / name, capacity=capacity, **options)
    assert solve(instance) == optimum * 10**instance.profit_places


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("items-unlabelled-total.csv", "line 5: this looks like a row of totals"),
        ("items-thousands.tsv", "line 2: the point in the weight 1.200 may be decimal"),
    ],
)
def test_an_ambiguous_sheet_is_refused(name, message):
    with pytest.raises(BadInstance, match=message):
        read_instance(FILES / name, capacity="20")


@pytest.mark.parametrize(
    ("text", "options"), [("0 6\n", {}), ("0\n6\n", {}), ("profit,weight\n", {"capacity": "6"})]
)
def test_no_items(text, options):
    assert read(text, **options) == Instance([], [], 6)


def test_a_collection():
    Path("many").write_text(PISINGER + ANOTHER)
    assert dict(read_collection(Path("many"))) == {"a": TWO, "b": Instance([9], [1], 2)}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", ", line 1: the file is empty"),
        ("hello world\n", ", line 1: expected `n capacity`"),
        ("price,size\n5,3\n", ", line 1: expected .* columns profit and weight"),
        ("My items\nprofit,size\n5,3\n", ", line 2: the header .* no column named weight"),
        ("2 6\n5 3\n\n7 x\n", ", line 4: the weight 'x' is not a number"),
        ("1 6\nnan 3\n", ", line 2: the profit 'nan' is not a number"),
        ("1 6\n1e999999999 3\n", ", line 2: the profit .* is not a number"),
        ("1 6\n1e-99 3\n", ", line 2: .* over 40 decimal places"),
        ("1 6\n5 -3\n", ", line 2: the weight -3 is negative"),
        ("1 -6\n5 3\n", ", line 1: the capacity -6 is negative"),
        ("1.5 6\n", ", line 1: the number of items must be a whole one"),
        ("9999999999 6\n", ", line 1: .* up to 1,000,000"),
        ("3 6\n5 3\n7 4\n", ", line 3: the file ends after 2 of the 3 items"),
        ("1 6\n5 3\n7 4\n", ", line 3: more follows the 1 items"),
        ("2 6\n5 3\n7\n", ", line 3: expected `profit weight`"),
        ("1\n0 5 3\n", ", line 2: the file ends without the capacity"),
        ("1\n0 5 3\n1 7 4\n6\n", ", line 3: expected `capacity`"),
        (f"2 6\n{5 * 10**18} 3\n{5 * 10**18} 4\n", ", line 3: the profits would overflow"),
        (f"1 6\n5 {2**63}\n", ", line 2: the weights would overflow"),
        ("2 6\n5 300\n7 0.30000000000000004\n", ", line 2: .* round the value on line 3"),
        (PISINGER + ANOTHER, ": holds 2 instances, a to b; choose one with --instance"),
        (PISINGER * 2, ", line 10: a second instance is named 'a'"),
        (PISINGER.replace("n 2", "n 3"), ", line 7: the instance has 2 items"),
        (PISINGER.replace("c 6\n", ""), ", line 3: expected `c capacity`"),
        (PISINGER.replace("2,7,4,1", "2,7"), ", line 7: expected `index,profit,weight,x`"),
        ("profit,weight\n5,3\n", ": .* give it with --capacity"),
        ("2 6\n".encode("utf-16"), ", line 1: this is not UTF-8 text"),
        (gzip.compress(b"2 6\n5 3\n7 4\n", mtime=0)[:-9], ": cannot be read"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(content, message):
    with pytest.raises(BadInstance, match=f"^items{message}"):
        read(content)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,5\n", "line 2: the weight is missing"),
        ("a,5,3,5\n", "line 2: the row has 4 cells"),
        ('"a\nb",5,3\nc,"1,200",3\n', "line 4: the comma in the profit 1,200 may be decimal"),
        ("a,$5,3\nb,€7,4\n", r"line 3: the profit €7 is in other units than \$5 on line 2"),
        ("a,5,3 kg\nb,7,400 g\n", "line 3: the weight 400 g is in other units"),
        ("a,5,3 kg\nb,7,400\n", "line 3: the weight 400 is in other units"),
        ("a,5k,3\n", "line 2: the profit '5k' is not a number"),
        ("a,-$5,3\n", "line 2: the profit -5 is negative"),
        ('"a,5,3\nb,7,4\n', "line 2: this is not a row of CSV"),
        ("a,5,3\nTotal,5,3\n", "line 3: this looks like a row of totals"),
        ("a,5,3\nb,7,4\n,12,7\n", "line 4: this looks like a row of totals"),
    ],
)
def test_a_bad_row_is_refused(rows, message):
    with pytest.raises(BadInstance, match=message):
        read("name,profit,weight\n" + rows, capacity="6")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("profit,weight,Weight\n", {"capacity": "6"}, "line 1: more than one column"),
        ("id,name,profit,weight\n1,a,3,2\n,Total,3,2\n", {"capacity": "6"}, "line 3: .* totals"),
        ("profit,weight_kg,weight_lb\n", {"capacity": "6"}, "'weight_kg' and 'weight_lb'"),
        ("profit;weight\n2,5;1.200\n", {"capacity": "1.500"}, "not in --capacity; write 1500"),
        (PISINGER, {"name": "c"}, "holds a; none is named 'c'"),
        ("0 6\n", {"name": "a"}, "--instance is for"),
        ("0 6\n", {"capacity": "much"}, "^--capacity 'much' is not a number"),
    ],
)
def test_options_that_do_not_suit_the_file(text, options, message):
    with pytest.raises(BadInstance, match=message):
        read(text, **options)


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reader, "MAX_BYTES", 2**20)
    with pytest.raises(BadInstance, match="more than 1 MiB"):
        read(gzip.compress(b" " * 2**21))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("value ($/kg),weight\n5,3\n", "no column named profit"),
        ("value (per kg),weight\n5,3\n", "no column named profit"),
        ("value,weight_class\n5,3\n", "no column named weight"),
        ("value,weight,unit\n5,3,kg\n7,400,g\n", "line 3: the unit is g, and kg on line 2"),
        ("value,Currency,weight\n5,USD,3\n7,EUR,4\n", "line 3: the Currency is EUR"),
        ('value,weight,litres\n5,1.200,"2,5"\n7,800,3\n', "1.200 may be decimal"),
        ("value;weight;month\n5;1.200;12.2024\n7;800;01.2025\n", "1.200 may be decimal"),
    ],
)
def test_what_the_rest_of_the_table_puts_in_doubt_is_refused(table, message):
    with pytest.raises(BadInstance, match=message):
        read(table, capacity="6")


def test_one_unit_in_a_column_of_its_own():
    assert read("value,net_weight,weight_unit\n5,3,kg\n7,4,KG\n", capacity="6") == TWO
