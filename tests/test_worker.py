"""The worker's side of base/message.h, with the test in the daemon's place and a process that does as told."""

import json
import os
import socket
import struct
import subprocess

import pytest
from harness import BUILD
from programs import describe, require_device

PROGRAM = BUILD / "tests/unit/rehearsal-worker"
IMAGE = {"address": "/files/a.mat", "path": "unused", "variable": "cube"}


class Worker:
    def __init__(self, folder, device="cpu"):
        self.folder = folder
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(60)
        self.stream = self.socket.makefile("rb")
        self.heard = []
        command = [PROGRAM, "--device", device, "--slots", "2", "--write", folder]
        with theirs:
            self.process = subprocess.Popen(["sh", "-c", 'exec "$@" 3<&0', "sh", *command], stdin=theirs)

    def send(self, **message):
        text = json.dumps(message).encode()
        self.socket.sendall(struct.pack("<I", len(text)) + text)

    def expect(self, *types, **members):
        """Takes the earliest such message, whether it has come yet or not."""
        while True:
            for message in self.heard:
                if message["type"] in types and members.items() <= message.items():
                    self.heard.remove(message)
                    return message
            (size,) = struct.unpack("<I", self.stream.read(4))
            self.heard.append(json.loads(self.stream.read(size)))

    def start(self, job, inputs, **members):
        (self.folder / job).mkdir()
        inputs = {name: value for name, value in ({"image": IMAGE} | inputs).items() if value is not None}
        self.send(type="run", job=job, process="rehearsal", scratch=str(self.folder / job), inputs=inputs, **members)

    def run(self, job, inputs, **members):
        self.start(job, inputs, **members)
        return self.expect("done", "failed", job=job)

    def files(self, job):
        return sorted(os.listdir(self.folder / job))

    def close(self):
        self.stream.close()
        self.socket.close()
        return self.process.wait(60)


@pytest.fixture(params=["cpu", "cuda"])
def kind(request):
    require_device(request.param)
    return request.param


@pytest.fixture
def worker(tmp_path, kind):
    worker = Worker(tmp_path, kind)
    assert worker.expect("ready", "broken")["type"] == "ready", worker.heard
    yield worker
    if worker.process.returncode is None:
        assert worker.close() == 0


def test_check_runs_a_kernel_in_the_sandbox(kind):
    result = subprocess.run([PROGRAM, "--device", kind, "--check"], capture_output=True, check=False)
    verdict = json.loads(result.stdout)
    assert (result.returncode, verdict["ok"], verdict.get("error")) == (0, True, None)
    assert "Landlock" in verdict["sandbox"]


def test_a_worker_without_its_device_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    worker = Worker(tmp_path, "cuda")
    assert worker.expect("ready", "broken")["error"]["kind"] == "device-fault"
    assert worker.close() == 1


def test_description_follows_the_declaration():
    (process,) = describe(PROGRAM)["processes"]
    inputs = {item.pop("name"): item for item in process["inputs"]}
    assert inputs["steps"] == {
        "description": "An integer.", "required": False, "list": False, "type": "integer",
        "minimum": 1, "maximum": 100, "default": 10,
    }  # fmt: skip
    assert (inputs["rate"]["minimum"], inputs["rate"].get("maximum")) == (0, None)
    assert inputs["preset"]["presets"] == {"paper": {"steps": 20, "smooth": False}}
    assert {output["name"]: output["media"] for output in process["outputs"]} == {
        "image": ["image/tiff; application=geotiff", "application/zip"],
        "preview": ["image/png"],
        "report": ["application/json"],
    }


def test_given_values_beat_presets_and_presets_beat_defaults(worker):
    plain = {"variable": "cube", "bands": [], "has_bands": False, "steps": 10, "rate": 0.5, "smooth": True}
    assert worker.run("a", {})["report"]["seen"] == plain
    assert worker.run("b", {"preset": "paper"})["report"]["seen"] == plain | {"steps": 20, "smooth": False}
    given = {"preset": "paper", "steps": 100, "rate": 2, "bands": ["red", 4]}
    report = worker.run("c", given)["report"]
    assert report["seen"] == plain | {
        "steps": 100, "smooth": False, "rate": 2, "bands": ["red", "4"], "has_bands": True,
    }  # fmt: skip
    assert report["inputs"] == given | {"image": "/files/a.mat#cube", "smooth": False, "ending": "succeed"}


def test_wrong_inputs_are_named(worker):
    wrong = [
        ("steps", 0), ("steps", 101), ("steps", 1.5), ("rate", -1), ("rate", "1"), ("smooth", 1), ("preset", "x"),
        ("bands", []), ("bands", [1.5]), ("image", "/files/a"), ("image", None), ("stepz", 1),
    ]  # fmt: skip
    for number, (name, value) in enumerate(wrong):
        error = worker.run(str(number), {name: value})["error"]
        assert (error["kind"], error["field"]) == ("invalid-input", name)
        assert worker.files(str(number)) == []


def test_a_job_leaves_its_outputs_and_nothing_else(worker, kind):
    done = worker.run("all", {})
    assert done["outputs"] == {
        "image": {"file": "image.zip", "media": "application/zip"},
        "preview": {"file": "preview.png", "media": "image/png"},
    }
    assert worker.files("all") == ["image.zip", "preview.png"]
    report = done["report"]
    assert (report["device"], report["version"]) == (kind, describe()["version"])
    assert report["warnings"] == ["2 bands are ?m."]
    assert worker.expect("log", job="all")["text"] == "Warning: 2 bands are ?m."
    assert (report["timings"]["read"], report["timings"]["compute"], report["timings"]["write"]) == (1.5, 0, 0)
    assert 0 < report["timings"]["sync"] < report["timings"]["total"]

    assert list(worker.run("one", {}, outputs=["preview", "report"])["outputs"]) == ["preview"]
    assert worker.files("one") == ["preview.png"]


def test_a_failure_leaves_nothing_and_harms_no_later_job(worker):
    worker.start("bystander", {"ending": "linger"})
    endings = {
        "fail": "unreadable-file",
        "fail mutely": "internal",
        "spoil stream": "out-of-memory",
        "lose output": "storage-fault",
    }
    for ending, expected in endings.items():
        error = worker.run(ending, {"ending": ending})["error"]
        assert error["kind"] == expected
        assert str(worker.folder) not in error["detail"]
        assert worker.files(ending) == []
        assert worker.run(f"after {ending}", {})["type"] == "done"
    worker.send(type="cancel", job="bystander")
    assert worker.expect("done", "failed", job="bystander")["error"]["kind"] == "cancelled"


def test_memory_is_asked_for_before_it_is_taken(worker, kind):
    def asked(job, memory):
        return worker.expect("reserve", job=job, memory=memory)["bytes"] >> 20

    start = {"host": 1 << 20, "device": 1 << 20}
    second, total = ("host", 20) if kind == "cpu" else ("device", 10)
    worker.start("granted", {"megabytes": 10}, memory=start)
    assert asked("granted", "host") == 10
    worker.send(type="grant", job="granted", memory="host", bytes=11 << 20)
    assert asked("granted", second) == total
    worker.send(type="grant", job="granted", memory=second, bytes=(total + 1) << 20)
    assert worker.expect("done", "failed", "reserve", job="granted")["type"] == "done", "what is freed counts no more"

    worker.start("refused", {"megabytes": 10}, memory=start)
    assert asked("refused", "host") == 10
    worker.send(type="grant", job="refused", memory="host", bytes=0)
    lacked = worker.expect("done", "failed", job="refused")["lacked"]
    assert (lacked["host"] >> 20, lacked["device"], worker.files("refused")) == (10, 0, [])

    worker.start("cancelled", {"megabytes": 10}, memory=start)
    asked("cancelled", "host")
    worker.send(type="cancel", job="cancelled")
    assert worker.expect("done", "failed", job="cancelled")["error"]["kind"] == "cancelled"
    assert worker.run("after", {}, memory=start)["type"] == "done"


def test_the_daemon_sets_the_share_of_the_cores(worker):
    for count in (1, 3):
        worker.send(type="cores", count=count)
        assert worker.run(f"with {count}", {})["report"]["threads"] == count


def test_a_device_fault_ends_the_worker(worker):
    assert worker.run("a", {"ending": "fault"})["error"]["kind"] == "device-fault"
    assert worker.process.wait(60) == 1
    worker.close()


def test_jobs_share_the_cores_and_can_be_cancelled(worker):
    cores = describe()["devices"][0]["processors"]
    share = max(cores // 2, 1)
    worker.start("first", {"ending": "linger"})
    assert worker.expect("progress", job="first").items() >= {"fraction": 0.25, "message": "lingering"}.items()
    worker.expect("log", job="first", text=f"threads {cores}")
    worker.start("second", {"ending": "linger"})
    worker.expect("log", job="second", text=f"threads {share}")
    worker.start("waiting", {})
    for job in ("unknown", "waiting", "first"):
        worker.send(type="cancel", job=job)
    for job in ("waiting", "first"):
        assert worker.expect("done", "failed", job=job)["error"]["kind"] == "cancelled"
        assert worker.files(job) == []
    if cores > 1:
        worker.expect("log", job="second", text=f"threads {cores}")
    worker.send(type="cancel", job="second")
    worker.expect("failed", job="second")
    assert worker.run("alone", {})["report"]["threads"] == cores


def test_the_worker_exits_when_the_daemon_goes(worker):
    worker.start("a", {"ending": "linger"})
    worker.expect("progress", job="a")
    assert worker.close() in (0, 1)  # 1 if it was sending at that moment
