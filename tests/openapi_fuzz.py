"""Runs Schemathesis against a server of its own, and serves as Schemathesis's hooks.

    unshare --map-root-user --net .venv/bin/python tests/openapi_fuzz.py [SCHEMATHESIS_OPTION]...

It needs a network namespace with nothing but loopback, so no generated address can lead out of the test.
Only the quick processes get real files to run on; RUN_PROCESSES=. gives them to all.
"""

import fcntl
import os
import re
import socket
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import requests
from harness import ROOT, Server

BAND = "LE07_L1TP_195025_20010730_20170204_01_T1_B1.TIF"
IMAGE = f"/data/samples/{BAND}"
FILE_INPUTS = {"image", "scene", "mask", "dark", "white", "labels", "test_image", "test_labels", "reference", "target"}
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,"
    "response_schema_conformance"
)
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def before_call(context, case, kwargs):
    """Generated names find nothing, so most requests get real ones."""
    if case.path == "/users/{name}/token" and (case.path_parameters or {}).get("name") == "admin":
        case.path_parameters["name"] = "guest"  # a new token for the administrator would lock the test out
    choice = zlib.crc32(repr((case.path_parameters, case.query, case.body)).encode())
    if choice % 5 == 0:
        return
    if case.headers:
        case.headers.pop("Idempotency-Key", None)  # one key for many requests would get them all refused
    jobs = os.environ["KNOWN_JOBS"].split()
    known = {"processID": "inspect", "name": "guest", "outputID": ("preview", "report")[choice % 2]}
    if case.method.upper() == "GET":
        known |= {"jobID": jobs[choice % len(jobs)], "path": "samples" if case.path.startswith("/data") else "a.tif"}
    for name in known.keys() & (case.path_parameters or {}).keys():
        case.path_parameters[name] = known[name]
    inputs = case.body.get("inputs") if isinstance(case.body, dict) else None
    if isinstance(inputs, dict) and re.search(os.environ["RUN_PROCESSES"], case.path):
        inputs |= dict.fromkeys(inputs.keys() & FILE_INPUTS, IMAGE)


def after_call(context, case, response):
    """Jobs would wait for ever on a server that drains."""
    if case.path == "/drain":
        requests.delete(os.environ["SERVER_URL"] + "/drain", headers={"Authorization": os.environ["AUTHORIZATION"]})


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this under: unshare --map-root-user --net"
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    with Server(data={"samples": ROOT / "samples/landsat7"}, arguments=["--gpus=none", "--timeout=5s"]) as server:
        server.request("POST", "/users", json={"name": "guest"}).expect(201)
        server.upload("a.tif", ROOT / "samples/landsat7" / BAND)
        jobs = [server.submit("inspect", {"image": image}) for image in (IMAGE, server.upload("b.tif", b"damaged"))]
        assert [server.wait(job)["status"] for job in jobs] == ["successful", "failed"]
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/api", "--url", server.url]
        command += ["--header", f"Authorization: Bearer {server.token}", "--checks", CHECKS, "--max-redirects", "0"]
        command += ["--generation-database", "none", "--suppress-health-check", "all", "--request-timeout", "120"]
        command += ["--exclude-path", "/events"]  # which never ends
        command += ["--exclude-operation-id", "drain"]  # after which no job would run
        environment = {
            "SCHEMATHESIS_HOOKS": "openapi_fuzz",
            "PYTHONPATH": str(Path(__file__).resolve().parent),
            "RUN_PROCESSES": os.environ.get("RUN_PROCESSES", "/(inspect|calibrate|pca|mnf)/"),
            "SERVER_URL": server.url,
            "AUTHORIZATION": f"Bearer {server.token}",
            "KNOWN_JOBS": " ".join(jobs),
        }
        status = subprocess.call([*command, *sys.argv[1:]], cwd=server.folder, env=environment)
        server.get("/me")  # had the token stopped working, the run would have passed on refusals alone
        return status


if __name__ == "__main__":
    sys.exit(main())
else:
    import schemathesis

    schemathesis.hook(before_call)
    schemathesis.hook(after_call)
