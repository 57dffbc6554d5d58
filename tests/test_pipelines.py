"""Jobs that take other jobs' outputs, the inputs that they hold, labels, saving, and Idempotency-Key."""

import contextlib
import fcntl
import http.client
import json
import os
import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import monitored_job, wait_until
from people import add_user, bytes_under, disk_used, listed, names, nested, output, send, start
from stand_in import ASYNC, StandIn


@pytest.fixture
def name():
    """A fresh gate, label or folder."""
    return uuid.uuid4().hex


def statuses(service, *jobs):
    return [service.wait(job)["status"] for job in jobs]


def test_job_waits_for_the_outputs_that_it_takes(service, name):
    first, other = service.hold(name, text="passed on"), service.hold(f"{name}2", text="other")
    second = start(service, "copy", {"image": output(first), "others": [service.url + output(other)]})
    third = start(service, "copy", {"image": {"href": output(second)}})
    assert second in service.get(f"/jobs/{third}")["waiting"]
    service.open_gate(name)
    service.wait(first)
    status = service.get(f"/jobs/{second}")
    assert (status["status"], status["message"]) == ("accepted", f"Waiting for the output of act (job {other}).")
    assert second in service.request("DELETE", f"/jobs/{first}").problem(409)["detail"]
    service.open_gate(f"{name}2")
    assert service.result(third).content("image") == b"passed on"
    service.request("DELETE", f"/jobs/{first}").expect(200)


def test_output_that_cannot_come_is_refused_at_once(service, name):
    live = service.submit("act", {"gate": name}, outputs=["image"])
    failed = monitored_job(service.execute("act", {"act": "fail", "kind": "unreadable-file"}))
    for address, cause in [
        (output(live, "imgae"), 'Did you mean "image"'),
        (output(live, "preview"), "will not make"),
        (output(live, "report"), "not a file"),
        (output(failed), "failed: It was asked for."),
        (output(live + "0"), "no job"),
    ]:
        problem = send(service, "copy", {"image": address}).problem(400)
        assert (problem["field"], cause in problem["detail"]) == ("image", True), problem
    hopeful = start(service, "copy", {"image": output(live)})
    service.open_gate(name)
    assert 'gave no file called "image"' in service.wait(hopeful)["message"]


@pytest.mark.parametrize(
    ("ending", "status", "cause"), [("fail", 422, "failed: It was asked for."), ("cancel", 410, "was cancelled.")]
)
def test_loss_reaches_every_dependant_with_its_cause(service, name, ending, status, cause):
    chain = [service.hold(name, text="t", act="fail", kind="unreadable-file")]
    for _ in range(12):
        chain.append(start(service, "copy", {"image": output(chain[-1])}, label=name))
    inputs = {"image": service.upload(name, b"1"), "others": [output(chain[-1]), output(chain[1])]}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(send, service, "copy", inputs, None, label=name)
        wait_until(lambda: len(listed(service, f"label={name}")) == 13, "the last job")
        service.open_gate(name) if ending == "fail" else service.request("DELETE", f"/jobs/{chain[0]}")
        problem = waiting.result().problem(status)
    detail = f"This job depends on act (job {chain[0]}), which {cause}"
    assert (problem["field"], problem["detail"]) == ("others", detail)
    assert {(job["status"], job["message"]) for job in listed(service, f"label={name}")} == {("failed", detail)}
    assert detail in service.log_of(chain[-1])
    service.request("DELETE", f"/files/{name}").expect(204)


def test_nested_processes(service, name):
    source = {"process": f"{service.url}/processes/act", "inputs": {"text": "deep"}, "run": {"priority": 9}}
    picture = nested("/processes/copy", image=source) | {"outputs": {"report": {}, "preview": {}}}
    inputs = {"image": nested("copy", image=source), "others": [picture, {"stack": [source, picture]}]}
    job = start(service, "copy", inputs, label=name, priority=3)
    result = service.result(job)
    assert result.content("image") == b"deep"
    assert service.request("GET", result.report["inputs"]["others"][0]["address"]).content == b"\x89PNG"
    steps = [(step["processID"], step["priority"], step.get("partOf")) for step in listed(service, f"label={name}")]
    assert steps == [("copy", 3, None), ("copy", 3, job), ("copy", 3, job), ("act", 9, job)], "equal steps run once"
    service.request("DELETE", f"/jobs/{job}").expect(200)
    assert listed(service, f"label={name}") == []
    assert job not in service.area("results")


def nest(depth):
    return nested("copy", image=nest(depth - 1)) if depth > 1 else nested("act", text="t")


@pytest.mark.parametrize(
    ("step", "field", "cause"),
    [
        (nested("copy", image=nested("act", txet="t")), "others.image.txet", "In the nested act: act has no input"),
        (nested("copy", image="/files/absent"), "others.image", "does not exist"),
        (nested("cpy"), "others", 'Did you mean "copy"'),
        (nested("http://elsewhere.test/processes/act"), "others", "not on this server"),
        (nested("act") | {"outputs": {"report": {}}}, "others", "not a file"),
        (nested("act") | {"outputs": {"imgae": {}}}, "others.outputs", 'Did you mean "image"'),
        (nested("act") | {"run": {"device": "cuda"}}, "others.run.device", "no GPU"),
        (nest(17), "others.image.image", "nest 16 deep"),
    ],
)
def test_one_bad_step_refuses_the_whole_request(service, name, step, field, cause):
    problem = send(service, "copy", {"image": nested("act", text="good"), "others": step}, label=name).problem()
    assert problem["field"].startswith(field)
    assert cause in problem["detail"]
    assert listed(service, f"label={name}") == []


def test_deepest_nest_runs_and_the_body_may_name_its_process(service):
    assert service.post("copy", nest(17) | {"outputs": {"image": {}}}).expect(200).content == b"t"
    assert service.post("copy", nested("act")).problem(400)["field"] == "process"


@pytest.mark.parametrize("ending", ["cancel", "fail"])
def test_steps_stop_when_their_request_cannot_finish(service, name, ending):
    doomed = nested("act", gate=name, act="fail", kind="invalid-input")
    inputs = {"image": nested("copy", image=nested("act", gate=f"{name}2")), "others": doomed}
    job = start(service, "copy", inputs, label=name)
    wait_until(lambda: len(listed(service, f"label={name}&status=running")) == 2, "both sources to run")
    service.open_gate(name) if ending == "fail" else service.request("DELETE", f"/jobs/{job}")
    service.wait(job)
    ended = "failed" if ending == "fail" else "dismissed"
    assert [step["status"] for step in listed(service, f"label={name}")] == [ended, ended, "dismissed", "dismissed"]
    wait_until(lambda: service.get("/me")["usage"]["running"] == 0, "the slots to be free")


def test_random_graphs_end_as_their_sources_say(service, name):
    chance, expected = random.Random(7), {}
    for act in ("succeed", "succeed", "succeed", "fail"):
        job = start(service, "act", {"gate": name, "text": "t", "act": act, "kind": "invalid-input"})
        expected[job] = act == "succeed"
    for _ in range(40):
        needs = chance.sample(sorted(expected, key=list(expected).index), chance.choice([1, 1, 2, 3]))
        job = start(service, "copy", {"image": output(needs[0]), "others": [output(need) for need in needs]})
        expected[job] = all(expected[need] for need in needs)
    service.open_gate(name)
    assert 8 < sum(expected.values()) < 36
    assert statuses(service, *expected) == ["successful" if good else "failed" for good in expected.values()]


def test_dependants_submitted_while_their_source_ends_are_never_stuck(service):
    def follow(act):
        source = start(service, "act", {"text": "t", "act": act, "kind": "invalid-input"})
        return send(service, "copy", {"image": output(source)}, None).status

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(follow, ["succeed", "fail"] * 20)) == [200, 400] * 20


@pytest.mark.parametrize(
    ("given", "held", "free"),
    [
        ("a.hdr", ["a.hdr", "a.img", "A.IMG", "a", "a.img.aux.xml"], ["ab.img", "b.hdr", "sub/a.img"]),
        ("a.img", ["a.img", "a.hdr", "a.img.hdr"], ["b.img"]),
        ("v1.2.img.hdr", ["v1.2.img.hdr", "v1.2.img"], ["v1.3.img"]),
        ("L7_MTL.txt", ["L7_MTL.txt", "L71_B10.TIF", "l72_b70.tif"], ["notes.md", "sub/B1.TIF"]),
        ("chips//", ["chips/t72/1.png"], ["chips2/1.png", "chips.zip"]),
    ],
)
def test_inputs_of_a_live_job_stay_as_they_are(service, name, given, held, free):
    for file in held + free:
        service.upload(f"{name}/{file}", b"old")
    source = service.hold(name, text="t")
    job = start(service, "copy", {"image": output(source), "others": {"stack": [f"/files//{name}/{given}"]}})
    for file in held:
        address = f"/files/{name}//{file}"
        assert job in service.request("PUT", f"{address}?overwrite=true", b"new").problem(409)["detail"]
        assert job in service.request("DELETE", address).problem(409)["detail"]
        assert service.request("PUT", f"{address}?overwrite=true", b"old").json()["outcome"] == "unchanged"
    service.request("DELETE", f"/files/{name}/?recursive=true").problem(409)
    assert service.request("PUT", f"/files/{name}/chips/new.png", b"new").status == (409 if "chips" in given else 201)
    service.request("DELETE", f"/files/{name}/chips/absent").problem(404)
    for file in free:
        service.request("PUT", f"/files/{name}/{file}?overwrite=true", b"new").expect(200)
        service.request("DELETE", f"/files/{name}/{file}").expect(204)
    service.open_gate(name)
    assert statuses(service, job) == ["successful"]
    service.request("DELETE", f"/files/{name}?recursive=true").expect(204)


def test_of_a_submission_and_a_deletion_only_one_wins(service, name):
    source = service.hold(name, text="t")
    with ThreadPoolExecutor(2) as pool:
        for turn in range(int(os.environ.get("SWATHD_RACES", "100"))):
            file = service.upload(f"{name}/{turn}", b"1")
            rivals = [
                (send, service, "copy", {"image": file, "others": output(source)}),
                (service.request, "DELETE", file),
            ]
            replies = [pool.submit(*rival) for rival in rivals[:: 1 if turn % 2 else -1]]
            assert sorted(reply.result().status < 300 for reply in replies) == [False, True]
    service.request("DELETE", f"/jobs/{source}")


def test_label_lists_cancels_and_deletes_a_batch(service, name):
    label, query = f"night, {name}/é", f"label=night,%20{name}%2F%C3%A9"
    done = start(service, "act", {"text": "t"}, label=label)
    service.wait(done)
    live = [start(service, "act", {"gate": name, "text": "t"}, label=label) for _ in range(6)]
    live.append(start(service, "copy", {"image": output(live[0])}, label=label))
    other = start(service, "act", {"gate": name, "text": "t"}, label=name)
    reader = start(service, "copy", {"image": output(done), "others": output(other)})
    assert [(job["jobID"], job["label"]) for job in listed(service, query)] == [
        (job, label) for job in [done, *live][::-1]
    ]
    assert service.request("DELETE", "/jobs").problem(400)["field"] == "label"
    assert service.request("DELETE", f"/jobs?{query}").json() == {"cancelled": 7, "deleted": 0, "needed": 0}
    assert statuses(service, done, *live) == ["successful"] + ["dismissed"] * 7
    counts = service.request("DELETE", f"/jobs?{query}&status=successful,dismissed").json()
    assert counts == {"cancelled": 0, "deleted": 7, "needed": 1}
    service.open_gate(name)
    assert statuses(service, other, reader) == ["successful"] * 2


def test_saved_outputs_outlive_their_job(service, name):
    step = nested("act", text="kept") | {"run": {"save_to": f"/files/{name}/step"}}
    job = start(service, "copy", {"image": step}, save_to=f"{service.url}/files/{name}/line%207/")
    report = service.result(job).report
    service.request("DELETE", f"/jobs/{job}").expect(200)
    assert names(service, f"/files/{name}/line%207") == ["image.tif", "preview.png", "report.json"]
    assert names(service, f"/files/{name}/step") == ["image.tif", "report.json"]
    assert service.request("GET", f"/files/{name}/line%207/image.tif").content == b"kept"
    assert service.get(f"/files/{name}/line%207/report.json") == report


def test_saving_never_overwrites(service, name):
    def refusal(save_to, status=409, inputs=None):
        problem = send(service, "copy", inputs or {"image": image}, save_to=save_to).problem(status)
        assert problem["field"] == "run.save_to"
        return problem["detail"]

    image, folder = service.upload(f"{name}/old/image.tif", b"mine"), f"/files/{name}"
    job = start(service, "act", {"gate": name, "text": "new"}, save_to=f"{folder}/new")
    assert "already exists" in refusal(f"{folder}/old")
    assert job in refusal(f"{folder}//new")
    assert "not a folder" in refusal(image)
    twin = nested("act", text="t") | {"run": {"save_to": f"{folder}/twice"}}
    assert "another step" in refusal(f"{folder}/twice", inputs={"image": twin})
    for wrong in ("/data/shared", "results", f"{folder}/../x", 7):
        refusal(wrong, 400)
    for taken in ("new/image.tif", "new"):
        assert job in service.request("PUT", f"{folder}/{taken}", b"1").problem(409)["detail"]
    service.upload(f"{name}/new/notes.txt", b"beside")

    (service.state / f"store/users/1{folder}/new/report.json").write_bytes(b"by hand")
    service.open_gate(name)
    assert "was left alone" in service.wait(job)["message"]
    assert names(service, f"{folder}/new") == ["notes.txt", "report.json"]
    assert service.request("GET", f"{folder}/new/report.json").content == b"by hand"


def test_nothing_is_saved_into_a_folder_that_another_request_reads(service, name):
    def read(folder, **run):
        return send(service, "copy", {"image": output(source), "others": folder}, **run)

    source, chips, other = service.hold(name, text="t"), f"/files/{name}/chips", f"/files/{name}/other"
    for folder in ("chips", "other", "own"):
        service.upload(f"{name}/{folder}/sub/1.png", b"1")
    reader = read(chips).expect(201).json()["jobID"]
    for save_to in (chips, f"{chips}//sub/out"):
        problem = send(service, "act", {"text": "t"}, save_to=save_to).problem(409)
        assert (problem["field"], reader in problem["detail"]) == ("run.save_to", True)

    saver = start(service, "copy", {"image": output(source)}, save_to=f"{other}/out")
    for folder in (other, f"/files/{name}"):
        problem = read(folder).problem(409)
        assert (problem["field"], saver in problem["detail"]) == ("others", True)
    read(f"{other}/sub").expect(201)
    read(f"/files/{name}/own", save_to=f"/files/{name}/own/out").expect(201)
    service.request("DELETE", f"/jobs/{source}")


def test_job_that_finishes_after_its_cancel_saves_nothing(service, name):
    user = add_user(service)
    job = start(user, "act", {"gate": name, "text": "wrong", "act": "ignore-cancel"}, save_to="/files/out")
    user.wait_at_gate(job)
    user.request("DELETE", f"/jobs/{job}").expect(200)
    service.open_gate(name)
    wait_until(lambda: "Cancelled." in user.log_of(job), "the attempt to end")
    assert names(user, "/files") == []


def test_job_cancelled_while_it_saves_takes_the_files_back(tmp_path):
    with StandIn(tmp_path) as service, (service.state / "store/backup.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)  # as a backup does, which makes the saving wait
        job = start(service, "act", {"text": "wrong"}, save_to="/files/out")
        wait_until(lambda: service.area("results"), "the job to come to its saving")
        service.request("DELETE", f"/jobs/{job}").expect(200)
        fcntl.lockf(lock, fcntl.LOCK_UN)
        wait_until(lambda: not service.area("results") and not disk_used(service), "all its files to go")
        assert names(service, "/files/out") == []


def test_pipeline_holds_key_and_saving_survive_a_kill(tmp_path):
    with StandIn(tmp_path) as service:
        source = start(service, "act", {"gate": "gate", "text": "whole"}, save_to="/files/out")
        inputs, key = {"image": output(source), "others": service.upload("out/mine", b"1")}, {"Idempotency-Key": "k"}
        job = send(service, "copy", inputs, ASYNC | key).json()["jobID"]
        service.kill()
        # What a kill between saving and the commit leaves.
        home = service.state / "store/users/1"
        (home / "results" / source).mkdir()
        (home / "results" / source / "image.tif").write_bytes(b"first try")
        os.link(home / "results" / source / "image.tif", home / "files/out/image.tif")
        service.start()
        assert (names(service, "/files/out"), service.get("/me")["usage"]["disk"]) == (["mine"], 1)
        service.request("DELETE", "/files/out/mine").problem(409)
        service.open_gate("gate")
        assert monitored_job(send(service, "copy", inputs, key).expect(200)) == job
        assert (
            service.request("GET", "/files/out/image.tif").content == service.result(job).content("image") == b"whole"
        )


def test_queue_quota_takes_or_refuses_a_nest_whole(tmp_path):
    with StandIn(tmp_path, config="[quota]\nqueued = 3") as service:
        send(service, "copy", {"image": nest(3)}).problem(429)
        assert listed(service) == []
        assert service.run("copy", {"image": nest(2)}).content("image") == b"t"


def test_idempotency_key(service, name):
    key = {"Idempotency-Key": name}
    order = {"inputs": {"image": nested("act", gate=name, text="t"), "others": service.upload(name, b"1")}}
    order["run"] = {"label": name, "save_to": f"/files/{name}-out"}
    first = service.post("copy", order, ASYNC | key).expect(201)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(service.post, "copy", order, key)
        respelt = json.dumps(dict(reversed(order.items())), indent=2).encode()
        again = service.request("POST", "/processes/copy/execution", respelt, headers=ASYNC | key).expect(201)
        service.open_gate(name)
        job = monitored_job(waiting.result().expect(200))
    assert first.headers["Location"] == again.headers["Location"] == f"{service.url}/jobs/{job}"
    service.request("DELETE", f"/files/{name}").expect(204)
    assert service.post("copy", order, key).expect(200).content == waiting.result().content
    assert len(listed(service, f"label={name}")) == 2
    assert job in service.post("act", {}, key).problem(409)["detail"]
    assert service.post("act", {}, {"Idempotency-Key": "k" * 256}).problem(400)["field"] == "Idempotency-Key"
    service.request("DELETE", f"/jobs/{job}")
    service.post("act", {}, key).expect(200)


def test_simultaneous_requests_with_one_key_make_one_job(service, name):
    def submit(index):
        headers = ASYNC | {"Idempotency-Key": f"{name}{index // 8}"}
        return (
            send(service, "act", {}, headers, label=name, save_to=f"/files/{name}/{index // 8}")
            .expect(201)
            .json()["jobID"]
        )

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(submit, range(40)))) == len(listed(service, f"label={name}")) == 5


@pytest.mark.slow
def test_kills_leave_no_pipeline_stuck_doubled_or_half_saved(tmp_path):
    chance, sent, finish = random.Random(2), [], threading.Event()

    def submit(service):
        """Repeats each request until it has an answer, as a client with a key may."""
        while not finish.wait(0.004):
            text = str(len(sent))
            inputs, headers = {"image": nested("act", text=text)}, ASYNC | {"Idempotency-Key": text}
            with contextlib.suppress(OSError, http.client.HTTPException):
                sent.append(send(service, "copy", inputs, headers, save_to=f"/files/{text}").expect(201))

    with StandIn(tmp_path) as service, ThreadPoolExecutor() as pool:
        client = pool.submit(submit, service)
        try:
            for _ in range(int(os.environ.get("SWATHD_KILLS", "6"))):
                goal = len(sent) + 8
                wait_until(lambda: len(sent) > goal or client.done(), "more jobs")  # noqa: B023
                time.sleep(chance.uniform(0, 0.02))
                service.kill()
                service.start()
            goal = len(sent)
            wait_until(lambda: len(sent) > goal or client.done(), "the last request's answer")
        finally:
            finish.set()
        client.result()
        wait_until(lambda: not listed(service, "status=accepted,running"), "the queue to empty")
        assert (service.get("/me")["usage"]["jobs"], listed(service, "status=failed")) == (2 * len(sent), [])
        home = service.state / "store/users/1"
        for text in map(str, range(len(sent))):
            assert sorted(os.listdir(home / "files" / text)) == ["image.tif", "preview.png", "report.json"]
            assert (home / "files" / text / "image.tif").read_text() == text
        assert disk_used(service) == bytes_under(home)


@pytest.mark.slow
def test_calibrate_register_reduce_and_classify_in_one_request(server, samples, device):
    pines = samples / "indian_pines"

    def chain(step):
        reference, target = (
            step("calibrate", scene=pines / name, quantity="radiance", gain=0.5, offset=1)
            for name in ("image.tif", "turned.tif")
        )
        aligned = step("register", reference=reference, target=target)
        reduced = step("pca", image=aligned, components=5)
        model = step("svm-train", image=reduced, labels=pines / "labels.tif", c=10, gamma=0.1, train_per_class=10)
        return server.run("svm-classify", {"image": reduced, "model": model}, device)

    def run_alone(process, **inputs):
        result = server.run(process, inputs, device)
        return result.href(result.outputs[0])

    together, apart = chain(nested), chain(run_alone)
    assert len(np.unique(together.raster("classes"))) > 8
    for output_name in ("classes", "confidence"):
        np.testing.assert_array_equal(together.raster(output_name), apart.raster(output_name))


def test_a_nested_reduction_passes_its_model_to_project(server, folder):
    np.save((folder / "a.npy").path, np.random.default_rng(0).random((6, 7, 4)))
    inputs = {"image": folder / "a.npy", "components": 2}
    projected = server.run("project", {"image": inputs["image"], "model": {"process": "pca", "inputs": inputs}})
    assert np.allclose(projected.raster("image"), server.run("pca", inputs).raster("image"), atol=1e-4)
