"""Prefer: wait."""

import time

import pytest


@pytest.mark.parametrize("prefer", ["wait=600", "respond-async, wait=600", 'Wait = "600"; x, wait=0'])
def test_job_that_ends_in_time_gives_its_results(service, prefer):
    reply = service.post("act", {}, {"Prefer": prefer}).expect(200)
    assert ("report" in reply.json(), reply.headers["Preference-Applied"]) == (True, "wait=600")


@pytest.mark.parametrize(("prefer", "seconds"), [("wait=1", 1), ("wait=0", 0), ("x=wait, RESPOND-ASYNC; y", 0)])
def test_job_that_takes_longer_gives_its_address(service, prefer, seconds):
    gate, start = f"gate{len(prefer)}", time.monotonic()
    reply = service.post("act", {"inputs": {"gate": gate}}, {"Prefer": prefer}).expect(201)
    assert time.monotonic() - start >= seconds
    job = reply.json()["jobID"]
    assert reply.headers["Location"] == f"{service.url}/jobs/{job}"
    assert reply.headers["Preference-Applied"] == "respond-async"
    service.open_gate(gate)
    assert service.wait(job)["status"] == "successful"


@pytest.mark.parametrize("prefer", ["wait", "wait=-1", "await=0", "not-respond-async", ",;,"])
def test_unknown_preference_is_passed_over(service, prefer):
    assert "Preference-Applied" not in service.post("act", {}, {"Prefer": prefer}).expect(200).headers
