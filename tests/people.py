"""What the tests of users, pipelines and the store share."""

import uuid

from stand_in import ASYNC


def add_user(server, name=None):
    """The server as a new user sees it. `home` is their folder in the store."""
    name = name or f"u{uuid.uuid4().hex[:12]}"
    before = set((server.state / "store/users").iterdir())
    user = server.add_user(name)
    user.name = name
    [user.home] = set((server.state / "store/users").iterdir()) - before
    return user


def send(server, process, inputs, headers=ASYNC, **run):
    order = {"inputs": inputs, "run": run}
    return server.request("POST", f"/processes/{process}/execution", json=order, headers=headers)


def start(server, process, inputs, **run):
    return send(server, process, inputs, **run).expect(201).json()["jobID"]


def output(job, name="image"):
    return f"/jobs/{job}/results/{name}"


def nested(process, **inputs):
    return {"process": process, "inputs": inputs}


def listed(server, query=""):
    return server.get(f"/jobs?limit=1000&{query}")["jobs"]


def names(server, folder):
    return [entry["name"] for entry in server.get(folder)["entries"]]


def disk_used(server):
    return server.get("/me")["usage"]["disk"]


def bytes_under(home):
    return sum(
        path.stat().st_size for area in ("files", "results") for path in (home / area).rglob("*") if path.is_file()
    )
