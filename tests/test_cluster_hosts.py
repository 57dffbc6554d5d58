"""Ranks on other hosts, through mpirun and through Slurm."""

import os
import signal
import tempfile
from pathlib import Path

import numpy as np
import pytest
import reduction_oracle as oracle
from cluster_client import order, process_of, spread
from cluster_rigs import failure_of, one_slurm_node, require, start_endless, two_hosts, wait_for_none_left
from harness import Server, wait_until
from reduction_checks import assert_matches, mixtures, save
from register_scenes import distance, ground, similarity, view


def serve(folder, settings):
    return Server(data={"scratch": folder.path.parent}, arguments=["--gpus=none"], config=settings)


def assert_solves(server, folder, hosts, balance):
    cube = mixtures(41, 37)
    inputs = {"image": save(folder, cube, "mixtures"), "components": 3}
    result = spread(server, "kpca", inputs, ranks=len(hosts), balance=balance)
    assert [rank["host"] for rank in result.report["ranks"]] == hosts
    assert_matches(result, oracle.reference("kpca", cube, 4))


@pytest.mark.slow
def test_ranks_on_separate_hosts(folder, tmp_path):
    require("mpirun", "ip", "nsenter", root=True)
    with two_hosts(tmp_path) as settings, serve(folder, settings) as server:
        assert_solves(server, folder, ["alder", "alder", "birch", "birch"], [1, 2, 3, 2])
        scene, true = ground((150, 170, 3), 1), similarity(1.2, 35, (110, 120), (80, 75))
        pair = {
            "reference": save(folder, scene, "reference"),
            "target": save(folder, view(scene, true, (110, 120)), "target"),
        }
        moved = spread(server, "register", pair, ranks=3, balance="equal")
        assert distance(moved.report["matrix"], true, (110, 120)) < 0.05
        np.testing.assert_allclose(moved.raster("image"), server.run("register", pair).raster("image"), atol=0.1)
        assert "1 to 5 ranks" in order(server, "register", pair, ranks=6).problem(400)["detail"]

        job = start_endless(server, folder, ranks=3, balance="equal")
        server.run("register", pair, outputs=["report"])  # no device of this host is held
        os.kill(process_of(server, 2), signal.SIGKILL)
        assert "signal 9" in failure_of(server, job)["detail"]
        wait_for_none_left(server)


@pytest.mark.slow
def test_a_job_through_slurm(folder):
    require("srun", "slurmd", "slurmctld", "munged", "ip", "nsenter", root=True)
    # A socket's path must be short.
    with (
        tempfile.TemporaryDirectory() as rig,
        one_slurm_node(Path(rig)) as (settings, ask),
        serve(folder, settings) as server,
    ):
        assert_solves(server, folder, ["node"] * 3, "measured")

        job = start_endless(server, folder, ranks=2, balance="equal")
        assert ask("squeue", "--noheader", "--states=running", "--format=%j").split() == ["swathd"]
        os.kill(process_of(server, 1), signal.SIGKILL)
        assert "task 1: Killed" in failure_of(server, job)["detail"]

        job = start_endless(server, folder, ranks=2, balance="equal")
        server.request("DELETE", f"/jobs/{job}").expect(200)
        wait_for_none_left(server)
        wait_until(lambda: not ask("squeue", "--noheader"), "Slurm's queue to empty")
