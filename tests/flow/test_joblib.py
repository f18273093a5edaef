import os
import sys

import joblib
import pytest

import mwpy

SEARCH = """
import mwpy, os, subprocess, sys
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

def search():
    found = GridSearchCV(SVC(), {"C": [0.01, 1, 100]}).fit(*load_iris(return_X_y=True))
    return found.cv_results_["mean_test_score"].tolist()

serial = search()
with mwpy.Executor(0) as pool, mwpy.joblib_backend(pool):
    job = os.environ | {"SLURM_JOB_ID": "1"}
    subprocess.Popen([sys.executable, "-m", "mwpy", "worker", pool.pool_dir], env=job)
    assert search() == serial
print(pool.stats["tasks_completed"] > 0)
"""


def test_parallel_loops_run_on_the_pool():
    def where(number):
        inner = joblib.Parallel()(joblib.delayed(os.getpid)() for _ in range(2))
        return 1 / number, {os.getpid(), *inner}

    with mwpy.joblib_backend(workers=1):
        results = joblib.Parallel()(joblib.delayed(where)(n) for n in range(1, 200))
        with pytest.raises(ZeroDivisionError):
            joblib.Parallel()(joblib.delayed(where)(n) for n in range(20))
        lazily = joblib.Parallel(return_as="generator")(joblib.delayed(abs)(-n) for n in range(5))
        assert list(lazily) == [0, 1, 2, 3, 4]
    assert [each for each, _ in results] == [1 / n for n in range(1, 200)]
    [process] = set().union(*(each for _, each in results))
    assert process != os.getpid()
    assert joblib.Parallel()([joblib.delayed(os.getpid)()]) == [os.getpid()]


@pytest.mark.slow
def test_a_grid_search_on_a_borrowed_machine(shell):
    script = shell.start(sys.executable, "-c", SEARCH)
    assert (script.wait(), script.stdout) == (0, "True\n"), script.stderr
