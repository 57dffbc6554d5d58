"""Slow and vanishing clients starve nobody, and large bodies do not pass through the disk on the loop."""

import contextlib
import os
import random
import socket
import struct
from pathlib import Path

import pytest
from event_stream import dial, metrics
from harness import wait_until
from stand_in import StandIn

CONNECTIONS = 64  # a quarter of the limit on open files
LARGE = random.Random(1).randbytes(20_000_001)
STALLS = {
    "silent": "",
    "in the headers": "GET /health HTTP/1.1\r\nHost: te",
    "with no token": "POST /processes/act/execution HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n\r\n{",
    "after a request": "GET /health HTTP/1.1\r\nAUTH\r\n\r\n",
    "in an order": "POST /processes/act/execution HTTP/1.1\r\nAUTH\r\nContent-Length: 9\r\n\r\n{",
    "in an upload": "PUT /files/partial HTTP/1.1\r\nAUTH\r\nContent-Length: 9\r\n\r\n1",
    "in a download": "GET /data/shared/large HTTP/1.1\r\nAUTH\r\n\r\n",
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    service = StandIn(tmp_path_factory.mktemp("slow"))
    service.command = ["prlimit", f"--nofile={4 * CONNECTIONS}", *service.command]
    (service.shared.path / "large").write_bytes(LARGE)
    with service:
        yield service


def vanish(client):
    """Resets the connection, as a router does for a client that is gone."""
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()


def descriptors_at_rest(service):
    return wait_until(
        lambda: (now := metrics(service))["swathd_http_connections"] == 1 and now, "connections to close"
    )["process_open_fds"]


@pytest.mark.parametrize("stall", STALLS)
def test_twice_as_many_stalled_clients_as_connections(service, stall):
    stranger = service.add_user(stall.replace(" ", "-")).token
    descriptors, evictions = descriptors_at_rest(service), metrics(service)["swathd_http_evictions_total"]
    with dial(service, "PUT /files/honest?overwrite=true HTTP/1.1\r\nAUTH\r\nContent-Length: 2\r\n\r\n1") as honest:
        wait_until(lambda: service.area("incoming"), "the upload to begin")
        clients = [dial(service, STALLS[stall], stranger, receive_buffer=4096) for _ in range(2 * CONNECTIONS)]
        assert service.run("act", {"text": "served"}).content("image") == b"served"
        assert metrics(service)["swathd_http_evictions_total"] >= evictions + CONNECTIONS
        honest.sendall(b"2")
        assert honest.recv(11) == b"HTTP/1.1 20"
    for index, client in enumerate(clients):
        (vanish if index % 2 else socket.socket.close)(client)
    wait_until(lambda: descriptors_at_rest(service) == descriptors, "every descriptor to close")
    assert not list(service.state.glob("store/users/*/incoming/*"))


def test_waiting_clients_leave_room_for_others(service):
    greedy = service.add_user("greedy").token
    order = '{"inputs": {"gate": "waiters"}}'
    request = f"POST /processes/act/execution HTTP/1.1\r\nAUTH\r\nContent-Length: {len(order)}\r\n\r\n{order}"
    with contextlib.ExitStack() as stack:
        stack.callback(service.open_gate, "waiters")
        clients = []
        for count in range(1, CONNECTIONS // 4 + 1):
            clients.append(stack.enter_context(dial(service, request, greedy)))
            wait_until(lambda count=count: metrics(service)["swathd_http_waiting_requests"] == count, "it to wait")
        with dial(service, request, greedy) as refused:
            assert refused.recv(12) == b"HTTP/1.1 429"
        other = stack.enter_context(dial(service, request))
        service.catch_up()  # until the jobs are committed, their places cannot be freed
        vanish(clients[0])
        heir = stack.enter_context(dial(service, request, greedy))
        wait_until(lambda: len(service.get("/jobs?owner=greedy")["jobs"]) == count + 1, "the freed place to be taken")
        service.open_gate("waiters")
        assert other.recv(12) == heir.recv(12) == b"HTTP/1.1 200"
    wait_until(lambda: not service.get("/jobs?owner=*&status=accepted,running")["jobs"], "the other jobs to end")


def test_uploads_are_written_off_the_loop(service):
    def written_by_the_loop():
        pid = service.process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/io").read_text().partition("wchar:")[2].split()[0])

    before, cuts = written_by_the_loop(), sorted(random.Random(2).sample(range(len(LARGE)), 3000))
    service.upload("plain", LARGE)
    chunks = (LARGE[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    assert service.request("PUT", "/files/chunked", chunks).expect(201).json()["size"] == len(LARGE)
    assert written_by_the_loop() - before < 100_000
    for name in ("plain", "chunked"):
        assert (service.state / "store/users/1/files" / name).read_bytes() == LARGE


def test_download_of_a_file_that_is_not_in_memory(service):
    with (service.shared.path / "large").open("rb") as file:
        os.fsync(file.fileno())
        for headers, expected in (({}, LARGE), ({"Range": "bytes=4097-9000000"}, LARGE[4097:9000001])):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            assert service.request("GET", "/data/shared/large", headers=headers).content == expected


def test_unfinished_orders_hold_bounded_memory(service):
    user, size = service.add_user("hoarder"), 4 << 20
    order = b'{"inputs": {}}'.ljust(size)
    head = f"POST /processes/act/execution HTTP/1.1\r\nAUTH\r\nContent-Length: {size}\r\n\r\n"

    def send(sender):
        return sender.request("POST", "/processes/act/execution", order)

    with contextlib.ExitStack() as stack:
        # While some are still arriving, the limit may fall on one of those instead.
        for count in range(1, 33):
            stack.enter_context(dial(user, head)).sendall(order[:-1])
            if count >= 16 and (reply := send(user)).status != 200:
                break
        assert "64 MiB" in reply.problem(429)["detail"]
        assert user.run("act", {}).report
        send(service).expect(200)
    wait_until(lambda: send(user).status == 200, "the memory to be given back")
