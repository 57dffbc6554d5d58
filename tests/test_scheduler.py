"""Slots, several GPUs, and workers that die, hang or never start."""

import collections
import contextlib
import json
import os
import signal

import pytest
from harness import wait_until
from stand_in import StandIn


def loads(service):
    return {device["id"]: device["running"] for device in service.get("/devices")["devices"]}


def test_workers_are_warm_and_confined_to_their_folders(tmp_path):
    with StandIn(tmp_path, gpus=2) as service:
        workers = service.workers()
        assert [device["workers"] for device in service.get("/devices")["devices"]] == [1, 1, 1]
        report = service.run("act", {}).report
        assert report["worker"] in workers
        own = service.state / "store/users/1"
        assert list(zip(report["arguments"][::2], report["arguments"][1::2], strict=True)) == [
            ("--device", "cuda"),
            ("--slots", "8"),
            ("--write", f"{own}/scratch"),
            *(("--read", str(path)) for path in (service.shared.path, own / "files", own / "results")),
        ]
        descriptors = {
            os.readlink(f"/proc/{report['worker']}/fd/{name}") for name in os.listdir(f"/proc/{report['worker']}/fd")
        }
        assert not any(str(service.state) in target for target in descriptors)


def test_device_choice(tmp_path):
    with StandIn(tmp_path, gpus=1) as service:
        image = {"image": service.upload("a", b"1")}
        for process, inputs, preferred in (("act", {}, "GPU-0"), ("copy", image, "cpu")):
            devices = [
                service.run(process, inputs, device).report["device"] for device in (None, "auto", "cpu", "cuda")
            ]
            assert devices == [preferred, preferred, "cpu", "GPU-0"]


def test_jobs_spread_over_gpus_and_then_wait_in_order(tmp_path):
    with StandIn(tmp_path, "--slots=2", gpus=3) as service:
        held = [service.hold(f"held-{index}") for index in range(3)]
        assert loads(service) == {"cpu": 0, "GPU-0": 1, "GPU-1": 1, "GPU-2": 1}
        held += [service.hold("rest") for _ in range(3)]
        queued = [service.submit("act", {}) for _ in range(4)]
        assert service.run("act", {}, "cpu").report["device"] == "cpu"
        assert {service.get(f"/jobs/{job}")["status"] for job in queued} == {"accepted"}
        cancelled = queued.pop(1)
        service.request("DELETE", f"/jobs/{cancelled}").expect(200)

        service.open_gate("held-1")
        assert {service.result(job).report["device"] for job in [held[1], *queued]} == {"GPU-1"}
        started = [service.get(f"/jobs/{job}")["started"] for job in queued]
        assert started == sorted(started)
        assert service.starts(cancelled) == 0
        for gate in ("held-0", "held-2", "rest"):
            service.open_gate(gate)
        assert set(collections.Counter(service.result(job).report["device"] for job in held).values()) == {2}


def test_input_deleted_while_its_job_waits(tmp_path):
    with StandIn(tmp_path, "--slots=1") as service:
        service.hold("first")
        (image := service.shared / "a").path.write_bytes(b"1")
        job = service.submit("copy", {"image": image})
        image.path.unlink()
        service.open_gate("first")
        assert service.wait(job)["exception"]["field"] == "image"
        assert loads(service) == {"cpu": 0}


def test_killed_workers_jobs_run_again(tmp_path):
    with StandIn(tmp_path) as service:
        jobs = [service.hold("gate", text=f"text {index}") for index in range(3)]
        os.kill(service.workers()[0], signal.SIGKILL)
        wait_until(lambda: "will run again" in service.log_of(jobs[0]), "the death to be seen")
        service.open_gate("gate")
        assert [service.result(job).content("image") for job in jobs] == [b"text 0", b"text 1", b"text 2"]
        assert [service.starts(job) for job in jobs] == [2, 2, 2]
        assert service.area("scratch") == []


@pytest.mark.parametrize(
    ("act", "kind", "cause"),
    [
        ("crash", "internal", "signal 11"),
        ("fault", "device-fault", "It was asked for."),
        ("babble", "internal", "worker"),
    ],
)
def test_job_that_kills_workers_fails_alone(tmp_path, act, kind, cause):
    with StandIn(tmp_path, gpus=1) as service:
        before, guilty, after = service.hold("later"), service.hold("now", act=act), service.hold("later")
        service.open_gate("now")
        wait_until(lambda: "will run again" in service.log_of(before), "the death to be seen")
        newcomer = service.submit("act", {})
        service.open_gate("later")
        problem = service.wait(guilty)["exception"]
        assert problem["type"].endswith(kind)
        assert "twice while running alone" in problem["detail"]
        assert cause in problem["detail"]
        assert [service.wait(job)["status"] for job in (before, after, newcomer)] == ["successful"] * 3
        assert [service.starts(job) for job in (before, guilty, after)] == [2, 3, 2]


def test_kills_from_outside_are_not_held_against_a_job(tmp_path):
    def kill_under(job, times):
        for count in range(1, times + 1):
            wait_until(lambda count=count: service.starts(job) == count, "the job to start again")
            os.kill(service.workers()[0], signal.SIGKILL)

    with StandIn(tmp_path) as service:
        innocent = service.hold("gate")
        kill_under(innocent, 3)
        service.open_gate("gate")
        assert service.wait(innocent)["status"] == "successful"
        hunted = service.hold("never")
        kill_under(hunted, 10)
        assert "outside swathd killed the job's worker 10 times" in service.wait(hunted)["message"]


@pytest.mark.slow
def test_worker_that_ignores_a_cancel_is_replaced(tmp_path):
    with StandIn(tmp_path) as service:
        stubborn, bystander = service.hold("never", act="ignore-cancel"), service.hold("gate")
        [worker] = service.workers()
        service.request("DELETE", f"/jobs/{stubborn}").expect(200)
        wait_until(lambda: service.starts(bystander) == 2, "a new worker")
        assert service.run("act", {}).report["worker"] != worker, "the bystander is no suspect, so it shares"
        service.open_gate("gate")
        assert service.wait(bystander)["status"] == "successful"
        assert (service.get(f"/jobs/{stubborn}")["status"], service.starts(stubborn)) == ("dismissed", 1)


@pytest.mark.parametrize(("sign", "cause"), [("broken", "The fan has fallen off."), ("dead", "exited with status 3")])
def test_worker_that_cannot_start_fails_jobs_clearly(tmp_path, sign, cause):
    service = StandIn(tmp_path, "--outage=1", gpus=1)
    (service.signs / f"{sign}-GPU-0").touch()
    with service:
        for job in [service.submit("act", {}) for _ in range(10)]:
            assert cause in service.wait(job)["message"]
        assert cause in service.execute("act", {}).problem(503)["detail"]
        assert cause in service.device("GPU-0")["problem"]
        assert [service.device(name)["health"] for name in ("cpu", "GPU-0")] == ["ok", "broken"]
        assert service.request("GET", "/health").expect(503).json()["status"] == "broken"
        assert service.log().count("did not start") <= 4
        assert service.run("act", {}, "cpu").report["device"] == "cpu"


@pytest.mark.slow
def test_queue_outlasts_a_short_time_in_which_nothing_can_be_launched(tmp_path):
    with StandIn(tmp_path, gpus=1) as service:
        ana, programs = service.add_user("ana"), list(tmp_path.glob("programs/swathd-*"))
        for program in programs:
            program.chmod(0o644)
        jobs = [ana.queue() for _ in range(5)] + [ana.queue(ranks=1)]
        ana.wait_for_reason(jobs[-2], "No worker can start on the device GPU-0")
        ana.wait_for_reason(jobs[-1], "could not be launched")
        service.request("GET", "/health").expect(503)
        for program in programs:
            program.chmod(0o755)
        assert {ana.wait(job)["status"] for job in jobs} == {"successful"}
        service.request("GET", "/health").expect(200)


def test_ranks_that_cannot_be_launched_fail_after_the_outage(tmp_path):
    with StandIn(tmp_path, "--outage=0") as service:
        (tmp_path / "programs/swathd-launcher").unlink()
        assert service.wait(service.queue(ranks=1))["status"] == "failed"


@pytest.mark.slow
def test_broken_gpu_is_passed_over_and_tried_again_later(tmp_path):
    service = StandIn(tmp_path, gpus=2)
    (service.signs / "broken-GPU-0").touch()
    with service:
        service.hold("never")
        assert service.run("act", {}).report["device"] == "GPU-1"
        (service.signs / "broken-GPU-0").unlink()
        wait_until(lambda: service.request("GET", "/health").status == 200, "the mended GPU, with no job to try it")
        assert service.run("act", {}).report["device"] == "GPU-0"
        assert "problem" not in service.get("/devices")["devices"][1]


def test_idle_worker_leaves_and_a_busy_one_stays(tmp_path):
    with StandIn(tmp_path, "--idle=1", gpus=1) as service:
        job = service.hold("gate")
        first = service.run("act", {}, "cpu").report["worker"]
        wait_until(lambda: first not in service.workers(), "the idle worker to leave")
        assert service.run("act", {}, "cpu").report["worker"] != first
        service.open_gate("gate")
        assert (service.wait(job)["status"], service.starts(job)) == ("successful", 1)


def test_waiting_requests_are_capped_and_vanished_ones_make_room(tmp_path):
    service = StandIn(tmp_path)
    service.command = ["prlimit", "--nofile=192:192", *service.command]
    body = json.dumps({"inputs": {"gate": "gate"}})
    with service, contextlib.ExitStack() as stack:
        connections = [stack.enter_context(contextlib.closing(service.connect())) for _ in range(12)]
        for connection in connections:
            connection.request("POST", "/processes/act/execution", body, {"Authorization": f"Bearer {service.token}"})
        wait_until(lambda: len(service.get("/jobs")["jobs"]) == 12, "the jobs")
        service.catch_up()  # until then, their places cannot be freed
        assert "respond-async" in service.execute("act", {}).problem(429)["detail"]
        connections[0].close()
        connections[0].request("POST", "/processes/act/execution", body, {"Authorization": f"Bearer {service.token}"})
        wait_until(lambda: len(service.get("/jobs")["jobs"]) == 13, "the place to be taken")
        service.open_gate("gate")
        assert [connection.getresponse().status for connection in connections] == [200] * 12
        wait_until(lambda: len(service.get("/jobs?status=successful")["jobs"]) == 13, "the abandoned job too")
