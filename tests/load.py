"""Runs many tiny jobs through the real worker, for soaks and benchmarks."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

TINY_PATH = "/processes/inspect/execution"
TINY_ORDER = {
    "inputs": {"image": "/data/samples/landsat7/LE07_L1TP_195025_20010730_20170204_01_T1_B1.TIF"},
    "outputs": {"report": {}},
    "run": {"device": "cpu"},
}


def exchange(server, connection, method, path, order=None):
    """One request on a connection that stays open. Returns the response and its body."""
    connection.request(method, path, order and json.dumps(order).encode(), {"Authorization": f"Bearer {server.token}"})
    response = connection.getresponse()
    body = response.read()
    assert response.status < 300, body
    return response, body


def run_tiny_jobs(server, count, clients=8):
    """Runs `count` jobs to their end, and returns their addresses. The server has /data/samples."""

    def client(share):
        with contextlib.closing(server.connect()) as connection:
            responses = (exchange(server, connection, "POST", TINY_PATH, TINY_ORDER)[0] for _ in share)
            return [response.headers["Link"].partition(">")[0].removeprefix(f"<{server.url}") for response in responses]

    with ThreadPoolExecutor(clients) as pool:
        return [job for jobs in pool.map(client, (range(i, count, clients) for i in range(clients))) for job in jobs]
