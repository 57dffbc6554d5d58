"""A reader of server-sent events, and raw connections for clients that misbehave."""

import contextlib
import json
import socket
import urllib.parse

from harness import PATIENCE


def dial(server, request="", token=None, receive_buffer=None):
    """A socket that has sent `request`, in which AUTH stands for the Authorization header."""
    address = urllib.parse.urlsplit(server.url)
    client = socket.socket()
    if receive_buffer:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    client.settimeout(PATIENCE)
    client.connect((address.hostname, address.port))
    client.sendall(request.replace("AUTH", f"Host: test\r\nAuthorization: Bearer {token or server.token}").encode())
    return client


def metrics(server):
    """Each sample's value, by its name with its labels."""
    lines = server.request("GET", "/metrics").expect(200).content.decode().splitlines()
    return {line.split()[0]: float(line.split()[1]) for line in lines if not line.startswith("#")}


class EventStream(contextlib.AbstractContextManager):
    """Iterating gives (event, data) until the stream ends. A comment comes as ("", its text)."""

    def __init__(self, server, path="/events", token=None, receive_buffer=None):
        self.connection = server.connect()
        if receive_buffer:
            self.connection.sock = dial(server, receive_buffer=receive_buffer)
        self.connection.timeout = PATIENCE
        self.connection.request("GET", path, headers={"Authorization": f"Bearer {token or server.token}"})
        self.response = self.connection.getresponse()
        assert self.response.status == 200, self.response.read()
        assert self.response.headers["Content-Type"] == "text/event-stream"

    def __exit__(self, *_):
        self.response.close()
        self.connection.close()

    def __iter__(self):
        fields = {}
        while line := self.response.readline().decode():
            if line != "\n":
                name, _, fields[name] = line.rstrip("\n").partition(": ")
            else:
                yield ("", fields[""]) if "" in fields else (fields["event"], json.loads(fields["data"]))
                fields = {}

    def until(self, job, status):
        """The status documents up to that one."""
        seen = []
        for event, data in self:
            assert event != "overflow"
            if event == "status":
                seen.append(data)
                if (data["jobID"], data["status"]) == (job, status):
                    return seen
        raise AssertionError(f"the stream ended before job {job} was {status}")
