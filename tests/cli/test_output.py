import dataclasses
import json
import subprocess
import sys
import types
from pathlib import Path

import pytest

from mwpy.cli.worker import _attribute
from mwpy.outcome import without_proof


@dataclasses.dataclass(frozen=True)
class Answer:
    status: str


def test_json_has_an_object_when_the_app_cannot_be_imported(shell):
    Path("broken.py").write_text("1 / 0")
    outcome = shell.run("broken.py:Master").outcome(code=1)
    assert (outcome["status"], outcome["result"]) == ("failed", None)
    assert "ZeroDivisionError" in outcome["error"]


def test_odd_text_and_a_closed_pipe_are_no_errors():
    program = (
        "import mwpy, mwpy.cli.output as output\n"
        "result = {str(number): '\\ud800' for number in range(100_000)}\n"
        "output.run_and_print(lambda: mwpy.Outcome('finished', result, {}, ''), in_json=False)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        assert process.stdout.readline() == b"0: \\ud800\n"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_replay_into_a_closed_pipe_is_no_failed_trial():
    command = [sys.executable, "-m", "mwpy", "simulate", "--replay", "4711"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("kind", [Answer, types.SimpleNamespace])
def test_no_kind_of_result_claims_a_proof_after_a_task_was_given_up(kind):
    assert without_proof(kind(status="optimal")) == kind(status="feasible")
    assert without_proof(kind(status="infeasible")) == kind(status="unknown")


def test_a_tag_can_be_false():
    assert json.dumps(dict(map(_attribute, ["a=False", "b=true"]))) == '{"a": false, "b": true}'
