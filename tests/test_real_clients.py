"""Programs that others wrote, against the real server. test_discovery.py checks its replies against OGC's schemas."""

import contextlib
import http.server
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
import safetensors
import tifffile
from harness import ROOT

pytestmark = pytest.mark.slow


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    processes = pytest.importorskip("owslib.ogcapi.processes")
    return processes.Processes(server.url, headers={"Authorization": f"Bearer {server.token}"}, timeout=600)


def test_owslib_lists_and_describes(client):
    assert any(name.endswith("/conf/core") for name in client.conformance()["conformsTo"])
    paths = client.api()["paths"]
    ids = [summary["id"] for summary in client.processes()]
    assert {"inspect", "kpca", "register"} <= set(ids)
    for name in ids:
        assert "report" in client.process(name)["outputs"]
        assert f"/processes/{name}/execution" in paths
    assert client.process("isomap")["inputs"]["neighbors"]["schema"]["default"] == 15


def test_owslib_executes(client, server, samples):
    image = {"href": server.url + (samples / "indian_pines" / "turned.tif").address, "type": "image/tiff"}
    results = client.execute("pca", {"image": image, "components": 3})
    assert len(results["report"]["value"]["eigenvalues"]) == 3
    server.request("HEAD", results["image"]["href"]).expect(200)

    status = client.execute("inspect", {"image": image}, outputs={"report": {}}, async_=True)
    assert client.response_headers["Location"] == f"{server.url}/jobs/{status['jobID']}"
    assert server.result(status["jobID"]).report["bands"] == 20

    with pytest.raises(RuntimeError, match="components"):
        client.execute("pca", {"image": image, "components": -1})


@contextlib.contextmanager
def recording_proxy(server):
    """Yields its address, and a list of the status and size of each reply that it passes on."""
    replies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            reply = server.request(self.command, self.path, headers={"Authorization": None, **self.headers})
            replies.append((reply.status, len(reply.content)))
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.content)

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}", replies
        finally:
            proxy.shutdown()


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="needs gdalinfo")
def test_gdal_reads_a_result_by_ranges(server, samples):
    result = server.run("pca", {"image": samples / "indian_pines" / "image.tif", "components": 40})
    path = result.href("image").removeprefix(server.url)
    environment = os.environ | {"GDAL_HTTP_HEADERS": f"Authorization: Bearer {server.token}", "no_proxy": "*"}

    def gdalinfo(url, *options):
        command = ["gdalinfo", "-json", *options, f"/vsicurl/{url}{path}"]
        return json.loads(subprocess.check_output(command, env=environment, timeout=120))

    with recording_proxy(server) as (url, replies):
        assert gdalinfo(url)["size"] == [145, 145]
    assert 206 in dict(replies)
    assert sum(size for _, size in replies) < len(result.content("image")) / 20

    bands = gdalinfo(server.url, "-mm")["bands"]
    expected = np.moveaxis(pixels := result.raster("image"), pixels.shape.index(40), 0).max((1, 2))
    assert [band["computedMax"] for band in bands] == pytest.approx(expected, abs=1e-3)


def test_safetensors_loads_a_model_that_reproduces_the_result(server, samples, tmp_path):
    image = samples / "indian_pines" / "turned.tif"
    result = server.run("pca", {"image": image, "components": 3})
    (tmp_path / "model").write_bytes(result.content("model"))
    with safetensors.safe_open(tmp_path / "model", "np") as model:
        assert model.metadata()["kind"] == "reduction"
        mean, scale, weights = (model.get_tensor(name) for name in ("bands.mean", "bands.scale", "weights"))
    scores = (tifffile.imread(image.path).reshape(20, -1).T - mean) * scale @ weights
    written = np.moveaxis(pixels := result.raster("image"), pixels.shape.index(3), -1)
    np.testing.assert_allclose(written.reshape(-1, 3), scores, atol=0.05)


@pytest.mark.skipif(not importlib.util.find_spec("schemathesis"), reason="needs Schemathesis")
@pytest.mark.parametrize(
    "options",
    [
        ["--phases", "fuzzing", "--max-examples", "8"],
        # Each boundary of each input takes a minute for all processes, and one piece of code checks them all.
        ["--phases", "coverage", "--exclude-operation-id-regex", "^execute-(?!pca)"],
    ],
    ids=["random", "boundaries"],
)
def test_schemathesis_finds_no_fault_and_no_undocumented_reply(options):
    isolated = ["unshare", "--map-root-user", "--net"]
    if subprocess.call([*isolated, "true"]):
        pytest.skip("needs a network namespace")
    command = [*isolated, sys.executable, ROOT / "tests/openapi_fuzz.py", "--seed", "1", "--no-shrink", *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.partition("Test cases:")[2].split()[0]) > 200
