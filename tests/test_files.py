"""/files and /data, and the addresses by which a job names them."""

import os
import random
import socket
import subprocess
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from stand_in import StandIn

CONTENT = random.Random(1).randbytes(3_000_001)


def put(service, path, content):
    return service.request("PUT", path, content)


def download(service, path):
    return service.request("GET", path).expect(200).content


def names(service, path):
    return [entry["name"] for entry in service.get(path)["entries"]]


def begin_upload(service, path, headers):
    address = urllib.parse.urlsplit(service.url)
    connection = socket.create_connection((address.hostname, address.port), timeout=30)
    lines = [f"PUT {path} HTTP/1.1", f"Host: {address.netloc}", f"Authorization: Bearer {service.token}", *headers]
    connection.sendall("\r\n".join([*lines, "", ""]).encode())
    return connection


def test_other_content_needs_overwrite(service):
    created = put(service, "/files/new/folders/a.img", CONTENT).expect(201)
    assert created.json() == {"href": created.headers["Location"], "size": len(CONTENT), "outcome": "created"}
    assert put(service, "/files/new/folders/a.img", CONTENT).expect(200).json()["outcome"] == "unchanged"
    for other in (CONTENT[:-1] + b"?", CONTENT[:-1], CONTENT + b"?", b""):
        assert "overwrite=true" in put(service, "/files/new/folders/a.img", other).problem(409)["detail"]
    assert download(service, created.headers["Location"]) == CONTENT
    assert put(service, "/files/new/folders/a.img?overwrite=true", b"").expect(200).json()["outcome"] == "replaced"
    assert download(service, "/files/new/folders/a.img") == b""
    assert service.area("incoming") == []


def test_of_racing_uploads_one_wins(service):
    contents = [bytes([index]) * 200_000 for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda content: put(service, "/files/race/a", content).status, contents))
    assert sorted(statuses) == [201] + [409] * 7
    assert download(service, "/files/race/a") == contents[statuses.index(201)]


def test_chunked_upload(service):
    put(service, "/files/chunked", (CONTENT[at : at + 70_001] for at in range(0, len(CONTENT), 70_001))).expect(201)
    assert download(service, "/files/chunked") == CONTENT


def test_curl_uploads_several_files_to_a_folder(service, tmp_path):
    (tmp_path / "scene é.img").write_bytes(CONTENT)
    (tmp_path / "scene.hdr").write_bytes(b"ENVI")
    command = ["curl", "-fsS", "--noproxy", "*", "-H", f"Authorization: Bearer {service.token}"]
    command += ["-T", "scene é.img", "-T", "scene.hdr", *[f"{service.url}/files/curl/"] * 2]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert names(service, "/files/curl/") == ["scene é.img", "scene.hdr"]
    assert download(service, "/files/curl/scene%20%C3%A9.img") == CONTENT


@pytest.mark.parametrize(
    ("header", "start"), [("Content-Length: 900000", b""), ("Transfer-Encoding: chunked", b"dbba0\r\n")]
)
def test_interrupted_upload_leaves_nothing(service, header, start):
    with begin_upload(service, "/files/cut/short", [header]) as connection:
        connection.sendall(start + CONTENT[:500_000])
        wait_until(lambda: service.area("incoming"), "the upload to begin")
        service.request("GET", "/files/cut/short").problem(404)
    wait_until(lambda: not service.area("incoming"), "the draft to go")
    service.request("GET", "/files/cut").problem(404)


def test_hang_up_that_arrives_with_the_data_is_noticed(service):
    for size in (10, 1000, 100_000) * 3:
        with begin_upload(service, "/files/cut", ["Content-Length: 900000"]) as connection:
            connection.sendall(CONTENT[:size])
            connection.shutdown(socket.SHUT_WR)
            service.get("/health")
    wait_until(lambda: not service.area("incoming"), "the drafts to go")


@pytest.mark.parametrize(("name", "size", "status"), [("early", 5_000_000, b"409"), ("vast", 1 << 60, b"507")])
def test_hopeless_upload_is_refused_before_its_body(service, name, size, status):
    service.upload("early", b"small")
    with begin_upload(service, f"/files/{name}", [f"Content-Length: {size}", "Expect: 100-continue"]) as connection:
        assert connection.recv(100).split()[1] == status


def test_failed_write_is_reported_and_leaves_nothing(tmp_path):
    service = StandIn(tmp_path)
    service.command = ["prlimit", "--fsize=1000000", *service.command]
    with service:
        assert "store the upload" in put(service, "/files/large", CONTENT).problem(507)["detail"]
        assert service.area("incoming") == service.area("files") == []
        put(service, "/files/small", b"fits").expect(201)


def test_upload_mistakes(service):
    service.upload("mistakes/file", b"1")
    put(service, "/files/mistakes/file/below", b"1").problem(409)
    put(service, "/files/mistakes?overwrite=true", b"1").problem(409)
    put(service, "/files/mistakes/", b"1").problem(400)
    assert put(service, "/files/x?overwrite=yes", b"1").problem(400)["field"] == "overwrite"
    assert put(service, "/files/x?overwite=true", b"1").problem(400)["field"] == "overwite"
    for headers in ({"Content-Type": "multipart/form-data; boundary=x"}, {"Content-Range": "bytes 1-1/2"}):
        assert service.request("PUT", "/files/x", b"1", headers=headers).problem(400)["field"] in headers
    assert put(service, "/data/shared/x", b"1").expect(405).headers["Allow"] == "GET, HEAD"
    assert names(service, "/files/mistakes") == ["file"]


def test_ranges_match_slices(service):
    address, size, chance = service.upload("ranges", CONTENT[:1000]), 1000, random.Random(2)
    cases = {"0-0": (0, 1), "999-": (999, 1000), "-1": (999, 1000), "-5000": (0, 1000), "5-" + "9" * 30: (5, 1000)}
    for _ in range(30):
        first = chance.randrange(size)
        last = chance.randrange(first, size + 200)
        cases[f"{first}-{last}"] = (first, min(last + 1, size))
    for text, (first, end) in cases.items():
        reply = service.request("GET", address, headers={"Range": f"bytes={text}"}).expect(206)
        assert reply.content == CONTENT[first:end]
        assert reply.headers["Content-Range"] == f"bytes {first}-{end - 1}/{size}"
    for text in ("1000-", "-0", "9" * 30 + "-"):
        reply = service.request("GET", address, headers={"Range": f"bytes={text}"})
        assert reply.problem(416)["field"] == "Range"
        assert reply.headers["Content-Range"] == "bytes */1000"
    for text in ("bytes=5-2", "bytes=0-1,4-5", "bytes=", "bytes=-", "bytes=x", "lines=1-2"):
        assert service.request("GET", address, headers={"Range": text}).expect(200).content == CONTENT[:1000]


def test_head_and_etag(service):
    address = service.upload("tagged.html", b"<script>1")
    head = service.request("HEAD", address).expect(200)
    assert (head.content, head.headers["Content-Length"], head.headers["Accept-Ranges"]) == (b"", "9", "bytes")
    assert head.headers["Content-Type"] == "application/octet-stream"
    tag = head.headers["ETag"]
    service.request("GET", address, headers={"If-None-Match": tag}).expect(304)
    service.request("GET", address, headers={"If-Range": tag, "Range": "bytes=1-2"}).expect(206)
    service.upload("tagged.html", b"<script>2")
    for headers in ({"If-None-Match": tag}, {"If-Range": tag, "Range": "bytes=1-2"}):
        assert service.request("GET", address, headers=headers).expect(200).content == b"<script>2"


def test_listing_pages_through_a_folder(service):
    expected = ["100%.tif", "a #1&b=+.tif", "sub", "z", "été", "湖"]
    for name in expected:
        service.upload(f"listed/{name}" + ("/inner" if name == "sub" else ""), name.encode())
    entries, page = [], "/files/listed?limit=2"
    while page:
        listing = service.get(page)
        entries += listing["entries"]
        page = next((link["href"] for link in listing["links"] if link["rel"] == "next"), None)
    assert [entry["name"] for entry in entries] == expected
    for entry in entries:
        if entry["type"] == "folder":
            assert names(service, entry["href"]) == ["inner"]
        else:
            assert download(service, entry["href"]) == entry["name"].encode()
            assert entry["size"] == len(entry["name"].encode())


def test_delete(service):
    for name in ("doomed/a", "doomed/deep/b", "doomed/empty/c"):
        service.upload(name, b"1")
    service.request("DELETE", "/files/doomed/empty/c").expect(204)
    service.request("DELETE", "/files/doomed/empty/c").problem(404)
    service.request("DELETE", "/files/doomed/empty/").expect(204)
    assert "recursive=true" in service.request("DELETE", "/files/doomed").problem(409)["detail"]
    assert names(service, "/files/doomed") == ["a", "deep"]
    service.request("DELETE", "/files//?recursive=true").problem(400)
    service.request("DELETE", "/files/doomed?recursive=true").expect(204)
    assert "doomed" not in names(service, "/files")
    assert service.area("incoming") == []


@pytest.mark.parametrize(
    "name",
    ["../../../../admin.token", "%2e%2e/x", "a/..%2F..%2Fx", "./x", "a%00b", "a%0Ab", "%FF", "n" * 256, "a/" * 600],
)
def test_bad_names_are_refused_everywhere(service, name):
    for method in ("GET", "PUT", "DELETE"):
        service.request(method, f"/files/{name}", b"1" if method == "PUT" else None).problem(400)
    service.request("GET", f"/data/shared/{name}").problem(400)
    assert service.refuse("copy", {"image": f"/files/{name}"})["field"] == "image"


def test_links_stay_inside_their_root(service):
    shared, private = service.shared.path / "links", service.folder / "shared-private"
    shared.mkdir()
    private.mkdir()
    (private / "secret").write_bytes(b"secret")
    (shared / "real").write_bytes(b"real")
    (shared / "inside").symlink_to("real")
    (shared / "file").symlink_to(private / "secret")
    (shared / "folder").symlink_to(private)
    (shared / "loop").symlink_to("loop")
    os.mkfifo(shared / "pipe")
    assert names(service, "/data") == ["shared"]
    assert names(service, "/data/shared/links") == ["inside", "real"]
    assert service.run("copy", {"image": "/data/shared/links/inside"}).content("image") == b"real"
    for name in ("file", "folder", "folder/secret", "loop", "pipe"):
        service.request("GET", f"/data/shared/links/{name}").problem()
        assert service.refuse("copy", {"image": f"/data/shared/links/{name}"})["field"] == "image"

    (service.state / "store/users/1/files/planted").symlink_to(private)
    service.request("GET", "/files/planted/secret").problem(404)
    put(service, "/files/planted/new", b"1").problem(409)
    service.request("DELETE", "/files/planted/secret").problem(404)
    service.request("DELETE", "/files/planted?recursive=true").expect(204)
    assert [path.name for path in private.iterdir()] == ["secret"]


def test_data_folder_never_serves_the_state(tmp_path):
    with StandIn(tmp_path, f"--data=all={tmp_path}") as service:
        service.request("GET", "/data/all/state/admin.token").problem(404)
        assert "state" not in names(service, "/data/all")
        assert "shared" in names(service, "/data/all")


def test_forms_of_an_address(service):
    address = service.upload("my scenes/été #1.mat", b"cube")
    earlier = service.run("copy", {"image": address})
    forms = [address, "/files/my scenes/été %231.mat", service.url + address, {"href": address}, {"value": address}]
    forms += [earlier.href("image"), earlier.document["image"], f"/jobs/{earlier.job}/results/image"]
    for form in forms:
        assert service.run("copy", {"image": form}).content("image") == b"cube"
    given = service.run("copy", {"image": f"{address}#my%20cube", "others": "/files/my scenes/"}).report["inputs"]
    assert (given["image"]["address"], given["image"]["variable"]) == ("/files/my scenes/été #1.mat", "my cube")
    assert os.listdir(given["others"][0]["path"]) == ["été #1.mat"]


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("/files/absent.tif", "/files/absent.tif does not exist"),
        ("/files/a#1.tif", "%23"),
        ("/data/other/a.tif", "none of the data folders"),
        ("/data/share", "none of the data folders"),
        ("scene.tif", "PUT /files/NAME"),
        ("/home/someone/scene.tif", "not an address on this server"),
        ("", "not an address on this server"),
        ("/jobs", "/jobs/ID/results/OUTPUT"),
        ("/jobs/none/results/image", "no job none"),
    ],
)
def test_wrong_address_is_refused_at_submission(service, address, cause):
    inputs = {"image": service.upload("present", b"1"), "others": ["/files/present", address]}
    problem = service.execute("copy", inputs, wait=False).problem(400)
    assert problem["field"] == "others"
    assert cause in problem["detail"]
