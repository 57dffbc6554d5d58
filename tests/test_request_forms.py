"""A request, however a client writes and sends it, gives the plain one's result."""

import io
import json
import socket
import subprocess
import urllib.parse

import numpy as np
import pytest
from harness import wait_until
from raster_forms import random_cube, save_envi, save_tiff

CUBE = random_cube((9, 11, 12))
NAMES = [
    "two  spaces ",
    "été",
    "e\u0301te\u0301",
    "Байкал",
    "青海湖",
    "بحيرة",
    "🛰",
    "a+b&c=d?e;f",
    "50%s {x} 'q' \"q\"",
    "-a\\b",
]


def means(server, image):
    return server.run("inspect", {"image": image}, "cpu", ["report"]).report["mean"]


def curl(server, path, *arguments, given=b""):
    command = ["curl", "-sS", "--fail-with-body", "--noproxy", "*", "-H", f"Authorization: Bearer {server.token}"]
    done = subprocess.run([*command, *arguments, server.url + path], input=given, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


def saved(cube):
    stream = io.BytesIO()
    np.save(stream, cube)
    return stream.getvalue()


@pytest.mark.parametrize("name", NAMES)
def test_names_in_any_script(server, tmp_path, name):
    save_envi(tmp_path / "a.img", CUBE)
    save_tiff(tmp_path / "a.tif", CUBE)
    for extension in ("img", "hdr", "tif"):
        escaped = server.upload(f"scripts/{name}/{name}.{extension}", tmp_path / f"a.{extension}")
        for image in (escaped, f"/files/scripts/{name}/{name}.{extension}") if extension != "img" else ():
            assert means(server, image) == pytest.approx(CUBE.mean((0, 1)))
    assert name in [entry["name"] for entry in server.get("/files/scripts")["entries"]]
    assert f"{name}.mat does not exist" in server.refuse("inspect", {"image": f"/files/{name}.mat"})["detail"]


def test_a_name_that_is_sent_unescaped(server):
    curl(server, "/", "-T", "-", "--request-target", "/files/unescaped/湖+é.npy", given=saved(CUBE))
    assert means(server, "/files/unescaped/湖+é.npy") == pytest.approx(CUBE.mean((0, 1)))


def test_numbers_and_bodies_as_clients_write_them(server):
    image = server.upload("bodies/été.npy", saved(CUBE))
    expected = server.run("pca", {"image": image, "components": 10}, "cpu").content("image")

    def reduce(*arguments, number="10"):
        inputs = f'{{"image": "/files/bodies/été.npy",\r\n "components": {number}}}'
        body = f'{{"inputs": {inputs}, "run": {{"device": "cpu", "priority": 0.0}}}}\r\n'.encode()
        document = curl(server, "/processes/pca/execution", *arguments, given=body)
        return server.request("GET", document["image"]["href"]).expect(200).content

    for number in ("10.0", "1e1", "1.0E+1"):
        assert reduce("-d", "@-", number=number) == expected, number
    for header in ("Content-Type:", "Content-Type: text/plain", "Transfer-Encoding: chunked", "Expect: 100-continue"):
        assert reduce("--data-binary", "@-", "-H", header) == expected, header


def test_uploads_as_curl_sends_them(server):
    content = saved(random_cube((300, 300, 12)))
    for name, arguments in {"chunked": ["-T", "-"], "as-a-form-type": ["-X", "PUT", "--data-binary", "@-"]}.items():
        assert curl(server, f"/files/curled/{name}", *arguments, given=content)["size"] == len(content)
        assert server.request("GET", f"/files/curled/{name}").content == content


@pytest.mark.parametrize(
    "start",
    [b"Content-Length: 9\r\n\r\nnew", b"Transfer-Encoding: chunked\r\n\r\n3\r\nnew\r\n"],
    ids=["counted", "between chunks"],
)
def test_an_interrupted_replacement_keeps_the_old_file(service, start):
    address, url = service.upload("kept", b"old"), urllib.parse.urlsplit(service.url)
    with socket.create_connection((url.hostname, url.port), timeout=30) as connection:
        head = f"PUT {address}?overwrite=true HTTP/1.1\r\nHost: {url.netloc}\r\n"
        connection.sendall(f"{head}Authorization: Bearer {service.token}\r\n".encode() + start)
        wait_until(lambda: service.area("incoming"), "the upload to begin")
    wait_until(lambda: not service.area("incoming"), "the draft to go")
    assert service.request("GET", address).content == b"old"
