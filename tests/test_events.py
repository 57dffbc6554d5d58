"""Server-sent events."""

import itertools

import pytest
from event_stream import EventStream, dial, metrics
from harness import wait_until
from stand_in import StandIn


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with StandIn(tmp_path_factory.mktemp("events"), "--heartbeat=1", "--slots=1") as running:
        yield running


def steps(statuses, job):
    seen = [(status["status"], status["progress"]) for status in statuses if status["jobID"] == job]
    return [step for step, _ in itertools.groupby(seen)]


def test_stream_gives_the_present_state_and_then_each_change(service):
    ended = service.run("act", {}).job
    running = service.hold("first")
    waiting = [service.submit("act", {}) for _ in range(70)]
    with EventStream(service) as stream:
        present = stream.until(running, "running")
        assert [status["jobID"] for status in present] == [*reversed(waiting), running]
        assert present[-1] == service.get(f"/jobs/{running}")
        service.open_gate("first")
        assert ended not in {status["jobID"] for status in stream.until(waiting[-1], "successful")}

        job = service.hold("second")
        service.open_gate("second")
        seen = steps(stream.until(job, "successful"), job)
        assert (seen[0], seen[-2:]) == (("accepted", 0), [("running", 50), ("successful", 100)])
        failed = service.submit("act", {"act": "fail", "kind": "unreadable-file"})
        assert stream.until(failed, "failed")[-1]["exception"]["status"] == 422


def test_one_jobs_stream_ends_with_the_job(service):
    job = service.hold("never")
    with EventStream(service, f"/jobs/{job}/events") as stream:
        other = service.submit("act", {})
        service.request("DELETE", f"/jobs/{job}").expect(200)
        statuses = [data for event, data in stream if event]
    assert {status["jobID"] for status in statuses} == {job}
    assert (statuses[0]["status"], statuses[-1]["status"]) == ("running", "dismissed")
    service.wait(other)
    with EventStream(service, f"/jobs/{other}/events") as stream:
        assert list(stream) == [("status", service.get(f"/jobs/{other}"))]
    service.request("GET", "/jobs/absent/events").problem(404)
    service.request("HEAD", "/events").expect(200)


def test_silent_stream_has_heartbeats(service):
    with EventStream(service) as stream:
        assert ("", "heartbeat") in iter(stream)


def test_streams_are_capped_and_departed_clients_free_theirs(service):
    clients = [dial(service, "GET /events HTTP/1.1\r\nAUTH\r\n\r\n") for _ in range(64)]
    assert all(client.recv(12) == b"HTTP/1.1 200" for client in clients)
    assert "64 event streams" in service.request("GET", "/events").problem(429)["detail"]
    for client in clients:
        client.close()
    with EventStream(service):
        wait_until(lambda: metrics(service)["swathd_event_streams"] == 1, "the streams to close")


@pytest.mark.slow
def test_slow_reader_catches_up(service):
    blocker = service.hold("backlog")
    with EventStream(service, receive_buffer=4096) as slow, EventStream(service, receive_buffer=4096) as late:
        jobs = [service.submit("act", {}) for _ in range(600)]
        for job in jobs:
            service.request("DELETE", f"/jobs/{job}").expect(200)
        last = service.submit("act", {})
        seen = slow.until(last, "accepted")[:-1]
        assert sum(status["status"] == "accepted" for status in seen) < len(jobs), "the reader was never behind"
        assert {status["jobID"]: status["status"] for status in seen} == {
            blocker: "running",
            **dict.fromkeys(jobs, "dismissed"),
        }
        service.request("DELETE", f"/jobs/{jobs[-1]}").expect(200)
        assert late.until(jobs[-1], "dismissed")
    service.open_gate("backlog")
    service.wait(last)


@pytest.mark.slow
def test_deleting_a_batch_is_told_in_full(service):
    blocker = service.hold("batch")
    jobs = [service.queue(label="batch") for _ in range(300)]
    service.request("DELETE", "/jobs?label=batch").expect(200)
    before = {status["jobID"]: status for status in service.get("/jobs?label=batch&limit=1000")["jobs"]}
    with EventStream(service, receive_buffer=4096) as stream:
        assert service.request("DELETE", "/jobs?label=batch&status=dismissed").json()["deleted"] == len(jobs)
        service.open_gate("batch")
        seen = stream.until(blocker, "successful")
    assert {status["jobID"]: status for status in seen if status["jobID"] != blocker} == before


@pytest.mark.slow
def test_reader_is_told_to_start_again_when_an_end_is_lost(service):
    user = service.add_user("purged")
    user.hold("purged")
    with EventStream(service, "/events?owner=*", receive_buffer=4096) as stream:
        ended = [user.queue(label="x" * 128) for _ in range(400)]
        service.open_gate("purged")
        user.wait(ended[-1])
        for path in ("/users/purged", "/users/purged?purge=true"):
            service.request("DELETE", path)
        assert list(stream)[-1][0] == "overflow"


def test_stopping_ends_the_streams(tmp_path):
    with StandIn(tmp_path) as service:
        stream = EventStream(service)
    with stream:
        assert next(iter(stream)) == ("", "open")
        assert all(event == "" for event, _ in stream)
