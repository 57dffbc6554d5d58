"""A backup of a running server restores whole, and so does a state folder from schema 1."""

import contextlib
import itertools
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import wait_until
from people import add_user, bytes_under, disk_used, listed, names, nested, output, send, start
from stand_in import StandIn


def test_backup_of_a_busy_server_restores(tmp_path):
    finish, turns, done = threading.Event(), itertools.count(), []

    def churn(user):
        """Each job's input, output and saved output hold the same text, and the job is deleted before its files."""
        while not finish.is_set():
            turn = next(turns)
            inputs = {"image": nested("copy", image=user.upload(f"churn/{turn}/in", str(turn).encode()))}
            job = start(user, "copy", inputs, label=str(turn), save_to=f"/files/churn/{turn}")
            user.wait(job)
            done.append(turn)
            if turn % 2:
                user.request("DELETE", f"/jobs/{job}").expect(200)
                user.request("DELETE", f"/files/churn/{turn}?recursive=true").expect(204)

    copies = [tmp_path / f"copy{index}" for index in range(2)]
    with StandIn(tmp_path / "live") as live, ThreadPoolExecutor() as pool:
        ann = add_user(live, "ann")
        running = ann.hold("gate", text="later")
        queued = start(ann, "copy", {"image": output(running)})
        clients = [pool.submit(churn, ann) for _ in range(3)]
        try:
            for copy in copies:
                goal = len(done) + 6
                wait_until(lambda: len(done) > goal, "more jobs")  # noqa: B023
                before = [turn for turn in done if turn % 2 == 0]
                outcome = live.launch("--backup", copy / "state")
                assert (outcome.returncode, outcome.stderr) == (0, "")
        finally:
            finish.set()
        for client in clients:
            client.result()
        assert not (live.state / "store/snapshot").exists()
    for copy in copies:
        assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (copy / "state").rglob("*"))
        with StandIn(copy) as restored:
            assert restored.token == live.token
            restored.open_gate("gate")
            ann.url = restored.url
            assert ann.result(queued).content("image") == b"later"
            wait_until(lambda: not listed(ann, "status=accepted,running"), "the restored queue to empty")
            assert listed(ann, "status=failed") == []
            jobs = [job for job in listed(ann, "status=successful") if "label" in job]
            for job in jobs:
                for address in (output(job["jobID"]), f"/files/churn/{job['label']}/image.tif"):
                    assert ann.request("GET", address).content.decode() == job["label"]
            assert disk_used(ann) == bytes_under(restored.state / "store/users" / ann.home.name)
    assert set(before) <= {int(job["label"]) for job in jobs}


def test_backup_of_a_stopped_server_and_its_refusals(tmp_path):
    with StandIn(tmp_path / "live", f"--store={tmp_path}/elsewhere") as live:
        send(live, "copy", {"image": live.upload("a", bytes(1000))}, None, save_to="/files/out").expect(200)
    target = tmp_path / "copy/state"
    assert "holds 1 jobs and 8 files" in live.launch("--backup", target).stdout
    assert (target / "store/users/1/files/out/image.tif").stat().st_nlink == 2
    for arguments, cause in [
        (["--backup", target], "new or empty folder"),
        (["--backup", tmp_path / "elsewhere/users/copy"], "outside the store"),
        (["--backup", live.shared.path / "copy"], "users could read"),
        (["--backup", tmp_path / "other", "--store", tmp_path / "absent"], "--config"),
    ]:
        outcome = live.launch(*arguments)
        assert (outcome.returncode, cause in outcome.stderr) == (1, True), outcome.stderr
    live.command = ["prlimit", "--fsize=20000", *live.command]
    assert live.launch("--backup", tmp_path / "cut/state").returncode != 0
    assert "backup that was not finished" in StandIn(tmp_path / "cut").launch().stderr


def test_state_of_schema_1_opens_whole(tmp_path):
    home = tmp_path / "state/store/users/1"
    (home / "files/flight 7").mkdir(parents=True)
    with contextlib.closing(sqlite3.connect(tmp_path / "state/queue.db")) as database:
        database.executescript(Path(__file__).with_name("schema_1.sql").read_text())
        jobs = [job for (job,) in database.execute("SELECT id FROM jobs ORDER BY number")]
    done, failed, dismissed, running, of_file, of_result = jobs
    (home / "results" / done).mkdir(parents=True)
    for path, content in [
        ("../../store.format", b"1\n"),
        ("../../../admin.token", b"0123456789abcdef" * 4 + b"\n"),
        ("files/flight 7/scene.img", b"pixels"),
        (f"results/{done}/image.tif", b"pixels"),
        (f"results/{done}/preview.png", b"\x89PNG"),
    ]:
        (home / path).write_bytes(content)

    with StandIn(tmp_path, "--slots=1") as service:
        assert service.token == "0123456789abcdef" * 4
        assert [(job["jobID"], job["owner"]) for job in listed(service)] == [(job, "admin") for job in jobs[::-1]]
        assert (disk_used(service), names(service, "/files")) == (16, ["flight 7"])
        result = service.result(done)
        assert (result.content("image"), result.report, "Finished." in result.log) == (
            b"pixels",
            {"device": "cpu"},
            True,
        )
        assert service.request("GET", f"/jobs/{failed}/results").problem(422)["detail"] == "It was asked for."
        assert service.get(f"/jobs/{dismissed}")["status"] == "dismissed"
        for held in ("/files/flight%207/scene.img", service.upload("flight 7/scene.hdr", b"")):
            service.request("DELETE", held).problem(409)
        service.request("DELETE", f"/jobs/{done}").problem(409)
        service.open_gate("old")
        contents = [service.result(job).content("image") for job in (running, of_file, of_result)]
        assert contents == [b"was running", b"pixels", b"pixels"]
        service.request("DELETE", f"/jobs/{done}").expect(200)
        assert disk_used(service) == bytes_under(home)
        assert add_user(service).run("act", {}).report
