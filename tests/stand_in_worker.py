"""A worker that speaks base/message.h and misbehaves on request: slow jobs, crashes and GPUs that are not there.

STAND_IN_GPUS is the number of GPUs. STAND_IN_SIGNS is a folder in which a test leaves signs, as files:
`gate-NAME` lets the jobs at that gate go on, and `broken-DEVICE` or `dead-DEVICE` spoils a worker's start.
`free-DEVICE` holds the MiB that another program leaves of a GPU; with none, no worker starts on it.
A worker leaves `trimmed-DEVICE` there once it has been told to give back its memory.
`context` holds the MiB that each worker takes of its GPU, and `library` those that a job uses without counting them.
Under the name swathd-launcher it stands in for ranks on the first GPU.
"""

import argparse
import json
import os
import queue
import resource
import signal
import socket
import struct
import sys
import threading
import time
import weakref
from pathlib import Path

SIGNS = Path(os.environ["STAND_IN_SIGNS"])
TIFF = "image/tiff; application=geotiff"
MIB = 1 << 20
GPU_MIB = 16384
ACTS = ["succeed", "crash", "fault", "fail", "ignore-cancel", "babble", "chatter", "escape", "withhold", "link"]


def declare(name, kind, **more):
    return {"name": name, "description": f"The <{name}>.", "type": kind, "required": False, "list": False, **more}


def process(name, prefers, inputs):
    media = {"image": [TIFF, "application/zip"], "preview": ["image/png"], "report": ["application/json"]}
    outputs = [{"name": key, "description": f"The {key}.", "media": value} for key, value in media.items()]
    return {"id": name, "title": name.title(), "description": "A test.", "prefers": prefers} | {
        "distributed": True,
        "inputs": inputs,
        "outputs": outputs,
    }


PROCESSES = [
    process(
        "copy",
        "cpu",
        [
            declare("image", "file", required=True),
            declare("others", "file", list=True),
            declare("components", "integer", minimum=1, maximum=64, default=10),
            declare("gains", "number", list=True, minimum=-1e300, maximum=1e300),
            declare("smooth", "boolean", default=True),
            declare("context", "choice", choices=["auto", "3x3", "rings"], default="auto"),
            declare("bands", "name", list=True),
        ],
    ),
    process(
        "act",
        "cuda",
        [
            declare("act", "choice", choices=ACTS),
            declare("start", "name"),
            declare("gate", "name"),
            declare("kind", "name"),
            declare("text", "name"),
            *(declare(name, "integer", minimum=1, maximum=1 << 30) for name in ("host_mib", "device_mib", "later_mib")),
        ],
    ),
]


def describe():
    gpus = [f"GPU-{index}" for index in range(int(os.environ["STAND_IN_GPUS"]))]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:
        gpus = [gpu for gpu in gpus if {gpu, gpu.removeprefix("GPU-")} & set(visible.split(","))]
    devices = [{"kind": "cpu", "id": "cpu", "name": "A CPU", "memory": 65536 * MIB, "processors": 8}]
    devices += [{"kind": "cuda", "id": gpu, "name": "A GPU", "memory": GPU_MIB * MIB, "processors": 8} for gpu in gpus]
    problem = {} if gpus else {"cuda_problem": "The driver is on holiday."}
    return {"version": os.environ["STAND_IN_VERSION"], "devices": devices, "processes": PROCESSES, **problem}


def bytes_in(name, otherwise=0):
    sign = SIGNS / name
    return MIB * (int(sign.read_text()) if sign.exists() else otherwise)


def free_bytes(device):
    workers = sum(Path("/proc", sign.suffix[1:]).exists() for sign in SIGNS.glob(f"worker-{device}.*"))
    return max(bytes_in(f"free-{device}", GPU_MIB) - workers * bytes_in("context"), 0)


class Worker:
    def __init__(self, device):
        self.device = device
        self.channel = socket.socket(fileno=3)
        self.sending = threading.Lock()
        self.cancelled = set()
        self.grants = weakref.WeakValueDictionary()
        self.cores = None

    def send(self, kind, **members):
        text = json.dumps({"type": kind, **members}).encode()
        with self.sending:
            self.channel.sendall(struct.pack("<I", len(text)) + text)

    def serve(self):
        stream = self.channel.makefile("rb")
        self.send("ready")
        while header := stream.read(4):
            message = json.loads(stream.read(struct.unpack("<I", header)[0]))
            if message["type"] == "cancel":
                self.cancelled.add(message["job"])
            if message["type"] in ("cancel", "grant") and (grants := self.grants.get(message["job"])):
                grants.put(message.get("bytes", 0))
            elif message["type"] == "cores":
                self.cores = message["count"]
            elif message["type"] == "trim":
                (SIGNS / f"trimmed-{self.device}").touch()
                self.send("trimmed", free=free_bytes(self.device))
            elif message["type"] == "run":
                self.grants[message["job"]] = message["grants"] = queue.SimpleQueue()
                threading.Thread(target=self.run, args=(message,), daemon=True).start()
        while (SIGNS / "linger").exists():
            time.sleep(0.01)

    def fail(self, job, kind, **more):
        self.send("failed", job=job, error={"kind": kind, "field": "kind", "detail": "It was asked for."}, **more)

    def take(self, order, memory, name):
        """Allocates what the input of that name says, or fails the job."""
        job, total = order["job"], MIB * order["inputs"].get(name, 0)
        fits = memory == "host" or not total or total + bytes_in("library") <= free_bytes(self.device)
        if "memory" not in order:
            if not fits:
                self.fail(job, "out-of-memory")
            return fits
        if total > order["memory"][memory]:
            self.send("reserve", job=job, memory=memory, bytes=total)
            order["memory"][memory] = order["grants"].get()
        if total <= order["memory"][memory] and fits:
            return True
        self.fail(job, "out-of-memory", lacked={memory: total}, free=free_bytes(self.device))
        return False

    def pass_gate(self, job, inputs):
        self.send("progress", job=job, fraction=0.5, message="At the gate")
        while not (SIGNS / f"gate-{inputs['gate']}").exists():
            if job in self.cancelled and inputs.get("act") != "ignore-cancel":
                return False
            time.sleep(0.003)
        return True

    def run(self, order):
        job, inputs, scratch = order["job"], order["inputs"], Path(order["scratch"])
        act = inputs.get("act")
        outputs = write_outputs(order, scratch)
        self.send("log", job=job, text="The stand-in has begun.")
        if "start" in inputs:
            self.pass_gate(job, {"gate": inputs["start"]})
            (SIGNS / f"gate-{inputs['start']}").unlink()
        if not (self.take(order, "host", "host_mib") and self.take(order, "device", "device_mib")):
            return
        if "gate" in inputs and not self.pass_gate(job, inputs):
            self.fail(job, "cancelled")
        elif not self.take(order, "host", "later_mib"):
            return
        elif act == "crash":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.SIGSEGV)
        elif act == "babble":
            self.channel.sendall(struct.pack("<I", 3) + b"{{{")
        elif act in ("fault", "fail"):
            self.fail(job, inputs.get("kind", "device-fault"))
        else:
            for _ in range(1200 if act == "chatter" else 0):
                self.send("log", job=job, text="x" * 1000)
            spoil_outputs(act, outputs, scratch)
            report = {
                "spare": order.get("spare"),
                "inputs": inputs,
                "wanted": order.get("outputs"),
                "device": self.device,
                "worker": os.getpid(),
            }
            self.send(
                "done", job=job, report=report | {"arguments": sys.argv[1:], "cores": self.cores}, outputs=outputs
            )


def write_outputs(order, scratch):
    inputs, contents = order["inputs"], {}
    if "text" in inputs:
        contents = {"image": inputs["text"].encode()}
    elif "image" in inputs and Path(inputs["image"]["path"]).is_file():
        contents = {"image": Path(inputs["image"]["path"]).read_bytes(), "preview": b"\x89PNG"}
    outputs = {}
    for name, file, media in (("image", "image.tif", TIFF), ("preview", "preview.png", "image/png")):
        if name in contents and name in order.get("outputs", contents):
            (scratch / file).write_bytes(contents[name])
            outputs[name] = {"file": file, "media": media}
    return outputs


def spoil_outputs(act, outputs, scratch):
    if act == "escape":
        outputs["image"]["file"] = "../../../../../admin.token"
    if act in ("withhold", "link"):
        (scratch / "image.tif").unlink()
    if act == "link":
        (scratch / "image.tif").symlink_to("../../../../../admin.token")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--describe", action="store_true")
    parser.add_argument("--check", action="store_true")
    options, _ = parser.parse_known_args()
    device = os.environ.get("CUDA_VISIBLE_DEVICES") or "cpu"
    if (SIGNS / "context").exists():
        (SIGNS / f"worker-{device}.{os.getpid()}").touch()
    broken = (SIGNS / f"broken-{device}").exists()
    error = {"kind": "device-fault", "field": "", "detail": "The fan has fallen off."}
    if options.describe:
        print(json.dumps(describe()))
    elif options.check:
        print(json.dumps({"ok": not broken, "sandbox": "none", **({"error": error} if broken else {})}))
    elif sys.argv[0].endswith("launcher"):
        Worker("GPU-0").serve()
    elif broken:
        Worker(device).send("broken", error=error)
    elif not free_bytes(device):
        Worker(device).send("broken", error=error | {"kind": "out-of-memory"})
    elif (SIGNS / f"dead-{device}").exists():
        sys.exit(3)
    else:
        Worker(device).serve()


if __name__ == "__main__":
    main()
