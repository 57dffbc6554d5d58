"""The real daemon, with stand_in_worker.py in its worker's place."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

from harness import BUILD, Location, Server, wait_until

ASYNC = {"Prefer": "respond-async"}


@functools.cache
def version():
    return subprocess.check_output([BUILD / "swathd", "--version"], text=True).split()[1]


class StandIn(Server):
    """It serves `shared`, an empty folder, as /data/shared."""

    def __init__(self, folder, *arguments, gpus=0, config=None):
        self.signs, programs = folder / "signs", folder / "programs"
        self.shared = Location(folder / "shared", "/data/shared")
        for made in (self.signs, programs, self.shared.path):
            made.mkdir(parents=True, exist_ok=True)
        if not (programs / "swathd").exists():
            shutil.copy(BUILD / "swathd", programs)
            source = Path(__file__).with_name("stand_in_worker.py").read_text()
            (programs / "swathd-worker").write_text(f"#!{sys.executable} -IS\n{source}")
            (programs / "swathd-worker").chmod(0o755)
            shutil.copy(programs / "swathd-worker", programs / "swathd-launcher")
        environment = {"STAND_IN_GPUS": str(gpus), "STAND_IN_SIGNS": str(self.signs), "STAND_IN_VERSION": version()}
        # Most tests leave jobs at a gate, which a stop would wait for.
        arguments = ("--drain=0", *arguments)
        super().__init__(folder, {"shared": self.shared.path}, arguments, programs / "swathd", environment, config)
        self.environment.pop("CUDA_VISIBLE_DEVICES", None)

    def area(self, name):
        """What lies in one of the administrator's folders of the store."""
        return sorted(entry.name for entry in (self.state / "store/users/1" / name).iterdir())

    def open_gate(self, name):
        (self.signs / f"gate-{name}").touch()

    def hold(self, gate, device=None, **inputs):
        """Submits a job, and returns its id once it stands at the gate."""
        job = self.submit("act", {"gate": gate, **inputs}, device)
        self.wait_at_gate(job)
        return job

    def wait_at_gate(self, job):
        wait_until(lambda: self.get(f"/jobs/{job}").get("message") == "At the gate", "the job to reach its gate")

    def queue(self, inputs=None, **run):
        """Submits a job with those members of "run", and returns its id."""
        return self.post("act", {"inputs": inputs or {}, "run": run}, ASYNC).expect(201).json()["jobID"]

    def wait_for_reason(self, job, words):
        """The job's status, once it waits for that reason."""

        def waiting():
            status = self.get(f"/jobs/{job}")
            return status if words in status.get("waiting", "") else None

        return wait_until(waiting, f"job {job} to say {words!r}")

    def catch_up(self):
        """A status can show a commit just before the scheduler hears of it. This reply waits for all earlier ones."""
        self.request("DELETE", "/jobs?label=no-job-has-this").expect(200)

    def starts(self, job):
        return self.log_of(job).count("Started on")

    def device(self, name):
        return next(device for device in self.get("/devices")["devices"] if device["id"] == name)

    def post(self, process, order, headers=None):
        return self.request("POST", f"/processes/{process}/execution", json=order, headers=headers)

    def launch(self, *arguments):
        """Runs the daemon's command to its end, with more arguments."""
        command = [*self.command, *arguments]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=60, check=False)
