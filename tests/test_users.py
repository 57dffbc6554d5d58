"""Users, their tokens, and who sees what."""

import contextlib
import http.client
import itertools
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import ANY

import pytest
from event_stream import EventStream, dial
from harness import wait_until
from people import add_user, disk_used, listed, names, output, start
from stand_in import ASYNC, StandIn


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    for name in ("archive/embargo", "team"):
        (folder / name).mkdir(parents=True)
        (folder / name / "a").write_bytes(name.encode())
    config = f"""
[data archive]
path = {folder}/archive
[data embargo]
path = {folder}/archive/embargo
users = ann
[data team]
path = {folder}/team
users = ann, bob
[data whole]
path = {folder}
"""
    with StandIn(folder, config=config) as running:
        yield running


@pytest.fixture(scope="module")
def ann(lab):
    return add_user(lab, "ann")


@pytest.fixture(scope="module")
def bob(lab):
    return add_user(lab, "bob")


def events_until_the_end(stream):
    with contextlib.suppress(http.client.IncompleteRead, ConnectionError):
        return [data for event, data in stream if event == "status"]
    return []


def test_token_is_shown_once_and_stored_only_as_a_hash(lab, ann):
    me = ann.get("/me")
    assert (me["name"], me["administrator"], lab.get("/me")["administrator"]) == ("ann", False, True)
    me["usage"]["recent_device_seconds"] = ANY  # it decays between two requests
    assert me in lab.get("/users")["users"]
    assert "token" not in lab.get("/users/ann")
    assert len(ann.token) == 64
    for path in (lab.log_path, *lab.state.rglob("*")):
        assert not path.is_file() or ann.token.encode() not in path.read_bytes(), path


@pytest.mark.parametrize("body", [{}, {"name": 7}, {"name": "../x"}, {"name": "*"}, {"name": "é"}, {"name": "x" * 65}])
def test_bad_names(lab, body):
    assert lab.request("POST", "/users", json=body).problem(400)["field"] == "name"


def test_mistakes_change_nothing(lab, ann):
    folders = set((lab.state / "store/users").iterdir())
    assert "already a user" in lab.request("POST", "/users", json={"name": "ann"}).problem(409)["detail"]
    lab.request("POST", "/users", json={"name": "cy", "administrator": True}).problem(400)
    assert "revoked user" in lab.request("DELETE", "/users/ann?purge=true").problem(409)["detail"]
    lab.request("DELETE", "/users/admin").problem(409)
    lab.request("DELETE", "/users/nobody").problem(404)
    assert set((lab.state / "store/users").iterdir()) == folders
    assert not ann.get("/me")["revoked"]


def test_only_the_administrator_manages_users(ann, bob):
    for method, path in [
        ("GET", "/users"), ("POST", "/users"), ("GET", "/users/bob"), ("GET", "/users/nobody"),
        ("DELETE", "/users/bob"), ("POST", "/users/bob/token"), ("POST", "/users/admin/token"),
        ("GET", "/jobs?owner=bob"), ("GET", "/jobs?owner=*"), ("GET", "/events?owner=*"),
        ("DELETE", "/jobs?label=a&owner=bob"),
    ]:  # fmt: skip
        ann.request(method, path, json={"name": "eve"}).problem(403)
    assert not bob.get("/me")["revoked"]


def test_each_sees_only_their_own_and_the_administrator_every_job(lab, ann, bob):
    with EventStream(bob) as bobs, EventStream(lab, "/events?owner=*") as everyones:
        job = start(ann, "copy", {"image": ann.upload("mine", b"ann's")}, label="same")
        assert everyones.until(job, "successful")[-1]["owner"] == "ann"
        bob.request("GET", "/files/mine").problem(404)
        own = start(bob, "copy", {"image": bob.upload("mine", b"bob's")}, label="same")
        assert {status["owner"] for status in bobs.until(own, "successful")} == {"bob"}
    for tail in ("", "/log", "/events", "/results", "/results/image", "/results/report"):
        bob.request("GET", f"/jobs/{job}{tail}").problem(404)
        lab.request("GET", f"/jobs/{job}{tail}").expect(200)
    bob.request("DELETE", f"/jobs/{job}").problem(404)
    assert "no job" in bob.refuse("copy", {"image": output(job)})["detail"]

    def owners(viewer, query):
        return [status["owner"] for status in listed(viewer, f"label=same&{query}")]

    assert (owners(bob, ""), owners(lab, ""), owners(lab, "owner=ann")) == (["bob"], [], ["ann"])
    assert owners(lab, "owner=*") == ["bob", "ann"]
    for query in ("", "status=successful", "processID=copy"):
        assert [status["jobID"] for status in listed(lab, f"owner=*&{query}")[:2]] == [own, job]
    assert bob.request("DELETE", "/jobs?label=same&status=successful").json()["deleted"] == 1
    assert ann.result(job).content("image") == lab.request("GET", output(job)).content == b"ann's"


def test_idempotency_keys_are_each_users_own(lab, ann, bob):
    jobs = {user.post("act", {}, ASYNC | {"Idempotency-Key": "same"}).json()["jobID"] for user in (ann, bob, ann)}
    assert len(jobs) == 2
    for job in jobs:
        lab.wait(job)


def test_data_folders_and_the_sandbox_follow_the_settings(lab, ann, bob):
    """`archive` holds `embargo`, and `whole` holds the state."""
    assert names(lab, "/data") == ["archive", "embargo", "team", "whole", "shared"]
    assert names(ann, "/data") == ["archive", "embargo", "team", "shared"]
    assert names(bob, "/data") == ["team", "shared"]
    assert names(add_user(lab), "/data") == ["shared"]
    for address in ("/data/embargo/a", "/data/archive/embargo/a", "/data/whole/team/a"):
        lab.request("GET", address).expect(200)
        bob.request("GET", address).problem(404)
        assert bob.refuse("copy", {"image": address})["field"] == "image"
    arguments = bob.run("copy", {"image": "/data/team/a"}).report["arguments"]
    readable = {Path(path) for option, path in itertools.pairwise(arguments) if option == "--read"}
    assert readable == {lab.folder / "team", lab.shared.path, bob.home / "files", bob.home / "results"}
    assert "the data folder whole overlaps" in lab.log()


def test_revoking_ends_everything_at_once_and_keeps_the_data(lab):
    user = add_user(lab)
    done = user.run("copy", {"image": user.upload("kept", b"kept")}).job
    running = user.hold("revoked", text="t")
    queued = start(user, "copy", {"image": output(running)})
    request = "PUT /files/late HTTP/1.1\r\nAUTH\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n"
    with EventStream(user) as stream, dial(user, request) as upload, ThreadPoolExecutor() as pool:
        waiting = pool.submit(user.execute, "copy", {"image": output(queued)})
        wait_until(lambda: len(listed(user)) == 4, "the waiting request's job")
        assert b" 100 " in upload.recv(100)
        usage = lab.request("DELETE", f"/users/{user.name}").expect(200).json()["usage"]
        events_until_the_end(stream)
        assert upload.recv(100) == b""
        assert waiting.exception() or waiting.result().status == 410
    assert (usage["queued"], usage["jobs"]) == (0, 4)
    user.request("GET", "/me").problem(401)
    assert [status["status"] for status in listed(lab, f"owner={user.name}")] == ["dismissed"] * 3 + ["successful"]

    old, user.token = user.token, lab.request("POST", f"/users/{user.name}/token").expect(200).json()["token"]
    user.request("GET", "/me", headers={"Authorization": f"Bearer {old}"}).problem(401)
    assert (names(user, "/files"), user.result(done).content("image")) == (["kept"], b"kept")
    assert user.run("act", {}).report


def test_new_token_ends_the_old_one_but_not_the_jobs(lab):
    user = add_user(lab)
    job = user.hold("reissued")
    with EventStream(user) as stream:
        token = lab.request("POST", f"/users/{user.name}/token").json()["token"]
        lab.open_gate("reissued")
        assert "successful" not in [status["status"] for status in events_until_the_end(stream)]
    user.request("GET", "/me").problem(401)
    user.token = token
    assert user.wait(job)["status"] == "successful"
    assert 0 < user.get("/me")["usage"]["device_seconds"] < 600


def test_administrators_token_is_replaced_once_at_a_time(tmp_path):
    request = "POST /users/admin/token HTTP/1.1\r\nAUTH\r\nConnection: close\r\n"
    request += "Content-Length: 1\r\nExpect: 100-continue\r\n\r\n"
    with StandIn(tmp_path) as lab:
        for _ in range(20):
            clients = [dial(lab, request) for _ in range(4)]
            assert all(b" 100 " in client.recv(100) for client in clients)
            # Stopped, the daemon finds all the bodies in one turn.
            lab.process.send_signal(signal.SIGSTOP)
            os.waitpid(lab.process.pid, os.WUNTRACED)
            for client in clients:
                client.sendall(b" ")
            lab.process.send_signal(signal.SIGCONT)
            replies = b""
            for client in clients:
                with client, client.makefile("rb") as reply, contextlib.suppress(ConnectionError):
                    replies += reply.read()
            lab.token = (lab.state / "admin.token").read_text().strip()
            assert replies.count(b"HTTP/1.1 200") == replies.count(lab.token.encode()) == 1
            assert lab.get("/me")["administrator"]


def test_purge_and_restart(tmp_path):
    with StandIn(tmp_path) as lab:
        stays, revoked, purged = (add_user(lab, name) for name in ("stays", "revoked", "purged"))
        jobs = [user.run("copy", {"image": user.upload("a", b"12345")}).job for user in (stays, purged)]
        purged.hold("never")
        for path in ("revoked", "purged", "purged?purge=true"):
            assert lab.request("DELETE", f"/users/{path}").status in (200, 204)
        assert not purged.home.exists()
        lab.request("GET", f"/jobs/{jobs[1]}").problem(404)
        namesake = add_user(lab, "purged")
        assert (names(namesake, "/files"), listed(namesake), disk_used(namesake)) == ([], [], 0)
        first, lab.token = lab.token, lab.request("POST", "/users/admin/token").json()["token"]
        second, before = lab.token, lab.get("/users/stays")["usage"]

        lab.kill()
        (purged.home / "files").mkdir(parents=True)  # as a kill in the middle of the purge leaves it
        lab.start()
        stays.url = revoked.url = purged.url = lab.url
        assert first != lab.token == second
        assert not purged.home.exists()
        after = stays.get("/me")["usage"]
        assert (after["disk"], after["device_seconds"]) == (14, before["device_seconds"])
        for user in (revoked, purged):
            user.request("GET", "/me").problem(401)
        users = [(user["name"], user["revoked"]) for user in lab.get("/users")["users"]]
        assert users == [("admin", False), ("stays", False), ("revoked", True), ("purged", False)]

        lab.stop()
        with contextlib.closing(sqlite3.connect(lab.state / "queue.db")) as database:
            assert database.execute("SELECT id FROM jobs").fetchall() == [(jobs[0],)]
        for path in lab.state.glob("queue.db*"):
            path.unlink()
        lab.start()
        assert names(add_user(lab), "/files") == [], "a new database must not hand over the old users' files"
