"""Batches and draws on dask workers, all of them started here on 127.0.0.1."""

import json
import os
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile

from gramc.cli.failures import Failure
from gramc.cli.workers import LOOPBACK, Workers

distributed = pytest.importorskip("distributed")
BATCH = "run stripes.gram N=scan*.png mu=4,30 --task sample --seed 3"


@pytest.fixture(scope="module")
def cluster():
    """Its workers begin outside the folder in which the commands run."""
    with Workers(2) as workers:
        yield workers._client


def assert_same_arrays(first, second, count):
    archives = sorted(Path(first).glob("**/result.npz"))
    assert len(archives) == count
    for archive in archives:
        assert archive.read_bytes() == (second / archive.relative_to(first)).read_bytes()


@pytest.mark.usefixtures("scans")
def test_local_workers_give_what_one_process_does(gramc):
    Path("scan0.png").write_text("no image")
    gramc(f"{BATCH} -o here", status=2)
    assert "error: scan0: " in gramc(f"{BATCH} -o there --workers 2", status=2).stderr
    assert_same_arrays("here", Path("there"), 3)


def test_draws_do_not_depend_on_who_makes_them(cluster, gramc):
    command = "run ising i=64 j=512 --sweeps 2 --draws 100 --seed 1"
    gramc(f"{command} -o here")
    assert gramc(f"{command} -o there --scheduler {cluster.scheduler.address}").stderr == ""
    assert_same_arrays("here", Path("there"), 1)


@pytest.mark.usefixtures("scans")
def test_what_is_no_address_is_named(gramc):
    assert "the scheduler `no://thing`" in gramc(f"{BATCH} --scheduler no://thing", status=2).stderr


def test_a_local_cluster_listens_on_loopback_alone(cluster):
    import psutil

    processes = [psutil.Process(), *map(psutil.Process, cluster.run(os.getpid).values())]
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_a_killed_worker_is_named_and_its_work_is_done_again(cluster, gramc, scans):
    def die_at_first_sight_of(name, mark):
        from gramc.io import read as module

        def read(request, read=module.read):
            if request.path.name == name and not os.path.exists(mark):
                open(mark, "w").close()
                os._exit(9)
            return read(request)

        module.read = read

    cluster.run(die_at_first_sight_of, "scan2.png", os.path.abspath("died"))
    outcome = gramc(f"{BATCH} -o there --scheduler {cluster.scheduler.address}", status=1)
    assert "error: the worker tcp://127.0.0.1:" in outcome.stderr
    assert "scan2" in outcome.stderr
    gramc(f"{BATCH} -o here")
    assert_same_arrays("here", Path("there"), len(scans))


def test_work_that_kills_every_worker_fails_alone(cluster):
    calls = {"fatal": partial(os._exit, 9), **{str(n): partial(np.square, n) for n in range(5)}}
    with Workers(address=cluster.scheduler.address) as workers:
        outcomes = dict(workers.each(calls, "call", progress=False))
    assert outcomes == {"fatal": Failure("its worker died", 1), **{str(n): n * n for n in range(5)}}


@pytest.mark.usefixtures("scans")
def test_tiles_do_not_depend_on_who_solves_them(cluster, gramc):
    zarr = pytest.importorskip("zarr")
    tifffile.imwrite("a.tif", np.random.default_rng(0).poisson(12, (40, 40)), compression="zlib")
    command = "run stripes.gram N=a.tif mu=11,13 --task sample --seed 3 --tile 20"
    gramc(f"{command} -o here")
    gramc(f"{command} -o there --scheduler {cluster.scheduler.address}")
    here, there = (zarr.open_array(f"{name}/C.zarr")[...] for name in ("here", "there"))
    assert 0.2 < here.mean() < 0.8
    assert np.array_equal(here, there)


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize(
    ("target", "answer", "said"),
    [
        ("gramc.backend.cache.source_digest", "other", "does not have the same gramc"),
        ("gramc.cli.cluster_checks._exists", False, "has a disk of its own"),
        ("gramc.cli.cluster_checks._state", None, "does not have this machine's"),
    ],
)
def test_a_worker_that_is_not_like_this_machine_is_refused(cluster, gramc, target, answer, said):
    def stand_in():
        from unittest import mock

        mock.patch(target, return_value=answer).start()

    def restore():
        from unittest import mock

        mock.patch.stopall()

    cluster.run(stand_in, workers=list(cluster.nthreads())[:1])
    try:
        assert said in gramc(f"{BATCH} -o out --scheduler {cluster.scheduler.address}", 2).stderr
    finally:
        cluster.run(restore)
    assert not Path("out").exists()


@pytest.mark.usefixtures("scans")
@pytest.mark.parametrize("said", ["the cluster has no worker left", "the scheduler is gone"])
def test_a_cluster_that_collapses_leaves_a_report_of_what_finished(gramc, monkeypatch, said):
    import dask

    from gramc.cli import batch

    threads = {"processes": False, "protocol": "tcp", "host": LOOPBACK, "dashboard_address": None}
    threads |= {"scheduler_kwargs": {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}}
    released = threading.Event()

    def bind(*arguments, bind=batch.bind):
        if list(Path("out").glob("*/.finished")):
            time.sleep(0.3)  # in which the first result arrives
            dying = own.workers[0] if "worker" in said else own.scheduler
            own.loop.add_callback(
                dying.close, **{"executor_wait": False} if "worker" in said else {}
            )
            released.wait(30)
            raise OSError
        return bind(*arguments)

    monkeypatch.setattr(batch, "bind", bind)
    monkeypatch.setattr("gramc.cli.workers.SECONDS_WITHOUT_WORKERS", 0.5)
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),  # or its close waits 30
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **threads) as own,
    ):
        outcome = gramc(f"{BATCH} -o out --scheduler {own.scheduler_address}", status=1)
        released.set()
    report = json.loads(Path("out/result.json").read_text())
    assert (len(report["results"]), list(report["failed"].values())) == (1, [said] * 2)
    assert said in outcome.stderr
