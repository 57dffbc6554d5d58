"""Jobs wait for memory that others hold, and fail at once if they could never have it."""

import io
import random
import re
import time
from pathlib import Path

import numpy as np
import pytest
from harness import Server, wait_until
from stand_in import StandIn

MIB = 1 << 20


def leave_free(service, device, mib):
    (service.signs / "draft").write_text(str(mib))
    (service.signs / "draft").replace(service.signs / f"free-{device}")


@pytest.fixture
def capped(tmp_path):
    with StandIn(tmp_path, "--memory=10000M", gpus=1) as service:
        yield service


def test_job_that_can_never_fit_fails_at_once_with_the_figures(capped):
    capped.hold("never", host_mib=9000, device_mib=15000)
    for name, figures in (("host_mib", "host memory, .* at most 9.8 GiB"), ("device_mib", "GPU .* at most 15.5 GiB")):
        assert re.search(f"at least 20.0 GiB of {figures}", capped.refuse("act", {name: 20480})["detail"])


@pytest.mark.parametrize(("name", "memory", "source"), [("host_mib", "host", "cpu"), ("device_mib", "GPU", "GPU-0")])
def test_job_waits_for_other_users_memory_and_cannot_be_starved(capped, name, memory, source):
    ana, ben = capped.add_user("ana"), capped.add_user("ben")
    limit = capped.device(source)["memory_limit"] // MIB
    ana.hold("first", **{name: limit // 2})
    large = ben.queue({name: limit * 3 // 4})
    status = ben.wait_for_reason(large, f"Waiting for {memory} memory")
    assert f"needs {limit * 0.75 / 1024:.1f} GiB" in status["waiting"]
    assert limit // 2 <= capped.device(source)["memory_reserved"] // MIB < limit * 3 // 4

    # A job that would still be in the way stays behind, though it fits now; one that would not, passes.
    rival = ana.queue({name: limit // 3, "gate": "never"})
    ana.wait_for_reason(rival, f"Waiting for {memory} memory")
    for user in (ana, ben):
        user.hold("never", **{name: limit // 20})
    capped.open_gate("first")
    assert (ben.wait(large)["status"], ben.starts(large)) == ("successful", 2)
    ana.wait_at_gate(rival)


def test_running_jobs_that_wait_for_each_other_both_finish(capped):
    jobs = [capped.hold("gate", host_mib=4000, later_mib=8000) for _ in range(2)]
    capped.open_gate("gate")
    assert [capped.wait(job)["status"] for job in jobs] == ["successful"] * 2
    assert capped.device("cpu")["memory_reserved"] == 0


def let_jobs_run_long():
    """A job pauses for as long as it has run, so this is the time that the test then has."""
    time.sleep(12)


def pause(service, job, gate):
    service.open_gate(gate)
    wait_until(lambda: "Paused until it can have" in service.get(f"/jobs/{job}").get("message", ""), "the pause")


@pytest.mark.slow
def test_job_that_has_run_long_pauses_for_memory_and_newcomers_leave_it_room(capped):
    capped.hold("first", host_mib=4500)
    job = capped.hold("gate", later_mib=6000)
    let_jobs_run_long()
    pause(capped, job, "gate")
    assert "5.9 GiB of host memory" in capped.get(f"/jobs/{job}")["message"]
    rival = capped.queue({"host_mib": 4500, "gate": "never"})
    capped.wait_for_reason(rival, "Waiting for host memory")
    capped.run("act", {"host_mib": 1000})
    capped.open_gate("first")
    assert (capped.wait(job)["status"], capped.starts(job)) == ("successful", 1)
    capped.wait_at_gate(rival)


@pytest.mark.slow
def test_paused_job_is_not_thrown_back_for_another_that_will_go_on(capped):
    capped.hold("first", host_mib=5000)
    older = capped.hold("older", later_mib=9000)
    newer = capped.hold("newer", host_mib=2000, later_mib=6000)
    let_jobs_run_long()
    pause(capped, older, "older")
    pause(capped, newer, "newer")
    capped.open_gate("first")
    assert [(capped.wait(job)["status"], capped.starts(job)) for job in (older, newer)] == [("successful", 1)] * 2


def test_running_job_does_not_yield_to_a_later_one_that_waits_for_it(capped):
    capped.hold("first", host_mib=6000)
    earlier = capped.queue({"host_mib": 6000})
    capped.wait_for_reason(earlier, "Waiting for host memory")
    job = capped.hold("gate", host_mib=2000, later_mib=4000)
    capped.open_gate("first")
    capped.wait(earlier)
    later = capped.queue({"host_mib": 9000})
    capped.wait_for_reason(later, "Waiting for host memory")
    capped.open_gate("gate")
    assert (capped.wait(job)["status"], capped.starts(job)) == ("successful", 1)
    assert capped.wait(later)["status"] == "successful"


def test_job_keeps_its_place_while_the_gpu_is_measured(capped):
    capped.hold("first", device_mib=8000)
    large = capped.queue({"device_mib": 15872})
    capped.wait_for_reason(large, "Waiting for GPU memory")
    rival = capped.queue({"gate": "never"})
    capped.wait_for_reason(rival, "Waiting for GPU memory")
    capped.open_gate("first")
    capped.wait_at_gate(rival)
    assert capped.wait(large)["status"] == "successful"


def test_job_is_not_starved_on_one_gpu_while_another_program_fills_the_other(tmp_path):
    with StandIn(tmp_path, gpus=2) as service:
        leave_free(service, "GPU-1", 1024)
        service.hold("first", device_mib=8000)
        large = service.queue({"device_mib": 12000})
        service.wait_for_reason(large, "another program leaves")
        rival = service.queue({"device_mib": 6000, "gate": "never"})
        service.wait_for_reason(rival, "GPU memory")
        service.open_gate("first")
        service.wait_at_gate(rival)
        assert service.wait(large)["status"] == "successful"


def test_any_mix_of_needs_ends_within_the_limits(capped):
    chance, users = random.Random(3), [capped, capped.add_user("ana"), capped.add_user("ben")]
    jobs = []
    for _ in range(60):
        device, user = chance.choice(["cpu", "cuda"]), chance.choice(users)
        needs = {name: chance.choice([1, 300, 4000, 6000, 10000]) for name in ("host_mib", "later_mib")}
        needs |= {"device_mib": chance.choice([1, 5000, 9000, 15872])} if device == "cuda" else {}
        jobs.append(user.queue(needs | {"gate": "gate"}, device=device, priority=chance.randrange(3)))
    capped.open_gate("gate")

    def settled():
        assert all(device["memory_reserved"] <= device["memory_limit"] for device in capped.get("/devices")["devices"])
        return not capped.get("/jobs?owner=*&status=accepted,running")["jobs"]

    wait_until(settled, "the queue to empty")
    assert {capped.wait(job)["status"] for job in jobs} == {"successful"}


def test_job_waits_for_a_gpu_that_another_program_fills(capped):
    leave_free(capped, "GPU-0", 1024)
    job = capped.queue({"device_mib": 4096})
    capped.wait_for_reason(job, "needs 4.0 GiB, and another program leaves 1.0 GiB")
    wait_until(lambda: capped.device("GPU-0")["health"] == "full", "the GPU to show as full")
    assert capped.get("/health")["status"] == "ok"
    capped.run("act", {"device_mib": 100})
    leave_free(capped, "GPU-0", 5000)
    assert (capped.wait(job)["status"], capped.starts(job)) == ("successful", 2)


def test_job_that_an_empty_gpu_cannot_hold_fails_with_the_figures(capped):
    leave_free(capped, "GPU-0", 15000)
    problem = capped.wait(capped.queue({"device_mib": 15500}))["exception"]
    assert problem["type"].endswith("too-large")
    assert re.search("at least 15.1 GiB of GPU .* at most 14.6 GiB", problem["detail"])


def test_job_that_loses_its_memory_again_needs_no_more_for_that(capped):
    job = capped.queue({"device_mib": 4096, "start": "start"})
    for _ in range(2):
        capped.wait_at_gate(job)
        leave_free(capped, "GPU-0", 1024)
        capped.open_gate("start")
        capped.wait_for_reason(job, "needs 4.0 GiB, and another program leaves 1.0 GiB")
        leave_free(capped, "GPU-0", 4096)
    capped.open_gate("start")
    assert (capped.wait(job)["status"], capped.starts(job)) == ("successful", 3)


def test_job_that_has_lacked_gpu_memory_is_offered_none_to_spare(capped):
    assert 0 < capped.run("act", {"device_mib": 1}).report["spare"] <= capped.device("GPU-0")["memory_limit"] / 4
    leave_free(capped, "GPU-0", 1024)
    job = capped.queue({"device_mib": 4096})
    capped.wait_for_reason(job, "another program leaves")
    leave_free(capped, "GPU-0", 16000)
    assert capped.result(job).report["spare"] == 0


def test_job_whose_library_lacks_memory_waits_for_more_than_it_had(capped):
    (capped.signs / "library").write_text("200")
    leave_free(capped, "GPU-0", 4100)
    job = capped.queue({"device_mib": 4000})
    capped.wait_for_reason(job, "another program leaves")
    leave_free(capped, "GPU-0", 4200)
    assert (capped.wait(job)["status"], capped.starts(job)) == ("successful", 3)


def test_job_on_ranks_waits_for_a_gpu_that_another_program_fills(capped):
    leave_free(capped, "GPU-0", 1024)
    job = capped.queue({"device_mib": 4096}, ranks=2)
    capped.wait_for_reason(job, "another program leaves 1.0 GiB")
    capped.run("act", {"device_mib": 100})
    leave_free(capped, "GPU-0", 5000)
    assert (capped.wait(job)["status"], capped.starts(job)) == ("successful", 3)
    leave_free(capped, "GPU-0", 16000)
    job = capped.queue({"device_mib": 20000}, ranks=2)
    assert (capped.wait(job)["status"], capped.starts(job)) == ("failed", 2)


def test_users_who_wait_for_a_gpu_do_not_keep_replacing_workers(tmp_path):
    service = StandIn(tmp_path, gpus=1)
    (service.signs / "context").write_text("400")
    leave_free(service, "GPU-0", 4200)
    with service:
        ana = service.add_user("ana")
        large, small = service.queue({"device_mib": 4300}), ana.queue({"device_mib": 4000})
        ana.wait_for_reason(small, "another program leaves 3.7 GiB")
        trimmed = service.signs / "trimmed-GPU-0"
        for _ in range(2):
            trimmed.unlink()
            wait_until(trimmed.exists, "another measurement")
        assert len(list(service.signs.glob("worker-GPU-0.*"))) == 2
        leave_free(service, "GPU-0", 4500)
        assert ana.wait(small)["status"] == "successful"
        service.wait_for_reason(large, "another program leaves")


@pytest.mark.slow
def test_gpu_with_room_for_one_worker_serves_the_user_who_waits(tmp_path):
    service = StandIn(tmp_path, gpus=1)
    (service.signs / "context").write_text("400")
    leave_free(service, "GPU-0", 700)
    with service:
        assert service.add_user("ana").run("act", {}).report["device"] == "GPU-0"


def test_job_moves_to_the_gpu_that_has_room(tmp_path):
    with StandIn(tmp_path, gpus=2) as service:
        leave_free(service, "GPU-0", 1024)
        assert service.run("act", {"device_mib": 4096}).report["device"] == "GPU-1"


def test_gpu_too_full_for_a_worker_is_not_broken(tmp_path):
    service = StandIn(tmp_path, gpus=1)
    leave_free(service, "GPU-0", 0)
    with service:
        job = service.queue()
        service.wait_for_reason(job, "too little for a worker to start")
        assert (service.device("GPU-0")["health"], service.get("/health")["status"]) == ("full", "ok")
        leave_free(service, "GPU-0", 5000)
        assert (service.wait(job)["status"], service.starts(job)) == ("successful", 1)
        assert service.device("GPU-0")["health"] == "ok"


def test_idle_workers_give_back_a_gpu_that_ranks_will_use(capped):
    capped.queue(ranks=1)
    wait_until((capped.signs / "trimmed-GPU-0").exists, "the idle worker to be told")


def test_idle_workers_make_room(capped):
    capped.add_user("ana").run("act", {}, "cpu")
    assert len(capped.workers()) == 3
    capped.hold("never", "cpu", host_mib=10000)
    wait_until(lambda: len(capped.workers()) == 1, "the idle workers to leave")


@pytest.mark.slow
def test_real_jobs_take_turns_under_the_cap_with_the_same_results(server, folder):
    """An exact ISOMAP of 4096 pixels holds 64 MiB of paths, so two do not fit together."""
    saved = io.BytesIO()
    np.save(saved, np.random.default_rng(5).random((64, 64, 3), np.float32))
    inputs = {"image": server.upload(f"{folder.path.name}.npy", saved.getvalue()), "components": 2, "neighbors": 8}
    expected = server.run("isomap", inputs, "cpu").content("image")
    with Server(arguments=["--memory=150M", "--gpus=none", "--threads=2"]) as capped:
        inputs["image"] = capped.upload("cube.npy", saved.getvalue())
        [worker] = capped.workers()

        def peak():
            return int(Path(f"/proc/{worker}/status").read_text().partition("VmHWM:")[2].split()[0]) << 10

        before = peak()
        jobs = [capped.submit("isomap", inputs) for _ in range(3)]
        assert [capped.result(job).content("image") for job in jobs] == [expected] * 3
        # A second job may use what the first leaves of the cap, and the libraries' code and buffers are on no meter.
        assert 64 * MIB < peak() - before < (150 + 20) * MIB

        np.save(saved := io.BytesIO(), np.random.default_rng(5).random((96, 96, 3), np.float32))
        inputs["image"] = capped.upload("larger.npy", saved.getvalue())
        assert re.search(
            r"at least 3\d\d\.\d MiB of host .* at most 150.0 MiB", capped.refuse("isomap", inputs)["detail"]
        )
