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
        ("m.py", '(t, y) = f()\n[a, *rate] = b = g()\nprint(f"{t} {y} {rate} {b} {y-1}")'),
        ("m.py", 'print("{t} "\n  "{rate}".format(\n  t=f(1),\n  rate=2))'),
        ("m.py", 'def f(a=(1, 2), t=3): return f"{t}", {i for i in a}, r"$k_{B} T$"'),
        ("m.R", 'm <- 3; for (t in 1:3) print(glue("{t} of {m}")); f <- function(rate) { rate }'),
        ("m.R", "if (f(i)) {next} else {break}; tryCatch(f(), error = function(e) {NULL})"),
        ("", """Rscript -e 'for (t in 1:3) print(glue("{t}"))'"""),
        ("in.lmp", "variable t equal 3\nrun ${t}"),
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
        ("m.py", 'f(\n  t={t},\n)  # t = 1\nf"{t}", "t=1"', 'f(\n  t=5,\n)  # t = 1\nf"5", "t=1"'),
        ("", """python -c 'f(t=1); f"{t}"'""", """python -c 'f(t=1); f"5"'"""),
        ("m.R", 'f(t = {t}); glue("{t}")', 'f(t = 5); glue("5")'),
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
        ("m.py", 'from a import *\nprint(f"{t}")', "may be the column"),
        ("m.py", 'A = """\n{t}"""\nA.format(t=1)', "may be the column"),
        ("m.py", 'label("$x_{t}$")', "may be the column"),
        ("m.R", "t <- 1; if (a) {t}", "may be the column"),
        ("m.R", 'glue("{t}", t = 1)', "may be the column"),
        ("", "echo $PREFIX{sigma}", "no column is named sigma"),
        ("in", "tol = 10^{expo}", "no column is named expo"),
        ("in", "s = { sigma }", "no column is named sigma"),
        ("a.tex", r"\num{sigma}", "no column is named sigma"),
        ("a.tex", r"\frac{rtae}{2}", "did you mean {rate}?"),
        ("m.py", 'a = "{t}"\n"{t}".format(t=a)', "line 1: {t} may be the column"),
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
