"""The console, used in headless Chromium as a researcher would use it."""

import copy
import csv
import io
import json
import os
import random
import re
import shutil
import subprocess
import uuid

import numpy as np
import pytest
from browser import NARROW, WIDE, Console, chromium, expect
from harness import ROOT, wait_until
from PIL import Image
from raster_forms import save_envi
from stand_in import StandIn

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
HOSTILE = f"{MARKUP} 'a\" $(b) `c` {{d}} 100% #1?é"


@pytest.fixture(scope="module")
def only_tab():
    """All tests share it, since a new window costs more than most of them."""
    with chromium() as browser:
        yield Console(browser)


@pytest.fixture
def tab(only_tab):
    yield only_tab
    only_tab.page.set_viewport_size(WIDE)
    only_tab.check()


@pytest.fixture
def console(tab, server):
    """The real server's console, signed in."""
    if tab.server is not server:
        tab.visit(server)
        if tab.field("Token").is_visible():
            tab.sign_in(server.token)
    return tab


@pytest.fixture
def lab(tab, tmp_path):
    """A server of the test's own, with one GPU of one slot. The tab is signed in to it."""
    with StandIn(tmp_path / "lab", gpus=1, config="[server]\nslots = 1\n") as running:
        tab.visit(running)
        tab.sign_in(running.token)
        yield running


def fresh_folder(server):
    return server.upload(f"console-{uuid.uuid4()}/first", b"").rpartition("/")[0]


def shell(command, server, folder):
    environment = {"PATH": os.environ["PATH"], "SWATHD_TOKEN": server.token}
    assert server.token not in command
    return subprocess.check_output(["bash", "-c", command], env=environment, cwd=folder, timeout=60)


def headline(console, title):
    return console.page.locator(".headlines div", has=console.page.get_by_text(title, exact=True)).locator("dd")


def cells(table):
    return table.locator("tbody tr").evaluate_all("rows => rows.map(row => [...row.cells].map(c => c.textContent))")


def test_signing_in_and_out(tab, lab):
    tab.button("Sign out admin").click()
    for wrong in ("nonsense", "“quoted”"):
        expect(tab.field("Token")).to_be_focused()
        tab.page.keyboard.insert_text(wrong)
        tab.page.keyboard.press("Enter")
        expect(tab.page.get_by_role("alert")).to_have_text("That token is not known here.")
    assert tab.page.evaluate("localStorage.length + sessionStorage.length") == 0
    tab.field("Stay signed in on this browser").check()
    tab.sign_in(f" {lab.token} ")
    tab.page.evaluate("sessionStorage.clear()")
    tab.page.reload()
    expect(tab.link("Users")).to_be_visible()


def test_uploads(console, server, tmp_path):
    folder, page = fresh_folder(server), console.page
    # A browser lists a dropped folder 100 entries at a time.
    names = ["loose.txt", "flight/deep/er.txt", *(f"flight/{number}" for number in range(101))]
    (tmp_path / "flight/deep").mkdir(parents=True)
    for name in names:
        (tmp_path / name).write_text(name)
    console.open(folder)
    console.drop(page.locator(".drop"), tmp_path / "loose.txt", tmp_path / "flight")
    expect(page.get_by_text("Uploaded 103 files")).to_be_visible()
    assert [server.request("GET", f"{folder}/{name}").content.decode() for name in names] == names
    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "flight/deep")
    expect(console.link("deep")).to_be_visible()

    content = random.Random(0).randbytes(1 << 20)
    (tmp_path / "loose.txt").write_bytes(content)
    devtools = console.context.new_cdp_session(page)
    network = {"offline": False, "latency": 0, "downloadThroughput": -1}
    devtools.send("Network.enable")
    devtools.send("Network.emulateNetworkConditions", network | {"uploadThroughput": 30_000})
    console.drop(page.locator(".drop"), tmp_path / "loose.txt")
    expect(page.get_by_role("progressbar")).to_have_attribute("value", re.compile(r"^0\.\d"))
    devtools.send("Network.emulateNetworkConditions", network | {"uploadThroughput": -1})
    expect(page.get_by_role("alert")).to_have_text("1 file would replace other content")
    assert server.request("GET", f"{folder}/loose.txt").content == b"loose.txt"
    console.button("Replace").click()
    expect(page.get_by_role("row", name="loose.txt")).to_contain_text("1.05 MB")
    assert server.request("GET", f"{folder}/loose.txt").content == content

    for answer, status in (("Keep", 200), ("Delete", 404)):
        console.button("Delete flight").click()
        console.button(answer).click()
        expect(console.link("flight")).to_have_count(int(status == 200))
        assert server.request("GET", f"{folder}/flight").status == status


def test_from_a_cube_to_a_map_by_keyboard_alone(console, server, samples):
    page, keys = console.page, console.page.keyboard

    def press(target):
        console.tab_to(target)
        keys.press("Enter")

    console.open("/data/samples")
    for name in ("indian_pines", "image.tif"):
        press(console.link(name))
    expect(headline(console, "Size")).to_have_text("145 × 145")  # noqa: RUF001
    assert page.get_by_role("img", name="Preview").evaluate("probes.opaquePixels") == 1
    console.tab_to(page.locator(".chart"))
    keys.press("End")
    expect(console.card("Mean spectrum and range")).to_contain_text("band 200")
    wait_until(lambda: not server.get("/jobs?label=console%20preview")["jobs"], "the preview's job to be deleted")

    press(console.button("Use as input"))
    press(console.link("svm-train: image"))
    press(console.button("Browse for labels"))
    expect(console.button("Shared data")).to_be_visible()
    keys.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    expect(console.button("Browse for labels")).to_be_focused()
    keys.press("Enter")
    for name in ("Shared data", "samples", "indian_pines", "labels.tif"):
        press(console.button(name))
    console.tab_to(console.field("train_fraction"))
    keys.type("0.01\n")
    inputs = server.result(console.job()).report["inputs"]
    assert (inputs["labels"], inputs["train_fraction"]) == ([(samples / "indian_pines/labels.tif").address], 0.01)
    press(console.button("Class 2"))
    expect(console.button("Class 2")).to_have_attribute("aria-pressed", "true")


def test_forms_follow_the_descriptions(console, server):
    for summary in server.get("/processes")["processes"]:
        inputs = server.get(f"/processes/{summary['id']}")["inputs"]
        console.open(f"/run/{summary['id']}")
        text = console.page.locator("form").text_content()
        assert set(inputs) <= set(console.page.locator(".field label").all_text_contents())
        assert all(declared["description"].replace("`", "") in text for declared in inputs.values())

    console.open("/run/cube-cnn-train?image=/files/absent.tif&labels=/files/absent.tif")
    console.page.get_by_text("More inputs").click()
    expect(console.field("learning_rate")).to_have_attribute("placeholder", "Default: 0.003")
    console.field("preset").select_option("paper")
    expect(console.field("learning_rate")).to_have_attribute("placeholder", "Default: 0.04")
    console.button("Run").click()
    expect(console.field("image")).to_be_focused()
    expect(console.field("image")).to_have_accessible_description(re.compile("absent.tif"))
    console.open("/files")
    console.page.go_back()
    expect(console.field("preset")).to_have_value("paper")


def test_a_form_and_its_curl_command_make_the_same_job(tab, lab, tmp_path):
    (tmp_path / HOSTILE).write_bytes(b"pixels")
    other = lab.upload("other", b"more")
    tab.open("/run/copy")
    tab.drop(tab.field("image"), tmp_path / HOSTILE)
    expect(tab.field("image")).to_have_value(re.compile("^/files/<img"))
    tab.field("others").fill(other)
    tab.button("Add another file: others").click()
    tab.page.keyboard.insert_text(other)
    tab.page.get_by_role("checkbox", name="the bands of one image").check()
    tab.field("gains").fill("1.5, -2e3 7")
    tab.page.get_by_text("More inputs").click()
    tab.field("smooth").select_option("no")
    tab.field("bands").fill("red, 4")
    tab.page.get_by_text("Device, priority").click()
    tab.field("label").fill(HOSTILE)
    tab.field("components").fill("1,5")
    tab.button("Run").click()
    expect(tab.field("components")).to_have_attribute("aria-invalid", "true")
    tab.field("components").fill("")
    tab.button("Copy as curl").click()
    by_curl = json.loads(shell(tab.copied(), lab, tmp_path))["jobID"]
    tab.button("Run").click()
    by_form = tab.job()
    tab.button("Run again").click()
    again = tab.job(by_form)
    tab.link("Edit and run").click()
    tab.button("Run").click()
    edited = tab.job(again)

    name = HOSTILE.replace("%", "%25").replace("#", "%23").replace("?", "%3F")
    inputs = {"image": f"/files/{name}", "others": [{"stack": [other, other]}], "gains": [1.5, -2000, 7]}
    order = {"inputs": inputs | {"smooth": False, "bands": ["red", 4]}, "run": {"label": HOSTILE}}
    assert [lab.get(f"/jobs/{job}/definition") for job in (by_curl, by_form, again, edited)] == [order] * 4
    tab.open("/jobs")
    expect(tab.page.locator(".subject").first).to_have_text(f"{edited[-6:]} {HOSTILE}")


def test_a_form_waits_for_its_upload_and_a_refusal_gives_its_cause(tab, lab, tmp_path):
    image = lab.upload("image", b"old")
    for name in ("image", "other"):
        (tmp_path / name).write_bytes(b"newer")
    tab.open(f"/run/copy?image={image}")
    held = []
    tab.page.route("**/files/other", lambda route, _request: held.append(route), times=1)
    tab.drop(tab.field("others"), tmp_path / "other")
    expect(tab.page.get_by_role("progressbar")).to_be_visible()
    tab.button("Run").click()
    expect(tab.field("others")).to_be_focused()
    assert lab.get("/jobs")["jobs"] == []
    wait_until(lambda: tab.page.title() and held, "the upload to start")[0].abort()
    tab.button("Try again").click()
    expect(tab.field("others")).to_have_value("/files/other")
    lab.request("POST", "/drain").expect(200)
    tab.button("Run").click()
    job = tab.job()
    assert lab.get(f"/jobs/{job}/definition")["inputs"] == {"image": image, "others": ["/files/other"]}

    tab.open("/files")
    tab.drop(tab.page.locator(".drop"), tmp_path / "image")
    tab.button("Replace").click()
    expect(tab.page.locator(".upload li")).to_contain_text(job)
    lab.request("DELETE", f"/jobs/{job}").expect(200)
    tab.button("Try again").click()
    expect(tab.page.get_by_text("Uploaded image")).to_be_visible()
    assert lab.request("GET", image).content == b"newer"


def test_the_queue_is_live(tab, lab):
    tab.open("/jobs")
    queue, ended, gpu = (tab.card(name) for name in ("Queue", "Ended", "GPU 0"))
    expect(gpu).to_contain_text("Idle")
    first = lab.hold("first")
    order = {"inputs": {"gate": "later", "text": "x"}, "run": {"label": "night"}}
    second, third, fourth = (lab.post("act", order, {"Prefer": "respond-async"}).json()["jobID"] for _ in range(3))

    def line(card, job):
        return card.locator(f"tr:has(a[href$='{job}'])")

    expect(line(queue, first)).to_contain_text("50% · At the gate")
    expect(gpu).to_contain_text("1 of 1 slots")
    expect(line(queue, third)).to_contain_text(f"No. 2 in the queue. {lab.get(f'/jobs/{third}')['waiting']}")
    line(queue, second).get_by_role("button").click()
    expect(line(ended, second)).to_contain_text("Cancelled")
    line(queue, fourth).get_by_role("button").focus()
    lab.open_gate("first")
    expect(line(ended, first)).to_contain_text("Done")
    expect(line(queue, third)).to_contain_text("Running")
    expect(line(queue, fourth).get_by_role("button")).to_be_focused()

    line(queue, third).get_by_role("link", name="act").click()
    tab.button("Use as input").click()
    tab.link("copy: image").click()
    tab.button("Run").click()
    dependant = tab.job(third)
    expect(tab.page.get_by_role("status")).to_contain_text("Waiting")
    lab.open_gate("later")
    assert tab.download(tab.button("Download: image")).path().read_bytes() == b"x"
    assert lab.get(f"/jobs/{dependant}")["status"] == "successful"

    batch = [lab.post("act", order | {"inputs": {"gate": "shut"}}, {"Prefer": "respond-async"}) for _ in range(2)]
    tab.open("/jobs?label=night")
    tab.button("Cancel all with this label").click()
    tab.button("Cancel them").click()
    for reply in batch:
        expect(line(ended, reply.json()["jobID"])).to_contain_text("Cancelled")
    expect(line(ended, third)).to_contain_text("Done")


def test_the_page_outlives_a_restart(tab, lab):
    tab.open(f"/jobs/{lab.hold('gate', act='fail', kind='invalid-input')}")
    lab.stop()
    expect(tab.page.get_by_text("does not answer. Trying")).to_be_visible()
    lab.open_gate("gate")
    lab.command += ["--listen", lab.url.removeprefix("http://")]
    lab.start()
    expect(tab.page.get_by_role("alert")).to_have_text(["It was asked for."])


def test_downloads_stay_out_of_the_page(console, server, samples, tmp_path):
    """Asked for one output alone, a job's /results is that file."""
    order = {"inputs": {"scene": samples / "landsat7"}, "outputs": {"image": {}}}
    reply = server.request("POST", "/processes/calibrate/execution", json=order, headers={"Prefer": "respond-async"})
    job = server.wait(reply.json()["jobID"])["jobID"]
    expected = server.request("GET", f"/jobs/{job}/results").content
    console.open(f"/jobs/{job}")
    download = console.download(console.button("Download: image"))
    assert (download.suggested_filename, download.path().read_bytes()) == (f"image-{job[-6:]}.tif", expected)
    assert download.url.startswith("http")
    assert [url.rpartition("/")[2] for url in console.fetched if f"{job}/results" in url] == ["report"]
    console.button("curl: image").click()
    shell(console.copied(), server, tmp_path)
    assert (tmp_path / download.suggested_filename).read_bytes() == expected
    report = json.loads(console.download(console.button("Download: report")).path().read_bytes())
    assert report == server.get(f"/jobs/{job}/results/report")
    console.button("Delete").click()
    console.dialog.get_by_role("button", name="Delete").click()
    expect(console.card("Queue")).to_be_visible()
    server.request("GET", f"/jobs/{job}").problem(404)


@pytest.fixture
def trained(server, folder):
    """A network for three stripes, one of whose names looks like markup."""
    labels = np.repeat([1, 2, 3], [4, 8, 12]).astype("u1")[None, :, None].repeat(24, 0)
    cube = np.random.default_rng(0).normal(labels, 2, (24, 24, 8)).astype("f4")
    save_envi((folder / "cube.img").path, cube)
    save_envi((folder / "labels.img").path, labels, class_names=f"{{none, wheat, {MARKUP}, oats}}")
    inputs = {"image": folder / "cube.img", "labels": folder / "labels.img", "train_fraction": 0.3}
    return server.run("cube-cnn-train", inputs | {"steps": 30, "context": "3x3", "smoothing": False}, "cpu")


def test_a_classifier_is_drawn_as_its_report_says(console, server, trained):
    report, page = trained.report, console.page
    console.open(f"/jobs/{trained.job}")
    expect(headline(console, "Overall accuracy")).to_have_text(f"{report['overall_accuracy']:.1%}")
    assert [[int(text or 0) for text in row[1:]] for row in cells(console.card("Confusion matrix"))] == report[
        "confusion"
    ]
    points = console.card("Training loss").locator("polyline").get_attribute("points")
    heights = [float(point.split(",")[1]) for point in points.split()]
    assert np.corrcoef(heights, [point["loss"] for point in report["loss_curve"]])[0, 1] == pytest.approx(-1)

    classes = trained.raster("classes")
    colours = np.array(Image.open(io.BytesIO(trained.content("preview"))).convert("RGB"))
    for number, name in enumerate(["wheat", MARKUP, "oats"], 1):
        key = console.button(f"{number} {name}")
        red, green, blue = colours[classes == number][0]
        expect(key.locator(".swatch")).to_have_css("background-color", f"rgb({red}, {green}, {blue})")
        key.click()
        assert page.locator("canvas").evaluate("probes.opaquePixels") == pytest.approx(np.mean(classes == number))

    console.button("Use as input: model").click()
    expect(console.dialog.get_by_role("link")).to_have_count(1)
    console.link("cube-cnn-classify: model").click()
    console.field("image").fill(report["inputs"]["image"][0])
    console.button("Run").click()
    expect(console.card("Class map")).to_contain_text(f"oats{np.mean(classes == 3):.1%}")


def test_eigenvalues_and_the_swipe(console, server, samples):
    reduced = server.run("pca", {"image": samples / "indian_pines/image.tif"}, "cpu")
    console.open(f"/jobs/{reduced.job}")
    points = console.card("Eigenvalues, on a log scale").locator("polyline").get_attribute("points")
    heights = [float(point.split(",")[1]) for point in points.split()]
    assert np.corrcoef(heights, np.log(reduced.report["eigenvalues"]))[0, 1] == pytest.approx(-1)

    console.open("/run/register?reference=/data/samples/indian_pines/image.tif")
    console.field("target").fill("/data/samples/indian_pines/turned.tif")
    console.button("Browse for also").click()
    console.button("Results").click()
    offer = console.dialog.locator(f"details:has(code:text('{reduced.job[-6:]}'))")
    offer.locator("summary").click()
    offer.get_by_role("button", name="image").click()
    expect(console.field("also")).to_have_value(f"/jobs/{reduced.job}/results/image")
    console.field("also").fill("")
    console.button("Run").click()
    moved = server.result(console.job())
    for key, output in (("End", "reference_preview"), ("Home", "image_preview")):
        console.page.get_by_role("slider").press(key)
        seen, drawn = (
            np.array(Image.open(io.BytesIO(picture)).convert("RGB").resize((29, 29), Image.BOX), float)[11:18, 11:18]
            for picture in (console.page.locator(".swipe").screenshot(), moved.content(output))
        )
        assert np.abs(seen - drawn).mean() < 6


def test_names_and_files_stay_text(console, server, folder, tmp_path):
    page, own = console.page, fresh_folder(server)
    name, content = f"{HOSTILE}.html", b"<script>alert(1)</script><h1>A page</h1>"
    server.upload(f"{own.removeprefix('/files/')}/{HOSTILE}/{name}", content)
    console.open(own)
    console.link(HOSTILE).click()
    console.link(name).click()
    expect(page.locator("h1")).to_have_text(name)
    expect(console.card("Contents").locator("pre")).to_have_text(content.decode())
    console.button("Copy as curl").click()
    shell(console.copied(), server, tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {name: content}
    link = console.download(console.button("Download")).url
    with page.expect_download():
        page.evaluate("link => { location.href = link }", link)
    console.button("Requests").click()
    console.dialog.get_by_text(re.compile("^HEAD .*html$")).click()
    assert f"Content-Length: {len(content)}" in shell(console.copied(), server, tmp_path).decode()

    for source, label in zip(sorted((ROOT / "samples/sar/test").iterdir()), [f'{MARKUP},"', "b"], strict=False):
        shutil.copytree(source, (folder / label).path)
    recogniser = server.run("sar-train", {"chips": folder, "test_chips": folder, "crop": 16, "shift": 0}, "cpu")
    console.open(f"/jobs/{recogniser.job}")
    expect(console.card("Confusion matrix")).to_contain_text(MARKUP)
    assert (
        cells(console.card("Predictions"))
        == list(csv.reader(io.StringIO(recogniser.content("predictions").decode())))[1:]
    )
    expect(page.locator("main img, main script")).to_have_count(0)


def test_light_dark_and_narrow(console, server, trained):
    page, own = console.page, fresh_folder(server)
    server.upload(f"{own.removeprefix('/files/')}/{'LONG_' * 40}.tif", b"")
    page.set_viewport_size(NARROW)
    for fragment in (own, "/run", "/run/svm-train", "/jobs", "/users", f"/jobs/{trained.job}"):
        console.open(fragment)
        if trained.job in fragment:
            page.get_by_text("All figures").click()
            expect(page.get_by_text("timings", exact=True)).to_be_visible()
        assert page.evaluate("probes.overflow()") == 0, fragment
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            measured = page.evaluate("probes.contrast()")
            assert measured["texts"] > 10
            assert measured["least"] >= 4.5, (fragment, scheme)
            assert (measured["page"] > 0.5) == (scheme == "light")
    console.button("Use as input: classes").click()
    expect(console.link("pca: image")).to_be_visible()
    assert page.evaluate("probes.overflow()") == 0
    page.keyboard.press("Escape")
    for light in (True, False):
        console.button("Theme").click()
        assert (page.evaluate("probes.contrast()")["page"] > 0.5) == light


def test_an_administrator_manages_users(tab, lab):
    assert tab.page.evaluate("localStorage.length") == 0
    tab.link("Users").click()
    tab.field("Name").fill("ada")
    tab.button("Add user").click()
    user = copy.copy(lab)
    user.token = tab.copied()
    job = user.run("act", {"text": "hers"}).job
    tab.link("ada").click()
    tab.card("Ended").locator(f"a[href$='{job}']").click()
    expect(tab.button("Download: image")).to_be_visible()
    expect(tab.button("Run again")).to_have_count(0)

    tab.link("Users").click()
    for verb in ("Revoke", "Purge"):
        tab.button(f"{verb}: ada").click()
        tab.button(verb).click()
    expect(tab.link("ada")).to_have_count(0)
    assert [one["name"] for one in lab.get("/users")["users"]] == ["admin"]
    tab.button("New token: admin").click()
    tab.button("New token").click()
    lab.token = tab.copied()
    tab.open("/files")
    expect(tab.page.locator("h1")).to_have_text("My files")
    lab.request("POST", "/users/admin/token").expect(200)
    expect(tab.page.get_by_text("The server no longer accepts your token.")).to_be_visible()
