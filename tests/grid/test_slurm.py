"""Workers from a real Slurm, directly and through HTCondor."""

import signal
from pathlib import Path

from tests.grid.user import PATIENCE_SECONDS, eventually


def test_jobs_are_kept_replaced_and_adopted(user):
    options = "--job-cores", 2, "--job-memory", "600M", "--slurm-partition", "main"
    wanted = {"cores": 2, "memory": "600M", "site": "test", "partition": "main"}
    master = user.relay(4, "--slurm", 2, *options, "--checkpoint-interval", 0.1, requires=wanted)
    notes = user.workers(2)
    assert all(note["sibling"].startswith(note["cwd"]) for note in notes)
    user.call("scancel", user.slurm_jobs()[0])
    user.workers(3)
    jobs = eventually(lambda: len(found := user.slurm_jobs()) == 2 and found, "two jobs")
    master.kill()
    master = user.resume()
    master.wait_for_error_text("workers 4,")
    assert user.slurm_jobs() == jobs
    user.finish(master)
    assert not user.slurm_jobs()
    assert not any(Path(note["cwd"]).exists() for note in notes)


def test_the_signal_before_the_wall_time_hands_back_partial_work(user):
    master = user.relay(1, "--slurm", 1, "--slurm-time", "2m", "--slurm-signal", 100)
    first, second = user.starts(2)[:2]
    assert second["counted"] > 0
    assert second["variables"]["SLURM_JOB_ID"] != first["variables"]["SLURM_JOB_ID"]
    stats = user.finish(master)
    assert (stats["workers_lost"], stats["tasks_rescheduled"]) == (0, 0)


def test_a_job_needs_no_shared_folder_and_text_stays_text(user):
    odd = 'it\'s "$home" `id` \\ é; #'
    options = "--slurm-line=--begin=now+3600", "--slurm-account", odd, "--job-tag", f"note={odd}"
    master = user.relay(1, "--slurm", 1, *options, requires={"note": odd})
    [job] = eventually(user.slurm_jobs, "a job")
    assert user.call("squeue", "--noheader", "--format=%a").strip() == odd
    (user.run_dir / "jobs").rename(user.run_dir / "out of the node's sight")
    user.call("scontrol", "update", f"jobid={job}", "StartTime=now")
    user.finish(master)


def test_trouble_is_explained(user):
    master = user.relay(2, "--slurm", 2, "--slurm-partition", "nowhere")
    master.outcome(code=1, seconds=PATIENCE_SECONDS)
    assert "invalid partition specified: nowhere" in master.stderr
    master = user.resume("--slurm-partition", "main", "--job-python", "/no/such/python")
    master.wait_for_error_text("has no /no/such/python")
    master.popen.send_signal(signal.SIGINT)
    master.outcome(code=3)
    master = user.resume("--job-python", user.python, "--job-cores", 64)
    master.wait_for_error_text("cannot start: Slurm gives the reason Partition")
    master.popen.send_signal(signal.SIGINT)
    master.outcome(code=3)
    assert not user.slurm_jobs()


def test_a_script_submitted_by_hand(user):
    master = user.relay(2)
    eventually((user.run_dir / "connect.json").exists, "connect.json")
    user.call("sbatch", input=user.call_mwpy("slurm", "submit-file", user.run_dir, "--count", 2))
    user.workers(2)
    user.finish(master)


def test_htcondor_slurm_and_local_workers_feed_one_run(user):
    master = user.relay(5, "--condor", 2, "--slurm", 2, "--workers", 1)
    variables = [note["variables"] for note in user.workers(5)]
    assert sum("SLURM_JOB_ID" in each for each in variables) == 2
    assert sum("_CONDOR_MACHINE_AD" in each for each in variables) == 2
    assert user.finish(master)["workers_max"] == 5
    assert not user.condor_jobs() + user.slurm_jobs()


def test_a_glide_in_joins_the_pool_works_and_leaves(user):
    user.call_mwpy("condor", "glidein", "--cores", 2, "--idle", 15)
    elsewhere = "--condor-requirements", 'GLIDEIN_Site =?= "test"'
    master = user.relay(1, "--condor", 1, *elsewhere, requires={"site": "test"})
    [note] = user.starts(1)
    assert len(user.slurm_jobs()) == 1
    user.finish(master)
    eventually(lambda: not user.slurm_jobs(), "the idle glide-in to leave")
    assert not Path(note["cwd"]).parents[1].exists()


def test_the_grid_universe_starts_a_worker_under_slurm(user):
    user.run_dir = user.folder / "run"  # The gateway's own scripts take only plain paths.
    master = user.relay(1)
    eventually((user.run_dir / "connect.json").exists, "connect.json")
    text = user.call_mwpy("condor", "submit-file", user.run_dir, "--grid-resource", "batch slurm")
    user.call("condor_submit", "-", input=text)
    assert "SLURM_JOB_ID" in user.starts(1)[0]["variables"]
    user.finish(master)
    eventually(lambda: not user.condor_jobs(), "the job to end")
