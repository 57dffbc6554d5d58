"""Callbacks and http(s) inputs, against servers on loopback."""

import random
import threading

import pytest
from certificates import make_certificate
from event_stream import metrics
from harness import wait_until
from remote_host import RemoteHost
from stand_in import ASYNC, StandIn

SCENE = random.Random(1).randbytes(700_000)


@pytest.fixture(scope="module")
def remote():
    with RemoteHost() as running:
        yield running


@pytest.fixture(scope="module")
def barred():
    """A host that no setting allows."""
    with RemoteHost() as running:
        yield running
        assert not running.visits


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """Two allowed hosts that speak HTTPS, and the certificate of the first."""
    folder = tmp_path_factory.mktemp("certificates")
    pair = make_certificate(folder)
    with RemoteHost(pair) as trusted, RemoteHost(make_certificate(folder, "other")) as untrusted:
        yield trusted, untrusted, pair[0]


@pytest.fixture(scope="module")
def service(tmp_path_factory, remote, barred, secure):
    config = f"""[server]
        allowed_hosts = {remote.host}, {secure[0].host} {secure[1].host} 127.0.0.1
        ca_certificates = {secure[2]}
        fetch_size = 1M
        [quota]
        disk = 20M"""
    service = StandIn(tmp_path_factory.mktemp("outbound"), config=config)
    service.environment |= {"http_proxy": barred.url, "https_proxy": barred.url, "no_proxy": ""}
    with service:
        yield service


def subscribe(service, remote, name, inputs):
    subscriber = {f"{kind}Uri": f"{remote.url}/{name}/{kind}" for kind in ("success", "inProgress", "failed")}
    return service.post("act", {"inputs": inputs, "subscriber": subscriber}, ASYNC).expect(201).json()["jobID"]


def test_no_host_is_allowed_by_default(server, barred):
    problem = server.refuse("inspect", {"image": barred.offer("/scene.tif", SCENE)})
    assert (problem["field"], "allowed_hosts" in problem["detail"]) == ("image", True)
    order = {"inputs": {"image": "/data/samples/indian_pines/labels.tif"}, "subscriber": {"failedUri": barred.url}}
    problem = server.request("POST", "/processes/inspect/execution", json=order).problem(400)
    assert (problem["field"], "allowed_hosts" in problem["detail"]) == ("subscriber.failedUri", True)


def test_only_the_named_host_and_port_are_allowed(service, remote, barred):
    for url in (
        barred.url,
        f"http://{remote.host}@{barred.host}/",
        f"{barred.url}/{remote.host}",
        f"http://localhost:{remote.server_port}/",
    ):
        assert "allowed_hosts" in service.refuse("copy", {"image": url})["detail"]
    for subscriber in ([], {"successUrl": remote.url}, {"successUri": 7}, {"successUri": f"ftp://{remote.host}/"}):
        assert service.post("act", {"subscriber": subscriber}).problem(400)["field"].startswith("subscriber")
    assert "no scheme" in service.launch(f"--allowed-hosts={remote.url}").stderr


def test_callbacks_tell_of_progress_and_success(service, remote):
    job = subscribe(service, remote, "good", {"gate": "good", "text": "t"})
    wait_until(lambda: any(v.json()["progress"] == 50 for v in remote.visits_to("/good/inProgress")), "the progress")
    assert remote.visits_to("/good/inProgress")[-1].json() == service.get(f"/jobs/{job}")
    service.open_gate("good")
    (visit,) = remote.wait_for("/good/success")
    assert (visit.method, visit.json()) == ("POST", service.get(f"/jobs/{job}/results"))
    assert visit.headers["Link"] == f"<{service.url}/jobs/{job}>; rel=monitor"
    assert "Authorization" not in visit.headers
    assert not remote.visits_to("/good/failed")


def test_callbacks_tell_of_failure_and_dismissal(service, remote):
    job = subscribe(service, remote, "bad", {"act": "fail", "kind": "unreadable-file"})
    assert remote.wait_for("/bad/failed")[0].json() == service.get(f"/jobs/{job}")["exception"]
    job = subscribe(service, remote, "dropped", {"gate": "never"})
    service.request("DELETE", f"/jobs/{job}").expect(200)
    assert remote.wait_for("/dropped/failed")[0].json()["status"] == 410


def test_callback_follows_only_allowed_redirects(service, remote, barred):
    remote.offer("/moved/success", status=307, Location="/moved/here")
    subscribe(service, remote, "moved", {})
    assert "report" in remote.wait_for("/moved/here")[0].json()
    remote.offer("/astray/success", status=307, Location=barred.url)
    job = subscribe(service, remote, "astray", {})
    wait_until(lambda: "allowed_hosts" in service.log_of(job), "the log to say why")
    assert service.get(f"/jobs/{job}")["status"] == "successful"
    assert metrics(service)['swathd_callbacks_total{outcome="abandoned"}'] == 1


def test_input_is_fetched_once_and_counts_as_disk(service, remote, secure):
    used = service.get("/me")["usage"]["disk"]
    url = remote.offer("/a%20scene.mat?key=secret", SCENE)
    result = service.run("copy", {"image": f"{url}#cube", "others": [{"href": url}]}, outputs=["report"])
    image = result.report["inputs"]["image"]
    assert (image["variable"], image["path"].rpartition("/")[2]) == ("cube", "a scene.mat")
    assert service.request("GET", image["address"]).content == SCENE
    step = image["address"].removesuffix("/results/file")
    assert (service.get(step)["processID"], service.get(step)["partOf"]) == ("fetch", result.job)
    assert service.get(f"{step}/results")["report"]["value"]["bytes"] == len(SCENE)
    assert service.request("GET", f"{step}/definition").status < 500
    assert len(remote.visits_to("/a%20scene.mat?key=secret")) == 1
    assert service.get("/me")["usage"]["disk"] == used + len(SCENE)
    assert "secret" not in service.log()
    onward = remote.offer("/onward", b"elsewhere", 302, Location=secure[0].offer("/", SCENE, Content_Length=None))
    assert service.run("copy", {"image": onward}).content("image") == SCENE


@pytest.mark.parametrize("name", ["%2E%2E%2Fx", ".hidden", "%FF%00", "n" * 300, "folder/"])
def test_any_name_is_stored_safely(service, remote, name):
    assert service.run("copy", {"image": remote.offer(f"/{name}", b"1")}).content("image") == b"1"


def test_failed_fetch_fails_the_job_with_the_cause(service, remote, barred, secure):
    used = service.get("/me")["usage"]["disk"]
    for url, cause in (
        (f"{remote.url}/absent?key=secret", "status 404"),
        (remote.offer("/cut", b"1", Content_Length=2), "partial file"),
        (remote.offer("/huge", Content_Length=10**12, content=b"12"), "fetch_size"),
        (remote.offer("/endless", 2 * SCENE, Content_Length=None), "fetch_size"),
        (remote.offer("/away", status=302, Location=barred.offer("/scene", SCENE)), "allowed_hosts"),
        (remote.offer("/local", status=302, Location=service.shared.path.as_uri()), "not a valid http"),
        (remote.offer("/round", status=302, Location="/round"), "more than 5 times"),
        (secure[0].offer("/down", status=302, Location=remote.offer("/plain", b"1")), "https to http"),
        (secure[1].offer("/scene", SCENE), "certificate"),
    ):
        detail = service.refuse("copy", {"image": url})["detail"]
        assert (cause in detail, "secret" in detail) == (True, False), detail
    assert service.get("/me")["usage"]["disk"] == used
    assert service.area("incoming") == []


def test_stalled_fetches_delay_no_other_user_and_can_be_cancelled(service, remote):
    pause = threading.Event()
    jobs = [service.submit("copy", {"image": remote.offer(f"/stall{i}", SCENE, pause=pause)}) for i in range(6)]
    remote.wait_for("/stall3")
    service.add_user("other").run("copy", {"image": remote.offer("/quick", b"1")})
    assert not remote.visits_to("/stall4")
    for job in reversed(jobs):
        service.request("DELETE", f"/jobs/{job}").expect(200)
    wait_until(lambda: not service.area("incoming"), "the downloads to stop")
    assert not service.get("/jobs?status=accepted,running")["jobs"]
    pause.set()


def test_fetch_keeps_to_the_quota(tmp_path, remote):
    with StandIn(tmp_path, config=f"[server]\nallowed_hosts = {remote.host}\n[quota]\ndisk = 500K") as service:
        for length in (len(SCENE), None):
            problem = service.execute("copy", {"image": remote.offer("/over", SCENE, Content_Length=length)}).json()
            assert "quota" in problem["detail"]
        assert service.get("/me")["usage"]["disk"] == 0


def test_fetch_keeps_to_the_time(tmp_path, remote):
    pause = threading.Event()
    with StandIn(tmp_path, config=f"[server]\nallowed_hosts = {remote.host}\nfetch_timeout = 2") as service:
        assert "2 s" in service.execute("copy", {"image": remote.offer("/late", b"12", pause=pause)}).json()["detail"]
        assert service.get("/me")["usage"]["disk"] == 0
    pause.set()


def test_fetches_and_callbacks_survive_restarts(tmp_path, remote):
    pause = threading.Event()
    remote.offer("/owed/success", status=503)
    with StandIn(tmp_path, f"--allowed-hosts={remote.host}") as service:
        subscribe(service, remote, "owed", {})
        job = service.submit("copy", {"image": remote.offer("/twice", SCENE, pause=pause)})
        remote.wait_for("/owed/success", 2)
        for count, halt in enumerate((service.kill, service.stop), 1):
            remote.wait_for("/twice", count)
            halt()
            service.start()
        remote.offer("/owed/success", status=200)
        pause.set()
        assert service.result(job).content("image") == SCENE
        wait_until(lambda: metrics(service)['swathd_callbacks_total{outcome="delivered"}'], "the delivery")
        service.stop()
        delivered = len(remote.visits_to("/owed/success"))
        service.start()
        service.run("act", {})
    assert len(remote.visits_to("/owed/success")) == delivered
