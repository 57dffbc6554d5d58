"""What the daemon does for the console: its files, signed links, and a job's definition."""

import copy
import time
import urllib.parse
import uuid
from datetime import datetime

from harness import ROOT, Server, wait_until
from stand_in import StandIn

SOURCE = ROOT / "clients/console"
ANONYMOUS = {"Authorization": None}
MEDIA = {".js": "text/javascript", ".css": "text/css", ".html": "text/html", ".svg": "image/svg+xml"}


def test_every_file_of_the_console_is_in_the_program(service):
    files = [path for path in SOURCE.rglob("*") if path.suffix in MEDIA and path.name != "types.js"]
    assert len(files) > 10
    for path in files:
        reply = service.request("GET", f"/console/{path.relative_to(SOURCE)}", headers=ANONYMOUS).expect(200)
        assert (reply.content, reply.headers.get_content_type()) == (path.read_bytes(), MEDIA[path.suffix])
    for name in ("absent.js", "embed.py", "lib", "../README.md"):
        service.request("GET", f"/console/{name}").problem(404)


def test_the_page_has_a_strict_policy(service):
    moved = service.request("GET", "/console", headers=ANONYMOUS).expect(308)
    assert urllib.parse.urljoin("/console", moved.headers["Location"]) == "/console/"
    page = service.request("GET", "/console/", headers=ANONYMOUS).expect(200)
    assert page.content == (SOURCE / "index.html").read_bytes()
    policy = dict(rule.split(" ", 1) for rule in page.headers["Content-Security-Policy"].split("; "))
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    assert policy["default-src"] == policy["frame-ancestors"] == policy["form-action"] == "'none'"
    known = {"If-None-Match": page.headers["ETag"]}
    service.request("GET", "/console/", headers=known).expect(304)
    service.request("GET", "/console/main.js", headers=known).expect(200)


def link_to(server: Server, address, token=None):
    headers = {"Authorization": f"Bearer {token or server.token}"}
    return server.request("POST", f"/links{address}", headers=headers).expect(200).json()["href"]


def test_a_link_opens_one_file_as_an_attachment(service):
    address, other = service.upload("a page?é.html", b"<h1>text</h1>"), service.upload("not linked", b"private")
    link = link_to(service, address)
    assert service.token not in link
    reply = service.request("GET", link, headers=ANONYMOUS).expect(200)
    assert (reply.content, reply.headers["Content-Type"]) == (b"<h1>text</h1>", "application/octet-stream")
    assert reply.headers["Content-Disposition"] == "attachment"
    assert "sandbox" in reply.headers["Content-Security-Policy"]
    assert service.request("GET", link, headers=ANONYMOUS | {"Range": "bytes=4-7"}).expect(206).content == b"text"

    bare, _, ticket = link.partition("?ticket=")
    user, expiry, signature = ticket.split(".")
    tickets = ["", "1", ticket[:-1], f"{ticket}0", f"2.{expiry}.{signature}", f"{user}.{int(expiry) + 1}.{signature}"]
    for wrong in (bare, f"/downloads{other}?ticket={ticket}", *(f"{bare}?ticket={one}" for one in tickets)):
        assert service.request("GET", wrong, headers=ANONYMOUS).problem(403)["field"] == "ticket"
    service.request("POST", "/links/files/absent").problem(404)
    assert "folder" in service.request("POST", "/links/data/shared").problem(400)["detail"]


def test_a_link_ends_with_its_token(service):
    name = f"user-{uuid.uuid4().hex}"
    token = service.request("POST", "/users", json={"name": name}).expect(201).json()["token"]
    service.request("PUT", "/files/own", b"hers", headers={"Authorization": f"Bearer {token}"}).expect(201)
    first = link_to(service, "/files/own", token)
    assert service.request("GET", first, headers=ANONYMOUS).content == b"hers"
    second = link_to(service, "/files/own", service.request("POST", f"/users/{name}/token").json()["token"])
    service.request("GET", first, headers=ANONYMOUS).problem(403)
    service.request("GET", second, headers=ANONYMOUS).expect(200)
    service.request("DELETE", f"/users/{name}")
    service.request("GET", second, headers=ANONYMOUS).problem(403)


def test_a_link_expires(tmp_path):
    with StandIn(tmp_path, "--link-expiry=1") as lab:
        address, start = lab.upload("brief", b"1"), time.time()
        link = lab.request("POST", f"/links{address}").json()
        expires = datetime.fromisoformat(link["expires"]).timestamp()
        assert start + 1 <= expires <= time.time() + 2
        wait_until(lambda: lab.request("GET", link["href"], headers=ANONYMOUS).status == 403, "the link to expire")
        assert time.time() >= expires


def test_a_definition_is_the_request_that_was_made(service):
    service.upload("50% #1.mat", b"1")
    image = "/files/50%25 %231.mat"
    whole = {
        "inputs": {"image": f"{image}#a%23b", "others": [image, {"stack": [image, image]}], "gains": [0.1, 2]},
        "outputs": {"image": {"transmissionMode": "reference"}},
        "response": "raw",
        "run": {"device": "cpu", "priority": -3, "timeout": 90.5, "label": "night", "save_to": "/files/kept %231"},
    }
    for order in ({"inputs": {"image": image}}, whole):
        job = service.post("copy", order, {"Prefer": "respond-async"}).expect(201).json()["jobID"]
        assert service.get(f"/jobs/{job}/definition") == order
    service.request("GET", "/jobs/absent/definition").problem(404)


def test_each_member_of_run_has_help_for_the_form(service):
    members = service.get("/api")["components"]["schemas"]["execute"]["properties"]["run"]["properties"]
    assert [name for name, schema in members.items() if not schema.get("description")] == []


def test_cancelling_can_spare_a_job_that_has_ended(service):
    ended, live = service.run("act", {"text": "kept"}), service.hold(uuid.uuid4().hex)
    for job, status in ((ended.job, "successful"), (live, "dismissed")):
        assert service.request("DELETE", f"/jobs/{job}?live=true").expect(200).json()["status"] == status
    assert ended.content("image") == b"kept"


def test_a_job_is_linked_and_defined_only_for_its_owner_and_the_administrator(service):
    owner, other = copy.copy(service), copy.copy(service)
    for user in (owner, other):
        user.token = service.request("POST", "/users", json={"name": uuid.uuid4().hex}).json()["token"]
    job = owner.run("act", {"text": "hers"}).job
    for reader in (owner, service):
        link = link_to(reader, f"/jobs/{job}/results/image")
        assert service.request("GET", link, headers=ANONYMOUS).content == b"hers"
    other.request("POST", f"/links/jobs/{job}/results/image").problem(404)
    other.request("GET", f"/jobs/{job}/definition").problem(404)
