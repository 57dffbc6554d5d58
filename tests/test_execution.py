"""Execution requests: validation, the forms of results, and one job's life."""

import email.parser
import email.policy
import json
import math
import random
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import monitored_job, wait_until
from stand_in import ASYNC

CONTENT = random.Random(3).randbytes(700_000)


@pytest.fixture(scope="module")
def image(service):
    return service.upload("image.tif", CONTENT)


@pytest.mark.parametrize(
    ("name", "given", "passed"),
    [
        ("components", 10.0, 10),
        ("components", {"value": 64}, 64),
        ("components", [1], 1),
        ("gains", 2, [2]),
        ("gains", {"value": [0.5, {"value": 3}], "mediaType": "application/json"}, [0.5, 3]),
        ("smooth", False, False),
        ("context", "3x3", "3x3"),
        ("bands", ["red", 4, 5.0], ["red", 4, 5]),
        ("bands", None, None),
    ],
)
def test_values_reach_the_worker_in_one_form(service, image, name, given, passed):
    inputs = service.run("copy", {"image": image, name: given}).report["inputs"]
    assert json.dumps(inputs.get(name)) == json.dumps(passed)
    assert set(inputs) <= {"image", name}


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("compnents", 3, 'Did you mean "components"?'),
        ("Smoothing", True, 'Did you mean "smooth"?'),
        ("components", 10.5, "whole number, not 10.5"),
        ("components", "10", 'whole number, not "10"'),
        ("components", 1e300, "whole number"),
        ("components", True, "whole number"),
        ("components", 0, "from 1 to 64, not 0"),
        ("components", 65, "from 1 to 64, not 65"),
        ("components", [1, 2], "one value"),
        ("gains", [], "from 1 to"),
        ("gains", [1] * 10_001, "not 10001"),
        ("gains", [1, [2]], "a number"),
        ("smooth", 1, "true or false"),
        ("context", "ring", 'Did you mean "rings"?'),
        ("context", 3, "auto, 3x3, rings"),
        ("bands", [1.5], "name or a whole number"),
        ("image", 7, "an address"),
        ("image", {"path": "/files/image.tif"}, "an address"),
        ("image", None, "required"),
    ],
)
def test_wrong_input_is_named(service, image, name, given, cause):
    before = service.get("/jobs?limit=1")
    problem = service.refuse("copy", {"image": image, name: given})
    assert (problem["status"], problem["field"]) == (400, name)
    assert cause in problem["detail"]
    assert service.get("/jobs?limit=1") == before


@pytest.mark.parametrize(
    ("order", "field", "cause"),
    [
        ({"inputs": []}, "inputs", "an object"),
        ({"input": {}}, "input", '"inputs"'),
        ({"gate": "a"}, "gate", 'inside "inputs"'),
        ({"device": "cpu"}, "device", 'inside "run"'),
        ({"run": "cpu"}, "run", "an object"),
        ({"run": {"device": "gpu"}}, "run.device", "auto, cpu, cuda"),
        ({"run": {"device": "cuda"}}, "run.device", "The driver is on holiday."),
        ({"run": {"time_out": 5}}, "run.time_out", 'Did you mean "timeout"'),
        ({"run": {"timeout": 0}}, "run.timeout", "above 0"),
        ({"run": {"priority": 1.5}}, "run.priority", "whole number"),
        ({"run": {"priority": "high"}}, "run.priority", "whole number"),
        ({"run": {"label": "two\nlines"}}, "run.label", "one line"),
        ({"run": {"label": "x" * 129}}, "run.label", "128 bytes"),
        ({"subscriber": []}, "subscriber", "must be an object"),
        ({"response": "json"}, "response", "document, raw"),
        ({"outputs": ["image"]}, "outputs", "an object"),
        ({"outputs": {"imge": {}}}, "outputs", 'Did you mean "image"?'),
        ({"outputs": {"image": {"format": {"mediaType": "image/gif"}}}}, "outputs", "image/gif"),
        ({"outputs": {"image": {"transmissionMode": "post"}}}, "transmissionMode", "value, reference"),
    ],
)
def test_wrong_member_is_named(service, order, field, cause):
    problem = service.post("act", order).problem(400)
    assert problem["field"] == field
    assert cause in problem["detail"]


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"a": 1, "a": 2}', b'{"a": NaN}', b'{"a": "\xff"}', b"[" * 50, b"{} {}"]
)
def test_bad_json(service, body):
    assert service.request("POST", "/processes/act/execution", body).problem(400)["field"] == "body"


def test_oversized_request(service):
    for body in (b" " * 5_000_000, iter([b" " * 1_000_000] * 5)):
        assert "4 MiB" in service.request("POST", "/processes/act/execution", body).problem(413)["detail"]


def test_what_real_clients_send(service):
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Prefer": "respond-sync"}
    body = '\ufeff{"mode": "sync", "inputs": null, "outputs": {}, "subscriber": null}'.encode()
    assert list(service.request("POST", "/processes/act/execution", body, headers=headers).expect(200).json()) == [
        "report"
    ]


def test_mangled_requests_get_no_server_error(service, image):
    chance = random.Random(4)
    inputs = {"image": {"href": image}, "gains": [1.5, {"value": 2}], "bands": ["a", 1], "context": "rings"}
    text = json.dumps({"inputs": inputs, "outputs": {"report": {"format": {}}}, "run": {"device": "cpu"}}).encode()
    statuses = set()
    for _ in range(300):
        at = chance.randrange(len(text))
        body = text[:at] + bytes([chance.choice(b'{}[]",:.%#/e-09 \xc3')]) + text[at + chance.randrange(3) :]
        statuses.add(service.request("POST", "/processes/copy/execution", body).status)
    assert statuses == {200, 400}


def test_reals_are_short_and_exact(service, image):
    chance = random.Random(5)
    values = [struct.unpack("d", chance.randbytes(8))[0] for _ in range(2000)]
    values = [value for value in values if math.isfinite(value) and abs(value) < 1e300]
    values += [0.1, -2.75e-5, 1 / 3, 5e-324, 123456789012345.0, -3.4028234663852886e38]
    bands = ['"0.10000000000000001', "\\", "0.10000000000000001"]
    reply = service.execute("copy", {"image": image, "gains": values, "bands": bands}).expect(200)
    given = reply.json()["report"]["value"]["inputs"]
    assert [repr(value) for value in given["gains"]] == [repr(value) for value in values]
    assert given["bands"] == bands
    assert b",0.1,-2.75e-05,0.3333333333333333," in reply.content


def results_both_ways(service, order):
    """The reply to a waiting execution, and the results of the same request run asynchronously."""
    job = service.post("copy", order, ASYNC).expect(201).json()["jobID"]
    service.wait(job)
    return [service.post("copy", order), service.request("GET", f"/jobs/{job}/results")]


def parts_of(reply):
    head = f"Content-Type: {reply.expect(200).headers['Content-Type']}\r\n\r\n".encode()
    message = email.parser.BytesParser(policy=email.policy.HTTP).parsebytes(head + reply.content)
    assert message.get_content_type() == "multipart/related"
    assert not message.defects
    return {str(part["Content-ID"]): part for part in message.get_payload()}


def test_document_is_the_default(service, image):
    for reply in results_both_ways(service, {"inputs": {"image": image}}):
        document = reply.expect(200).json()
        assert list(document) == ["image", "preview", "report"]
        assert document["preview"]["type"] == "image/png"
        assert service.request("GET", document["image"]["href"]).content == CONTENT
        assert document["report"]["value"]["wanted"] is None


def test_one_output_comes_bare(service, image):
    for reply in results_both_ways(service, {"inputs": {"image": image}, "outputs": {"image": {}}}):
        assert (reply.content, reply.headers["Content-Type"]) == (CONTENT, "image/tiff; application=geotiff")
    for reply in results_both_ways(service, {"inputs": {"image": image}, "outputs": {"report": {}}}):
        assert reply.json()["wanted"] == ["report"]
    result = service.run("copy", {"image": image}, outputs=["preview"])
    assert (result.outputs, result.report["wanted"]) == (["preview"], ["preview"])


def test_output_that_the_inputs_do_not_give(service):
    assert 'no "image"' in service.post("act", {"outputs": {"image": {}}}).problem(404)["detail"]
    assert service.run("act", {}, outputs=["image", "report"]).outputs == ["report"]


def test_raw_outputs_come_as_parts_or_links(service, image):
    linked = {"transmissionMode": "reference"}
    order = {"inputs": {"image": image}, "response": "raw", "outputs": {"image": {}, "preview": linked, "report": {}}}
    for reply in results_both_ways(service, order):
        parts = parts_of(reply)
        assert parts["image"].get_payload(decode=True) == CONTENT
        assert parts["preview"].get_payload(decode=True) == b""
        assert service.request("GET", str(parts["preview"]["Content-Location"])).content == b"\x89PNG"
        assert json.loads(parts["report"].get_payload(decode=True))["device"] == "cpu"
    for reply in results_both_ways(service, order | {"outputs": {"image": linked, "report": linked}}):
        links = [link for link in reply.expect(204).headers.get_all("Link") if "monitor" not in link]
        contents = [service.request("GET", link[1 : link.index(">")]).expect(200).content for link in links]
        assert len(contents) == 2
        assert CONTENT in contents


def test_result_files_have_ranges_and_tags(service, image):
    result = service.run("copy", {"image": image})
    head = service.request("HEAD", result.href("image")).expect(200)
    assert head.headers["Content-Length"] == str(len(CONTENT))
    assert head.headers["Content-Disposition"] == 'inline; filename="image.tif"'
    service.request("GET", result.href("image"), headers={"If-None-Match": head.headers["ETag"]}).expect(304)
    assert service.request("GET", result.href("image"), headers={"Range": "bytes=-9"}).content == CONTENT[-9:]
    service.request("GET", f"/jobs/{result.job}/results/other").problem(404)


def test_life_of_an_asynchronous_job(service):
    reply = service.post("act", {"inputs": {"gate": "life", "text": "t"}}, {"Prefer": "wait=1, respond-async"})
    job = reply.expect(201).json()["jobID"]
    assert reply.headers["Location"] == f"{service.url}/jobs/{job}"
    assert reply.headers["Preference-Applied"] == "respond-async"
    service.wait_at_gate(job)
    status = service.get(f"/jobs/{job}")
    assert (status["status"], status["progress"], "finished" in status) == ("running", 50, False)
    assert "The stand-in has begun." in service.log_of(job)
    for path in ("results", "results/image"):
        assert service.request("GET", f"/jobs/{job}/{path}").problem(404)["type"].endswith("/result-not-ready")

    service.open_gate("life")
    status = service.wait(job)
    assert (status["status"], status["progress"]) == ("successful", 100)
    assert status["created"] < status["started"] < status["finished"] == status["updated"]
    lines = [line.split(" ", 1)[1] for line in service.log_of(job).splitlines()]
    assert lines == ["Started on cpu.", "The stand-in has begun.", "Finished."]
    assert job in service.area("results")

    assert service.request("DELETE", f"/jobs/{job}").expect(200).json()["status"] == "dismissed"
    assert job not in service.area("results")
    for method, path in (("GET", ""), ("DELETE", ""), ("GET", "/results"), ("GET", "/results/image"), ("GET", "/log")):
        assert service.request(method, f"/jobs/{job}{path}").problem(404)["type"].endswith("/no-such-job")


@pytest.mark.parametrize(
    ("kind", "status"), [("invalid-input", 400), ("unreadable-file", 422), ("out-of-memory", 503), ("novel", 500)]
)
def test_failure_gives_its_status_and_leaves_nothing(service, kind, status):
    reply = service.execute("act", {"act": "fail", "kind": kind, "text": "partial"})
    problem, job = reply.problem(status), monitored_job(reply)
    assert (problem["field"], problem["detail"]) == ("kind", "It was asked for.")
    assert service.request("GET", f"/jobs/{job}/results").problem(status) == problem
    assert service.request("GET", f"/jobs/{job}/results/image").problem(status) == problem
    assert service.get(f"/jobs/{job}")["exception"] == problem
    assert job not in service.area("results")
    assert service.area("scratch") == []


@pytest.mark.parametrize("act", ["escape", "withhold", "link"])
def test_worker_is_not_trusted_about_its_outputs(service, act):
    reply = service.execute("act", {"act": act, "text": "t"})
    assert '"image"' in reply.problem(500)["detail"]
    assert monitored_job(reply) not in service.area("results")


def test_log_is_bounded(service):
    log = service.run("act", {"act": "chatter"}).log
    assert 1 << 20 < len(log) < (1 << 20) + 2000
    assert "The log is full" in log.splitlines()[-2]


def test_cancel_answers_the_waiting_request(service):
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(service.execute, "act", {"gate": "never", "text": "partial"})
        job = wait_until(lambda: service.get("/jobs?status=running")["jobs"], "the job")[0]["jobID"]
        workers = service.workers()
        assert service.request("DELETE", f"/jobs/{job}").expect(200).json()["status"] == "dismissed"
        waiting.result().problem(410)
    wait_until(lambda: "Cancelled." in service.log_of(job), "the worker to obey")
    assert service.get(f"/jobs/{job}")["status"] == "dismissed"
    assert (service.area("scratch"), service.workers()) == ([], workers)


def test_results_of_a_job_that_outruns_its_cancel_are_dropped(service):
    job = service.hold("outrun", act="ignore-cancel", text="t")
    service.request("DELETE", f"/jobs/{job}").expect(200)
    service.open_gate("outrun")
    wait_until(lambda: "Cancelled." in service.log_of(job) and job not in service.area("results"), "the results to go")
    service.request("GET", f"/jobs/{job}/results/image").problem(410)
