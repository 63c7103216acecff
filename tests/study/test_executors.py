"""Every executor gives the same results, passes warnings on, and survives or cleans up after a kill."""

import json
import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import stanmi
from stanmi import executors
from stanmi.cores import cores
from stanmi.levels import blocks
from tests.processes import alive, long_chains, until
from tests.study.cases import SHORT, assert_same, scenario, study

pytestmark = pytest.mark.filterwarnings("ignore::stanmi.ConvergenceWarning")
posix = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
REPLICATIONS = 10


class Counting(ThreadPoolExecutor):
    jobs = 0

    def submit(self, *arguments):
        self.jobs += 1
        return super().submit(*arguments)


@pytest.fixture
def threads():
    with Counting(2) as pool:
        yield pool


@pytest.fixture
def eager(monkeypatch):
    """Local processes start after the first job, however short, and on any machine."""
    monkeypatch.setattr(executors, "START_SECONDS", -np.inf)
    monkeypatch.setattr(executors, "cores", lambda: 2)


@pytest.fixture(scope="module")
def whole():
    return study(replications=REPLICATIONS)


def report(k):
    from threadpoolctl import threadpool_info

    warnings.warn(f"job {k}", RuntimeWarning, stacklevel=1)
    warnings.warn("every job", stanmi.InputWarning, stacklevel=1)
    return os.getpid(), cores(), max(library["num_threads"] for library in threadpool_info())


def test_short_jobs_start_no_process():
    assert executors.run(os.getpid, [()] * 20, None, "", False) == [os.getpid()] * 20


@pytest.mark.parametrize("processes", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_workers_keep_to_their_cores_and_pass_their_warnings_on(eager, threads, processes):
    with pytest.warns(Warning) as caught:
        _, *results = executors.run(
            report, [(k,) for k in range(3)], None if processes else threads, "", False
        )
    assert [str(warning.message) for warning in caught] == ["job 0", "every job", "job 1", "job 2"]
    assert caught[1].category is stanmi.InputWarning and caught[1].filename == __file__
    # A user's executor may be shared, but a local worker may use a core that its neighbour has left.
    expected = (True, 2, 1) if processes else (False, 1, 1)
    assert [(pid != os.getpid(), *used) for pid, *used in results] == [expected] * 2


@pytest.mark.slow
def test_a_killed_local_worker_costs_no_job(eager):
    def job(k, parent):
        if k == 1 and os.getpid() != parent:
            os._exit(1)
        return k

    with pytest.warns(RuntimeWarning, match="worker was killed"):
        assert executors.run(job, [(k, os.getpid()) for k in range(3)], None, "", False) == [0, 1, 2]


def test_refits_do_not_depend_on_the_executor(threads):
    design = stanmi.CFA.design("f =~ a + b + c", 60, group=["x", "y"] * 30)
    fit = design.fit(seed=1, **SHORT)
    assert fit.kfold(2, executor=threads).elpd_i.equals(fit.kfold(2).elpd_i)
    with pytest.warns(stanmi.ConvergenceWarning, match="NOT CONVERGED"):
        ladder = stanmi.invariance_ladder(fit, ["dic"], threads)
    assert threads.jobs == 2 + 3 and ladder.fits["configural"] is fit
    assert ladder.fits["strict"].settings == fit.settings
    pd.testing.assert_frame_equal(
        ladder.table, stanmi.invariance_ladder(fit, ["dic"]).table, check_exact=True
    )


def test_the_bootstrap_does_not_depend_on_the_executor(threads):
    people = stanmi.CFA.design("f =~ a + b + c", 200).scope.data.assign(g=["x", "y"] * 100)
    here, there = (
        stanmi.fit_joint("f =~ a + b + c", people, group="g", bootstrap=25, seed=1, executor=executor)
        for executor in (None, threads)
    )
    assert threads.jobs == 3 and len(np.unique(here.replicates.mean[:, 1])) == 25
    np.testing.assert_array_equal(here.replicates.mean, there.replicates.mean)


@pytest.mark.parametrize(("units", "jobs"), [(100, 2), (2, 4)])
def test_linkage_levels_do_not_depend_on_the_executor(threads, monkeypatch, tmp_path, units, jobs):
    monkeypatch.setattr(blocks, "BLOCK_UNITS", units)
    design, values = scenario()
    rows = design.simulate(**values, seed=1).responses
    options = {"group": "group", "seed": 1, **SHORT}
    fit = stanmi.fit_linkage_levels(rows, executor=threads, file=tmp_path / "fit.nc", **options)
    assert fit.posterior.equals(stanmi.load(tmp_path / "fit.nc").update().posterior)
    assert fit.idata["sample_stats"].equals(fit.update().idata["sample_stats"]) and threads.jobs == jobs
    # The blocks' draws are put together as draws of the whole program.
    assert fit.resumable() is fit
    with stanmi.engine.stan.Stan(fit.model.program()) as stan:
        density = stan.log_density(fit.idata["unconstrained_posterior"]["point"][0].to_numpy())[0]
    np.testing.assert_allclose(density, fit.idata["sample_stats"]["lp"][0], rtol=1e-6)


def endless(parent, ending):
    """Either a long fit, which writes how it ended, or a job that fails once that one is running."""
    if ending is None:
        until(lambda: long_chains(parent))
        raise KeyError("a mistake")
    try:
        scenario()[0].fit(chains=1, draws=10**6, warmup=30)
    except stanmi.SamplingError as error:
        ending.write_text(str(error))


def assert_an_error_stops_the_other_jobs(executor, ending):
    with pytest.raises(KeyError, match="a mistake"):
        executors.run(endless, [(os.getpid(), ending), (os.getpid(), None)], executor, "", False)
    until(lambda: ending.exists() and "stopped" in ending.read_text())


def test_an_error_stops_running_chains(threads, tmp_path):
    assert_an_error_stops_the_other_jobs(threads, tmp_path / "ending")


@posix
def test_a_dask_cluster_that_loses_a_worker(whole, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path / "dask"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        assert_an_error_stops_the_other_jobs(client, tmp_path / "ending")
        pids, busy = client.run(os.getpid), []

        def kill():
            until(lambda: list(tmp_path.glob("study/*-*.json")))
            busy.append(
                until(lambda: next((worker for worker, jobs in client.processing().items() if jobs), None))
            )
            os.kill(pids[busy[0]], signal.SIGKILL)

        killer = threading.Thread(target=kill)
        killer.start()
        result = study(replications=REPLICATIONS, executor=client, folder=tmp_path / "study")
        killer.join()
        assert not psutil.pid_exists(pids[busy[0]])
        with pytest.warns(Warning, match="job") as caught:
            assert executors.run(report, [(0,)], client, "", False)[0][0] != os.getpid()
        assert len(caught) == 2
    assert_same(result, whole)


def script(tmp_path, call):
    """A script with no `__main__` guard, whose study goes to local processes after one replication."""
    (tmp_path / "temporary").mkdir()
    (tmp_path / "script.py").write_text(
        "import signal, stanmi.executors as executors\n"
        "from tests.study.cases import *\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"executors.START_SECONDS, executors.cores = -1e9, lambda: 2\n{call}"
    )
    environment = {"TMPDIR": str(tmp_path / "temporary"), "PYTHONPATH": str(Path(__file__).parents[2])}
    return subprocess.Popen(
        [sys.executable, "script.py"], cwd=tmp_path, env=os.environ | environment, stderr=subprocess.PIPE
    )


@posix
def test_a_killed_study_resumes(whole, tmp_path, threads):
    python = script(tmp_path, "study(replications=1000, folder='study')")
    until(lambda: len(list(tmp_path.glob("study/*-*.json"))) >= 4)
    children = psutil.Process(python.pid).children(recursive=True)
    python.kill()
    python.communicate(timeout=60)
    until(lambda: not any(map(alive, children)))
    kept = {file: file.stat().st_mtime_ns for file in tmp_path.glob("study/*-*.json")}
    finished = sum(json.loads(file.read_text())["replication"] <= REPLICATIONS for file in kept)
    assert_same(study(replications=REPLICATIONS, folder=tmp_path / "study", executor=threads), whole)
    assert threads.jobs == REPLICATIONS - finished
    assert all(file.stat().st_mtime_ns == written for file, written in kept.items())


@posix
@pytest.mark.slow
@pytest.mark.parametrize("sent", ["SIGINT", "SIGKILL"])
def test_no_chain_outlives_its_caller(tmp_path, sent):
    job = "lambda draws: scenario(2000)[0].fit(chains=1, draws=draws, warmup=30)"
    python = script(tmp_path, f"executors.run({job}, [(10,), (10**6,), (10**6,)], None, '', False)")
    until(lambda: len(long_chains(python.pid)) == 2)
    children = psutil.Process(python.pid).children(recursive=True)
    python.send_signal(signal.Signals[sent])
    errors = python.communicate(timeout=60)[1].decode()
    assert sent != "SIGINT" or errors.strip().endswith("KeyboardInterrupt")
    until(lambda: not any(map(alive, children)))
    # A killed Python leaves the empty folder that cmdstanpy makes on import.
    assert not list((tmp_path / "temporary").glob("*" if sent == "SIGINT" else "stanmi-*"))
