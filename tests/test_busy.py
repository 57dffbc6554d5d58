"""Everything that uses one of the daemon's threads, at once. scripts/test-threads runs it under ThreadSanitizer."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

from event_stream import EventStream, dial, metrics
from harness import wait_until
from remote_host import RemoteHost
from stand_in import StandIn

ROUNDS = 4


def work(user, remote, name):
    """One client's rounds. Returns how many callbacks it asked for."""
    chance = random.Random(name)
    for turn in range(ROUNDS):
        content = chance.randbytes(chance.randrange(1, 1_200_000))
        image = user.upload(f"{name}/{turn % 2}", content)
        with dial(user, f"PUT /files/{name}/lost HTTP/1.1\r\nAUTH\r\nContent-Length: 9999999\r\n\r\n") as lost:
            lost.sendall(content)
        cancelled = user.submit("act", {"gate": "never", "text": "t"})
        order = {
            "inputs": {"image": {"process": "copy", "inputs": {"image": image}}},
            "outputs": {"image": {}},
            "subscriber": {"successUri": f"{remote.url}/done", "inProgressUri": f"{remote.url}/progress"},
            "run": {"label": name, "save_to": f"/files/{name}/saved-{turn}"},
        }
        user.request("DELETE", f"/jobs/{cancelled}").expect(200)
        assert user.post("copy", order).expect(200).content == content
        assert user.run("copy", {"image": remote.offer(f"/{name}", content)}).content("image") == content
        for path in ("/jobs", "/metrics", "/devices", "/me", f"/files/{name}"):
            user.request("GET", path).expect(200)
    remote.wait_for("/done", ROUNDS)
    user.request("DELETE", f"/files/{name}?recursive=true").expect(204)


def test_many_users_at_once(tmp_path):
    with (
        RemoteHost() as remote,
        StandIn(tmp_path, f"--allowed-hosts={remote.host}", config="[quota]\ndisk=1G") as admin,
    ):
        users = {name: admin.add_user(name) for name in ("ana", "ben")}
        with EventStream(admin, "/events?owner=*") as stream, ThreadPoolExecutor(8) as pool:
            seen = []
            reader = threading.Thread(target=seen.extend, args=(stream,))
            reader.start()
            clients = [pool.submit(work, users[name], remote, f"{name}{i}") for name in users for i in range(3)]
            admin.execute("act", {"act": "fault"}).problem(500)
            for client in clients:
                client.result()
            remote.wait_for("/done", len(clients) * ROUNDS)
            for name in users:
                admin.request("DELETE", f"/users/{name}")
                assert admin.request("DELETE", f"/users/{name}?purge=true").status < 300
            wait_until(lambda: metrics(admin)['swathd_jobs{status="running"}'] == 0, "the jobs to end")
            admin.stop()
            reader.join()
    assert {data["owner"] for event, data in seen if event == "status"} == {"admin", *users}
