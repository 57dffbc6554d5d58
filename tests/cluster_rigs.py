"""Hosts and a Slurm for the cluster's tests, each in network namespaces that reach nothing else."""

import contextlib
import os
import shutil
import subprocess

import numpy as np
import pytest
from cluster_client import launched, start
from harness import wait_until
from programs import describe
from reduction_checks import save


def require(*programs, root=False):
    lacking = [program for program in programs if not shutil.which(program)]
    if "mpi_problem" in describe() or lacking:
        pytest.skip(f"needs MPI and {', '.join(programs)}")
    if root and subprocess.run(["unshare", "--net", "--uts", "true"], check=False).returncode:
        pytest.skip("needs the right to make namespaces")


def start_endless(server, folder, **run):
    """A job that runs until it is stopped, once its ranks are deep in their work."""
    noise = np.random.default_rng(0).normal(size=(400, 500, 24)).astype("f4")
    inputs = {"image": save(folder, noise), "landmarks": 200000, "tolerance": 1e-7, "max_passes": 1000}
    job = start(server, "kpca", inputs, device="cpu", **run)

    def is_solving():
        status = server.get(f"/jobs/{job}")
        assert status["status"] in ("accepted", "running"), status
        return status.get("message") == "finding the components"

    wait_until(is_solving, "the ranks to start solving")
    return job


def failure_of(server, job):
    assert server.wait(job)["status"] == "failed"
    return server.request("GET", f"/jobs/{job}/results").json()


def wait_for_none_left(server):
    wait_until(lambda: not launched(server), "the job's processes to go")


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


class Host:
    """A network namespace with a host name. It lasts until the stack closes, or this process ends."""

    def __init__(self, stack, name):
        command = ["unshare", "--net", "--uts", "sh", "-c", f"hostname {name} && ip link set lo up && echo && exec cat"]
        holder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline()
        self.process = holder.pid
        self.enter = f"nsenter --target {holder.pid} --net --uts"

    def ip(self, *commands):
        subprocess.run([*self.enter.split(), "ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


@contextlib.contextmanager
def two_hosts(folder):
    """The settings for the hosts `alder`, with two slots, and `birch`, with three. mpirun runs on a third."""
    with contextlib.ExitStack() as stack:
        head, cases = Host(stack, "head"), ""
        head.ip("link add switch type bridge", "address add 10.77.0.1/24 dev switch", "link set switch up")
        for number, name in enumerate(("alder", "birch"), 2):
            host = Host(stack, name)
            head.ip(
                f"link add {name} type veth peer name cable netns {host.process}", f"link set {name} master switch up"
            )
            host.ip(f"address add 10.77.0.{number}/24 dev cable", "link set cable up")
            cases += f"10.77.0.{number}) enter='{host.enter}' ;; "
        # In place of ssh, which would not pass the environment on either.
        unset = "-u TMPDIR -u OPENBLAS_NUM_THREADS -u GOMP_SPINCOUNT"
        agent = script(folder / "agent", f'case $1 in {cases}esac; shift; exec env {unset} $enter sh -c "$*"')
        mpirun = script(folder / "mpirun", f'exec {head.enter} mpirun "$@"')
        (folder / "hosts").write_text("# two test hosts\n10.77.0.2 slots=2\n10.77.0.3\n10.77.0.3 slots=2 max_slots=8\n")
        yield f"[cluster]\nlauncher = {mpirun} --mca plm_rsh_agent {agent}\nhostfile = {folder}/hosts\n"


SLURM_SETTINGS = """ClusterName=test
SlurmctldHost=node(10.78.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
TmpFS={folder}
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node NodeAddr=10.78.0.1 CPUs=8
PartitionName=all Nodes=node Default=YES State=UP
"""


@contextlib.contextmanager
def one_slurm_node(folder):
    """The settings for a Slurm whose node is `node`, and a function that runs one of its commands."""
    with contextlib.ExitStack() as stack:
        host = Host(stack, "node")
        host.ip("link add cable type veth peer name end", "address add 10.78.0.1/24 dev cable", "link set cable up")
        (folder / "slurm.conf").write_text(SLURM_SETTINGS.format(folder=folder))
        (folder / "spool").mkdir()
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        prefix = f"env SLURM_CONF={folder}/slurm.conf {host.enter}"
        log = stack.enter_context((folder / "slurm.log").open("w"))

        def serve(*command):
            process = subprocess.Popen(
                [*prefix.split(), "setpriv", "--pdeathsig=KILL", *command], stdout=log, stderr=log
            )
            stack.callback(process.wait)
            stack.callback(process.kill)

        def ask(*command):
            return subprocess.run([*prefix.split(), *command], capture_output=True, text=True, check=False).stdout

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        serve("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, "munged")
        serve("slurmctld", "-D")
        serve("slurmd", "-D", "-N", "node")
        wait_until(lambda: ask("sinfo", "--noheader", "--format=%t").strip() == "idle", "Slurm's node to be idle")
        srun = script(folder / "srun", f'exec {prefix} srun "$@"')
        yield f"[cluster]\nlauncher = {srun} --job-name=swathd\n", ask
