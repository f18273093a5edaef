import json
from pathlib import Path

import pytest

from mwpy import UsageError
from mwpy_apps.moralhazard import configuration, options
from tests.apps.moralhazard.models import REFERENCE, REFERENCE_FILE, small

ROWS = REFERENCE["parameters"]["technology"]


def refusal(content, *arguments):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    Path("model.json").write_bytes(text.encode() if isinstance(text, str) else text)
    with pytest.raises(UsageError) as raised:
        options.parse(["model.json", *arguments])
    assert "\n" not in str(raised.value)
    return str(raised.value)


def test_a_range_and_count_is_an_even_grid():
    model = configuration.parse(small(C={"range": [0, 2.25], "count": 4})).model
    assert model.C.tolist() == REFERENCE["grids"]["C"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_configuration_reads_back_as_it_was_written(encoding):
    written = configuration.read(str(REFERENCE_FILE)).as_json()
    written["initial_surplus"][0][0] = None
    Path("model.json").write_text(json.dumps(written, indent=1), encoding, newline="\r\n")
    assert configuration.read("model.json").as_json() == written


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"beta": 1}, "parameters.beta: must be at least 0 and below 1, not 1"),
        ({"beta": "0,5"}, 'parameters.beta: must be a number, not "0,5"'),
        ({"kappa": True}, "parameters.kappa: must be a number, not true"),
        ({"kappa": float("nan")}, "parameters.kappa: must be a number from"),
        ({"kappa": 10**400}, "parameters.kappa: must be a number from"),
        ({"gamma": 0}, "parameters.gamma: cannot be 0"),
        ({"gamma": 5000}, "parameters.gamma: the utility of grids.C reaches inf"),
        ({"gamma": -1}, "grids.C[0]: must be above 0, not 0"),
        ({"gamma": -1, "C": [1, 2]}, "initial_surplus: is missing, and has no default"),
        ({"outputs": [1, 2, 3]}, "parameters.outputs: must be a list of 2 numbers"),
        ({"technology": ROWS[:3]}, "parameters.technology: must be a list of 4 rows"),
        (
            {"technology": [*ROWS[:2], [0.4, 0.1, 0.1, 0.3], ROWS[3]]},
            "parameters.technology[2]: the probabilities for efforts hl sum to 0.9, not 1",
        ),
        ({"technology": [[1, 0, 0, 0], *ROWS[1:]]}, "parameters.technology[0][1]: must be at"),
        ({"W": [4, 6, 5]}, "grids.W: must be sorted in increasing order without repeats, but 5"),
        ({"technology": [[0.5, 0.49998, 1e-5, 1e-5], *ROWS[1:]]}, "parameters.technology[0][2]"),
        ({"V": [80, 230]}, "grids.V: has no point from 1.875 to 8"),
        ({"V": [4, 4]}, "grids.V: must be sorted"),
        ({"R": {"range": [9, 4], "count": 3}}, "grids.R: must be sorted"),
        ({"R": {"range": [4, 9], "count": 1}}, "grids.R.count: must be at least 2"),
        ({"R": {"range": [4, 9], "count": 10**9}}, "grids.R.count: must be a whole number"),
        ({"R": {"range": [4, 9]}}, "grids.R.count: is missing"),
        ({"R": []}, 'grids.R: must be a list of 1 to 500 numbers, or {"range"'),
        ({"C": [-1, 1]}, "grids.C[0]: must be at least 0"),
        ({"C": [0, None]}, "grids.C[1]: must be a number, not null"),
        ({"M": [0, 1.5]}, "grids.M: must be weights from 0 to 1, not 1.5"),
        ({"surplus_levels": 2.5}, "grids.surplus_levels: must be a whole number"),
        ({"initial_surplus": [[1]]}, "initial_surplus: must be a list of 5 rows"),
        ({"initial_surplus": [[None] * 5] * 5}, "initial_surplus: every entry is null"),
        ({"tolerance": 0}, "tolerance: must be above 0"),
        ({"max_passes": 0}, "max_passes: must be a whole number"),
        ({"tolerence": 1}, "tolerence: unknown key; did you mean tolerance?"),
        ({"a\nb": 1}, "a\\nb: unknown key; the keys are parameters, grids"),
        ({"format": 2}, "format: must be 1"),
    ],
)
def test_a_bad_value_is_refused_by_name(changes, message):
    assert refusal(small(**changes)).startswith(f"model.json: {message}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1, column 1: not JSON: Expecting value; found nothing more"),
        ("// mine\n{}", 'line 1, column 1: not JSON: Expecting value; found "// mine"'),
        ('{\n"grids": {},\n}', "line "),
        ("[]", "the file: must be an object"),
        ("{}", "parameters: is missing"),
        ('{"grids": 1, "grids": 2}', 'the key "grids" is given twice'),
        (b'{"\xe9": 1}', "not JSON: the text is not UTF-8"),
        pytest.param("[" * 10**6, "its lists or objects nest too deeply", id="deep"),
        pytest.param(b" " * (configuration.MAX_BYTES + 1), "the file is over the", id="large"),
    ],
)
def test_a_bad_file_is_refused(content, message):
    assert refusal(content).startswith(f"model.json: {message}")


def test_bad_arguments_are_refused():
    assert refusal(small(), "--passes", "0") == "--passes must be at least 1, not 0"
    assert "within grids.W, 3.75 to 10.0, not 11.0" in refusal(small(), "--promise", "5", "11")
    assert "not nan" in refusal(small(), "--promise", "nan", "5")
    assert "invalid choice" in refusal(small(), "--method", "guess")
    wide = small(C={"range": [0, 2], "count": 500})
    assert "6,250,000 columns" in refusal(wide, "--method", "lp")
    with pytest.raises(UsageError, match=r"absent\.json: cannot be read: No such file"):
        options.parse(["absent.json"])
