import base64
import hashlib
import html
import itertools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import mwpy
from mwpy.cli.main import main
from mwpy.common.printing import printable
from mwpy.node import inline
from mwpy.node.supervisor import make_hello
from tests.monitor import app
from tests.monitor.app import AWKWARD, Awkward
from tests.support.scripted import Scripted

SHOWN = AWKWARD.replace("\x1b", "?")
PROBE = """<iframe src="report.html"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document;
  document.querySelector("pre").textContent = JSON.stringify({
    pictures: [...page.images].map(image => [image.alt, image.naturalWidth > 0]),
    active: page.querySelectorAll("#x, script, link, iframe, a").length,
    fetched: frames[0].performance.getEntriesByType("resource").map(entry => entry.name),
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    text: page.body.textContent,
  });
};
</script>"""


@pytest.fixture(scope="module")
def run_dir(tmp_path_factory):
    """A run with a restart and a failed task, whose every name is awkward."""
    folder = tmp_path_factory.mktemp("report")
    hello = make_hello("inline", 1, {"host": AWKWARD, "site": "_$\\frac$<b>\u6f22"})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(inline, "make_hello", lambda *_: hello)
        patch.setattr(Awkward, "act_on_failed_task", lambda *_: None, raising=False)
        argv = ["fail", "gil:0.05*3", f"quick:{AWKWARD}", "yield"]
        mwpy.run(Awkward, argv, transport="inline", run_dir="run", time_limit=0.8)
        Path("go").touch()
        assert mwpy.resume("run").status == "finished"
        assert main(["report", "run", "--trace", "run/trace.json"]) == 0
    return folder / "run"


@pytest.mark.slow
def test_the_report_in_a_browser(run_dir, tmp_path):
    chromium = shutil.which("chromium")
    if chromium is None and os.environ.get("CI") != "true":
        pytest.skip("Chromium is not installed")
    assert chromium, "CI must install Chromium"
    (run_dir / "probe.html").write_text(PROBE)
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    )
    command = [chromium, *flags.split(), f"--user-data-dir={tmp_path}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0) + [(run_dir / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.S)[1]))
    assert all(drawn for _, drawn in seen["pictures"])
    titles = {"Workers by site", "Incumbent and bound", "Queue", "Grain", "Evictions", "Timeline"}
    assert titles | {SHOWN} <= {title for title, _ in seen["pictures"]}
    assert (seen["active"], seen["fetched"], seen["overflows"]) == (0, [], False)
    digest = hashlib.sha256(Path(app.__file__).read_bytes()).hexdigest()
    for text in f"ValueError: {SHOWN}", "Normalized CPU time", digest, "_$\\frac$<b>\u6f22":
        assert text in seen["text"]


def test_names_stay_text_in_the_charts_and_the_apps_picture_is_there(run_dir):
    page = (run_dir / "report.html").read_text()
    assert re.findall(r'src="(?!data:)|href=|url\(|<script', page) == []
    drawings = [base64.b64decode(each) for each in re.findall(r'svg\+xml;base64,([^"]*)', page)]
    text = "".join(part for each in drawings for part in ElementTree.fromstring(each).itertext())
    for name in "_$\\frac$<b>\u6f22", SHOWN[:20], "mine":
        assert name in text


def test_the_trace_has_each_task_in_slices_that_do_not_overlap(run_dir):
    events = json.loads((run_dir / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(slices))
    tasks = sum(each["args"]["tasks"] for each in slices if each["name"] != "waiting")
    assert tasks == mwpy.resume(run_dir).stats.tasks_completed
    assert [each["name"] for each in events if each["ph"] == "i"] == ["resumed, having stopped"]
    assert {"workers", "tasks", "app"} <= {each["name"] for each in events if each["ph"] == "C"}


def test_characters_that_break_xml_or_reorder_a_line_are_replaced():
    assert printable("a\uffff\ufffe\u200f\u202e+1") == "a????+1"


def test_a_report_is_refused_a_bad_place(capsys):
    mwpy.run(Scripted, ["quick"], transport="inline", run_dir="run")
    Path("run/report.html").symlink_to("../notes.txt")
    for words, complaint in [
        (["run"], "is a symbolic link"),
        (["run", "--trace", "run/certificate/claim.json"], "the run's own files"),
        (["run", "--trace", "run/run.json"], "the run's own files"),
        (["run", "--output", "run/monitor/history.json"], "the run's own files"),
        (["nowhere"], "not a run directory"),
    ]:
        assert main(["report", *words]) == 2
        assert complaint in capsys.readouterr().err
