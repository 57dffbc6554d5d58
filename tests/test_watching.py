"""What an administrator's tools see: metrics, health, the log and systemd's notifications; and CORS and TLS."""

import contextlib
import os
import random
import re
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path

import pytest
from certificates import make_certificate
from event_stream import EventStream, dial, metrics
from harness import BUILD, wait_until
from stand_in import ASYNC, StandIn

ORIGIN = "https://maps.test"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    config = f"[server]\ncors_origins = http://localhost:3000, {ORIGIN}"
    with StandIn(tmp_path_factory.mktemp("watching"), config=config) as running:
        yield running


def test_metrics_count_what_happens(service):
    service.catch_up()
    before = metrics(service)
    service.run("act", {})
    service.refuse("act", {"act": "fail", "kind": "unreadable-file"})
    job = service.hold("metrics")
    service.catch_up()
    after = metrics(service)
    expected = {
        'swathd_jobs_ended_total{status="successful"}': 1,
        'swathd_jobs_ended_total{status="failed"}': 1,
        'swathd_jobs{status="running"}': 1,
        'swathd_device_jobs{device="cpu"}': 1,
        'swathd_http_replies_total{code="4xx"}': 1,
        "swathd_jobs_started_total": 3,
    }
    assert {name: after[name] - before[name] for name in expected} == expected
    resident = int(Path(f"/proc/{service.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    assert after["process_resident_memory_bytes"] == pytest.approx(resident, rel=0.2)
    service.open_gate("metrics")
    service.wait(job)


def test_prometheus_reads_the_metrics(service):
    parser = pytest.importorskip("prometheus_client.parser")
    families = list(parser.text_string_to_metric_families(service.request("GET", "/metrics").content.decode()))
    assert {family.type for family in families} == {"counter", "gauge"}
    assert all(family.documentation for family in families)
    assert sum(len(family.samples) for family in families) == len(metrics(service))


def test_health_is_red_while_a_device_is_broken(tmp_path):
    service = StandIn(tmp_path, gpus=1)
    (service.signs / "broken-GPU-0").touch()
    with service:
        wait_until(lambda: service.request("GET", "/health").status == 503, "health to turn red")
        assert service.request("GET", "/health", headers={"Authorization": None}).json()["status"] == "broken"
        assert [metrics(service)[f'swathd_device_broken{{device="{name}"}}'] for name in ("cpu", "GPU-0")] == [0, 1]


def test_named_origin_may_call(service):
    question = {"Origin": ORIGIN, "Access-Control-Request-Method": "POST", "Authorization": None}
    answer = service.request("OPTIONS", "/processes/act/execution", headers=question).expect(204).headers
    assert answer["Access-Control-Allow-Origin"] == ORIGIN
    assert "POST" in answer["Access-Control-Allow-Methods"]
    assert "Authorization" in answer["Access-Control-Allow-Headers"]
    accepted = service.post("act", {}, {"Origin": ORIGIN, **ASYNC}).expect(201)
    service.wait(accepted.json()["jobID"])
    refused = service.request("GET", "/jobs", headers={"Origin": ORIGIN, "Authorization": None}).expect(401)
    for reply in (accepted, refused):
        assert (reply.headers["Access-Control-Allow-Origin"], reply.headers["Vary"]) == (ORIGIN, "Origin")
        assert "Location" in reply.headers["Access-Control-Expose-Headers"]


@pytest.mark.parametrize("origin", ["null", "http://maps.test", f"{ORIGIN}.other.test", f"{ORIGIN}:8443"])
def test_other_origins_may_not(service, origin):
    question = service.request("OPTIONS", "/jobs", headers={"Origin": origin, "Access-Control-Request-Method": "GET"})
    assert "cors_origins" in question.problem(403)["detail"]
    for reply in (question, service.request("GET", "/jobs", headers={"Origin": origin})):
        assert "Access-Control-Allow-Origin" not in reply.headers


def test_no_origin_is_named_by_default(server):
    assert "Access-Control-Allow-Origin" not in server.request("GET", "/", headers={"Origin": ORIGIN}).headers


def test_links_follow_a_proxy_that_speaks_https(service):
    reply = service.request("GET", "/", headers={"Host": "gpu.test", "X-Forwarded-Proto": "https"})
    assert reply.json()["links"][0]["href"] == "https://gpu.test/"


def test_https(tmp_path):
    certificate, key = make_certificate(tmp_path)
    service = StandIn(tmp_path, config=f"[server]\ntls_certificate = {certificate.name}\ntls_key = {key.name}")
    service.tls = ssl.create_default_context(cafile=certificate)
    content = random.Random(1).randbytes(3_000_000)
    with service, EventStream(service) as stream:
        result = service.run("copy", {"image": service.url + service.upload("scene", content)})
        assert result.href("image").startswith("https://127.0.0.1:")
        assert result.content("image") == content
        assert stream.until(result.job, "successful")
        with dial(service, "GET /health HTTP/1.0\r\n\r\n") as plain:
            assert not plain.recv(100).startswith(b"HTTP")
        with dial(service, "\x16\x03\x01"):
            start, before = time.monotonic(), metrics(service)["process_cpu_seconds_total"]
            time.sleep(1)
            spent = metrics(service)["process_cpu_seconds_total"] - before
            assert spent < 0.15 * (time.monotonic() - start), "a stalled handshake spins"


def test_wrong_certificate_is_refused(tmp_path):
    (certificate, key), (_, other) = make_certificate(tmp_path), make_certificate(tmp_path, "other")
    for pair, cause in (
        ((certificate, other), "belong together"),
        ((key, certificate), "belong together"),
        ((certificate, tmp_path / "absent"), "Cannot read tls_key"),
    ):
        outcome = StandIn(tmp_path).launch(f"--tls-certificate={pair[0]}", f"--tls-key={pair[1]}")
        assert outcome.returncode == 1
        assert cause in outcome.stderr


@contextlib.contextmanager
def service_manager(name):
    """The growing list of notifications. A thread reads them, since ten unread ones block their sender."""
    heard = []
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")

        def read():
            while message := manager.recv(1000):
                heard.append(message.decode())

        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        try:
            yield heard
        finally:
            manager.shutdown(socket.SHUT_RD)
            reader.join()


def test_systemd_is_told_and_the_journal_gets_priorities(tmp_path):
    service = StandIn(tmp_path)
    service.log_path.touch()
    log = service.log_path.stat()
    name = f"swathd-test-{os.getpid()}"
    service.environment |= {
        "NOTIFY_SOCKET": f"@{name}",
        "WATCHDOG_USEC": "150000",
        "JOURNAL_STREAM": f"{log.st_dev}:{log.st_ino}",
    }
    with service_manager(name) as heard, service:
        ready = f"READY=1\nSTATUS=listening on {service.url}"
        wait_until(lambda: ready in heard, "the daemon to be ready")
        after = heard.index(ready) + 1
        wait_until(lambda: len(heard) >= after + 3, "the watchdog to be fed")
        assert heard[after : after + 3] == ["WATCHDOG=1"] * 3
        job = service.submit("act", {"act": "fail", "kind": "internal"})
        wait_until(lambda: job in service.log(), "the job's line")
        service.process.terminate()
        wait_until(lambda: any(message.startswith("STOPPING=1") for message in heard), "the daemon to be stopping")
    assert all(re.match(r"<[346]>\w", line) for line in service.log().splitlines())
    assert re.search(f"(?m)^<3>job={job} .*process=act status=failed", service.log())


def test_inherited_journal_variable_is_not_believed():
    environment = {**os.environ, "JOURNAL_STREAM": "1:2"}
    outcome = subprocess.run([BUILD / "swathd", "--cors-origins=*"], env=environment, capture_output=True, check=False)
    assert outcome.stderr.startswith(b"swathd: --cors-origins takes origins")
