"""GET /jobs: filters and paging, against the same selection made in Python."""

import datetime
import random
import time
import urllib.parse

import pytest


def pages(service, query):
    page = f"/jobs?{query}"
    while page:
        listing = service.get(page)
        yield [job["jobID"] for job in listing["jobs"]]
        page = next((link["href"] for link in listing["links"] if link["rel"] == "next"), None)


def listed(service, query):
    return [job for page in pages(service, query) for job in page]


@pytest.fixture(scope="module")
def jobs(service):
    """Status documents, newest first: ended jobs, four that have run for a second, and two that wait."""
    chance, image = random.Random(6), service.upload("image", b"1")
    kinds = [("copy", {"image": image}), ("act", {}), ("act", {"act": "fail", "kind": "invalid-input"})]
    ids = [service.wait(service.submit(*chance.choice(kinds)))["jobID"] for _ in range(24)]
    ids += [service.hold("never") for _ in range(4)]
    ids += [service.submit(*kind) for kind in kinds]
    service.request("DELETE", f"/jobs/{ids[-1]}").expect(200)
    time.sleep(1)
    return [service.get(f"/jobs/{job}") for job in reversed(ids)]


def test_filters_and_pages_agree_with_a_plain_selection(service, jobs):
    chance = random.Random(7)
    for _ in range(40):
        statuses = chance.sample(["accepted", "running", "successful", "failed", "dismissed"], chance.randrange(4))
        processes = chance.sample(["act", "copy", "other"], chance.randrange(3))
        first, last = sorted(job["created"] for job in chance.sample(jobs, 2))
        first, last = chance.choice([first, "..", ""]), chance.choice([last, "..", ""])
        limit = chance.randint(1, 9)
        query = [("status", ",".join(statuses)), *(("processID", name) for name in processes), ("limit", limit)]
        expected = [
            job["jobID"]
            for job in jobs
            if (not statuses or job["status"] in statuses)
            and (not processes or job["processID"] in processes)
            and first.strip(".") <= job["created"] <= (last.strip(".") or "9")
        ]
        found = list(pages(service, urllib.parse.urlencode([*query, ("datetime", f"{first}/{last}")])))
        assert found == ([expected[at : at + limit] for at in range(0, len(expected), limit)] or [[]])


def test_moment_in_another_zone(service, jobs):
    zone = datetime.timezone(datetime.timedelta(hours=5, minutes=30))
    moment = datetime.datetime.fromisoformat(jobs[9]["created"]).astimezone(zone).isoformat()
    assert listed(service, f"datetime={moment}&type=process&f=json") == [jobs[9]["jobID"]]


def test_durations(service, jobs):
    def with_status(*statuses):
        return {job["jobID"] for job in jobs if job["status"] in statuses}

    assert set(listed(service, "minDuration=1")) >= with_status("running")
    assert set(listed(service, "minDuration=0&maxDuration=" + "9" * 30)) == with_status(
        "running", "successful", "failed", "dismissed"
    )
    assert listed(service, "minDuration=3600") == listed(service, "maxDuration=1&status=running") == []
    assert set(listed(service, "maxDuration=0&status=accepted")) == with_status("accepted")


def test_pages_stay_put_while_jobs_arrive(service, jobs):
    found = []
    for page in pages(service, ""):
        found.append(page)
        newcomer = service.submit("act", {})
    assert found == [[job["jobID"] for job in part] for part in (jobs[:20], jobs[20:])]
    for job in listed(service, f"datetime={jobs[0]['created']}/..")[:-1]:
        for _ in ("cancel", "delete"):
            service.request("DELETE", f"/jobs/{job}").expect(200)
    assert newcomer not in listed(service, "limit=5000")


@pytest.mark.parametrize(
    "query",
    [
        "status=done",
        "type=wps",
        "limit=0",
        "limit=x",
        "limit",
        "datetime=today",
        "minDuration=-1",
        "cursor=7",
        "state=x",
    ],
)
def test_wrong_parameter_is_named(service, query):
    assert service.request("GET", f"/jobs?{query}").problem(400)["field"] == query.split("=")[0]
