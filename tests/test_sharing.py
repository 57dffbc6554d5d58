"""Whose job starts next, what a waiting job is told, and the limits on jobs: quotas, time-outs and the drain."""

import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Server, wait_until
from stand_in import ASYNC, StandIn


def in_order_of_start(client, jobs):
    return sorted(jobs, key=lambda job: client.wait(job)["started"])


def positions(client, jobs):
    return [client.get(f"/jobs/{job}")["position"] for job in jobs]


def test_priority_then_age_whatever_is_cancelled_and_across_a_restart(tmp_path):
    chance, waiting = random.Random(7), {}
    with StandIn(tmp_path, "--slots=1") as service:
        service.hold("gate")
        for _ in range(150):
            if waiting and chance.random() < 0.3:
                del waiting[job := chance.choice(list(waiting))]
                service.request("DELETE", f"/jobs/{job}").expect(200)
            else:
                priority = chance.choice([-1000, -1, 0, 0, 0, 2, 1000])
                waiting[service.queue(priority=priority)] = priority
        expected = sorted(waiting, key=lambda job: -waiting[job])
        assert positions(service, expected) == list(range(1, len(expected) + 1))
        status = service.wait_for_reason(expected[-1], "a slot on the CPU")
        assert status["message"] == status["waiting"]
        service.stop()
        service.open_gate("gate")
        service.start()
        assert in_order_of_start(service, waiting) == expected
        assert not {"position", "waiting"} & service.get(f"/jobs/{expected[0]}").keys()


@pytest.mark.slow
def test_one_job_is_served_next_behind_anothers_thousand(tmp_path):
    with StandIn(tmp_path, "--slots=2") as service, ThreadPoolExecutor(8) as pool:
        busy, modest = service.add_user("busy"), service.add_user("modest")
        first, _ = busy.hold("first"), busy.hold("never")
        list(pool.map(lambda _: busy.queue({"gate": "never"}, priority=1000), range(999)))
        last = busy.queue({"gate": "never"}, priority=1000)
        one = modest.queue(priority=-1000)
        assert positions(modest, [one]) == [1]
        assert positions(busy, [last]) == [1001]
        service.open_gate("first")
        started = modest.wait(one)["started"]
        busy.wait(first)
        running = wait_until(lambda: busy.get("/jobs?status=running")["jobs"][:-1], "the crowd to go on")
        assert started < running[0]["started"]


def test_device_time_decides_between_users(tmp_path):
    with StandIn(tmp_path, "--slots=1") as service:
        heavy, light = service.add_user("heavy"), service.add_user("light")
        first = heavy.hold("gate")
        later = heavy.queue({"gate": "later"})
        quick = [light.queue({"gate": "quick"})] + [light.queue() for _ in range(2)]
        assert positions(light, quick[:1]) + positions(heavy, [later]) == [1, 2]
        service.open_gate("gate")
        heavy.wait(first)

        # The light user's one job now outlasts the heavy user's, so the turn passes back.
        light.wait_at_gate(quick[0])
        wait_until(
            lambda: (
                light.get("/me")["usage"]["recent_device_seconds"] > heavy.get("/me")["usage"]["recent_device_seconds"]
            ),
            "the light user to become the heavier",
        )
        service.open_gate("quick")
        heavy.wait_at_gate(later)
        assert positions(light, quick[1:]) == [1, 2]


def test_slots_are_split_evenly_whatever_the_past(tmp_path):
    with StandIn(tmp_path) as service:
        users = service.add_user("ana"), service.add_user("ben")
        for _ in range(4):
            users[0].hold("past")
        for user in users:
            for _ in range(5):
                user.queue({"gate": "never"})
        service.open_gate("past")

        def at_the_gate(user):
            return len(user.get("/jobs?status=running")["jobs"]), len(user.get("/jobs?status=accepted")["jobs"])

        wait_until(lambda: [at_the_gate(user) for user in users] == [(2, 3), (2, 3)], "two slots each")


def test_quotas_hold_for_each_user(tmp_path):
    with StandIn(tmp_path, gpus=1, config="[quota]\nrunning = 2\nqueued = 3") as service, ThreadPoolExecutor(8) as pool:
        service.hold("gate", "cpu"), service.hold("never", "cuda")
        replies = list(pool.map(lambda _: service.post("act", {"inputs": {}}, ASYNC), range(8)))
        assert sorted(reply.status for reply in replies) == [201] * 3 + [429] * 5
        assert "3 jobs waiting" in service.execute("act", {}).problem(429)["detail"]
        jobs = [reply.json()["jobID"] for reply in replies if reply.status == 201]
        service.wait_for_reason(jobs[0], "may run 2 at once")
        service.add_user("ana").run("act", {})
        service.request("DELETE", f"/jobs/{jobs.pop()}").expect(200)
        jobs.append(service.queue())
        service.open_gate("gate")
        assert [service.wait(job)["status"] for job in jobs] == ["successful"] * 3


def test_job_that_waits_for_another_holds_up_nobody(service):
    needed = service.hold("needed", text="whole")
    dependant = service.submit("copy", {"image": f"/jobs/{needed}/results/image"})
    assert service.wait_for_reason(dependant, needed)["position"] == 1
    service.run("act", {})
    service.open_gate("needed")
    assert service.result(dependant).content("image") == b"whole"


def test_time_out_counts_running_only(tmp_path):
    with StandIn(tmp_path, "--slots=1", "--timeout=1") as service:
        servers = service.queue({"gate": "never"}, timeout=3600)
        own = service.queue({"gate": "never"}, timeout=0.05)
        patient = service.queue(timeout=0.9)
        problems = [service.wait(job)["exception"] for job in (servers, own)]
        assert [(problem["status"], problem.get("field")) for problem in problems] == [
            (422, None),
            (422, "run.timeout"),
        ]
        assert "after 1 s, the longest" in problems[0]["detail"]
        assert service.wait(patient)["status"] == "successful"


def test_job_that_ignores_its_time_out_is_not_run_again(tmp_path):
    with StandIn(tmp_path) as service:
        bystander = service.hold("gate")
        job = service.queue({"gate": "never", "act": "ignore-cancel"}, timeout=0.05)
        assert service.wait(job)["exception"]["type"].endswith("timed-out")
        service.open_gate("gate")
        assert (service.wait(bystander)["status"], service.starts(job)) == ("successful", 1)


def test_administrator_drains_and_resumes(tmp_path):
    with StandIn(tmp_path) as service:
        user, running = service.add_user("ana"), service.hold("gate")
        for method in ("GET", "POST", "DELETE"):
            user.request(method, "/drain").problem(403)
        assert service.request("POST", "/drain").expect(200).json() == {"draining": True, "running": 1, "waiting": 0}
        held = user.queue()
        service.open_gate("gate")
        assert service.wait(running)["status"] == "successful"
        user.wait_for_reason(held, "draining")
        service.catch_up()
        assert service.get("/drain") == {"draining": True, "running": 0, "waiting": 1}
        assert service.get("/health")["status"] == "draining"
        assert not service.request("DELETE", "/drain").expect(200).json()["draining"]
        assert user.wait(held)["status"] == "successful"


def test_sigterm_lets_running_jobs_finish_and_keeps_the_rest(tmp_path):
    with StandIn(tmp_path, "--drain=1h", "--slots=1") as service, ThreadPoolExecutor() as pool:
        reply = pool.submit(service.execute, "act", {"gate": "gate", "text": "whole"})
        wait_until(lambda: service.get("/jobs?status=running")["jobs"], "the job to run")
        queued = service.queue({"gate": "later"})
        service.process.send_signal(signal.SIGTERM)
        service.wait_for_reason(queued, "draining")
        service.request("DELETE", "/drain").problem(409)
        service.open_gate("gate")
        assert "image" in reply.result().expect(200).json()
        assert service.process.wait(60) == 0

        service.start()
        service.wait_at_gate(queued)
        assert service.starts(queued) == 1
        service.process.send_signal(signal.SIGTERM)
        wait_until(lambda: service.get("/drain")["draining"], "the first signal, which the second cuts short")


def test_drain_has_a_time_limit(tmp_path):
    with StandIn(tmp_path, "--drain=1") as service:
        job = service.hold("gate")
        service.stop()
        service.open_gate("gate")
        service.start()
        assert (service.wait(job)["status"], service.starts(job)) == ("successful", 2)


def test_cores_are_shared_between_users_workers(tmp_path):
    with StandIn(tmp_path, gpus=1) as service:
        other = service.add_user("ana")
        for _ in range(3):
            other.hold("gate", "cpu")
        assert service.run("act", {}, "cpu").report["cores"] == 2
        assert service.run("act", {}, "cuda").report["cores"] == 2
        service.open_gate("gate")
        wait_until(lambda: not service.device("cpu")["running"], "the other user's jobs to end")
        assert service.run("act", {}, "cpu").report["cores"] == 8


def test_threads_confine_every_worker():
    with Server(arguments=["--threads=1", "--gpus=none"]) as server:
        assert server.get("/devices")["devices"][0]["processors"] == 1
        [worker] = server.workers()
        cores = {core for thread in os.listdir(f"/proc/{worker}/task") for core in os.sched_getaffinity(int(thread))}
        assert len(cores) == 1
