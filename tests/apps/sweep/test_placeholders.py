from pathlib import Path

import pytest

import mwpy
from mwpy_apps.sweep.job import texts_of
from mwpy_apps.sweep.placeholders import Placeholders, fill, matching
from tests.apps.sweep.sweeps import column, sweep

ROW = {"rate": "2", "steps": "250", "point": "7", "t": "5", "table": "x", "mass (kg)": "9"}


def filled(text, file="", more=()):
    """A template, or else the script of `sh -c`, and the complaints of it."""
    command, templates = (["model", *more], {file: text}) if file else (["sh", "-c", text], {})
    forms, complaints = Placeholders(texts_of(command, templates, [])).settle(list(ROW))
    values = {name: [*ROW.values()][matching(name, [*ROW])[0]] for name in forms[-1][1::2]}
    return fill(forms[-1], values), "\n".join(f"{each.cause}; {each.way}" for each in complaints)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("", "echo ${DATE} ${RATE} ${X:-1} ${#X} ${rate:-1} ${X%.*} ${1} ${a[@]} ${other}"),
        ("", "echo {a,b} {1..3} {rate,steps}; find . -exec cat {} +; f() { echo; }"),
        ("", "for rate in 1 2; do echo ${rate}; done; read -r t; echo ${t}"),
        ("", "awk '{print}' | awk -F, 'NR==1{next} {print $1} {rate++} END { print rate } {exit}'"),
        ("", "sed -n '/a/{p}'; grep -E 'a{3}'; curl -w '%{http_code}'; perl -e '$h{key}'"),
        ("", """python -c 'x = 1; print(f"{x} {x:.2f}", "{} {0} {y}".format(1, y=2))'"""),
        ("sum.awk", "/^#/ {next}\n{print total}\n"),
        ("in.json", '{"rate": 1, "a": {}, "b": {"c": [1]}}'),
        ("m.c", "int n = 1; int a[] = {n}; enum {RED}; struct s v = {0}, w = {n}; f() { g(); }"),
        ("m.py", 'for t in r:\n    print(f"{t} {{rate}}", f"""a\n{t!r} {t}""", {t: 1})'),
        ("m.py", 'LINE = "{name}"\nprint(LINE.format(name=1), "{rate}".format(rate=3))'),
        ("a.tex", r"\documentclass[a4]{article}\begin{table}{ll}\frac{a}{b} x_{ij}\end{table}"),
        ("notes", r"\begin{document} \label{rate} {\bf x} {{jinja}}"),
    ],
)
def test_a_program_s_own_braces_stay(file, text):
    assert filled(text, file, ["{table}"] * (file == "a.tex"))[1] == ""
    assert filled(text, file)[0] == text


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("", "STEPS={steps}; echo ${STEPS}", "STEPS=250; echo ${STEPS}"),
        ("", "rate={rate}; echo ${rate}", "rate=2; echo ${rate}"),
        ("", "echo ${rate} {rate}", "echo ${rate} 2"),
        ("", "echo ${X:-{rate}} {Mass (kg)} { t }", "echo ${X:-2} 9 5"),
        ("", "echo {point} | awk '{print} $1 > {t}'", "echo 7 | awk '{print} $1 > 5'"),
        ("", r"printf '{t}\t{rate}\nn{t}' | cut -f'{t}'", r"printf '5\t2\nn5' | cut -f'5'"),
        ("in", "${column:rate} ${literal:rate} {literal:x}", "$2 ${rate} {x}"),
        ("in.json", '{"a":{"b":{rate}}}', '{"a":{"b":2}}'),
        ("m.py", 'print(f"rate={rate}")', 'print(f"rate=2")'),
        ("m.c", "double a[] = {{rate}}, r = {rate};", "double a[] = {2}, r = 2;"),
        ("a.tex", r"\textbf{rate} & \textbf{{rate}}", r"\textbf{rate} & \textbf{2}"),
    ],
)
def test_columns_are_filled_in(file, text, expected):
    assert filled(text, file) == (expected, "")


@pytest.mark.parametrize(
    ("file", "text", "complaint"),
    [
        ("", "echo {seed}", "no column is named seed; the table has rate, steps"),
        ("", "echo out_{sede}.txt", "write {literal:sede}"),
        ("", "echo {next} {print}", "no column is named next"),
        ("", "echo ${X:-{rtae}}", "did you mean {rate}?"),
        ("", "echo {mass (gk)}", "did you mean {mass (kg)}?"),
        ("", "echo { rtae }", "did you mean {rate}?"),
        ("in", "# the flow\nflow = {flow}", "in, line 2: no column is named flow"),
        ("m.py", 'flow = {flow}\nprint(f"{flow}")', "line 1: no column is named flow"),
        ("m.c", "double flow = {flow};", "no column is named flow"),
        ("a.tex", r"\textbf{{flow}}", "no column is named flow"),
        ("", "echo ${rate}", "write ${column:rate} for a dollar sign and the row's value"),
        ("", "echo 'costs ${rate}' {rate}", "or ${literal:rate}"),
        ("bill", "rate=${rate}", "may be the column"),
        ("a.tex", r"\num{rate} {rate}", "may be the column"),
    ],
)
def test_unknown_and_doubtful_braces_are_refused(file, text, complaint):
    assert complaint in filled(text, file)[1]


def test_a_script_gets_its_own_braces_and_the_row_s_values():
    Path("job.sh").write_text("N={n}; PINT=a; echo ${N} ${PINT} {point} | awk '{print}'\n")
    sweep("n,point\n40,3\n", "--template", "job.sh", "--", "sh", "job.sh")
    assert column("stdout") == ["40 a 3"]


def test_an_unknown_name_is_refused_before_anything_runs():
    with pytest.raises(mwpy.UsageError, match=r"no column is named size.* \{literal:size\}"):
        sweep("n\n1\n", "--", "touch", Path("ran").absolute(), "{n}", "{size}")
    assert not Path("ran").exists() and not Path("run").exists()
