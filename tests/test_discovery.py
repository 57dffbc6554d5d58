"""The token, discovery, and conformance to the schemas of OGC API - Processes and to our own OpenAPI document."""

import html.parser
import re

import pytest
import yaml
from stand_in import ASYNC

OGC = "http://www.opengis.net/def/rel/ogc/1.0/"
OPEN = dict.fromkeys(["/", "/conformance", "/api", "/api.html", "/health"], 200)
OPEN |= {"/console": 308, "/console/{path}": 404, "/downloads/{path}": 403}


@pytest.fixture(scope="module")
def validator():
    return pytest.importorskip("jsonschema").Draft4Validator


@pytest.fixture(scope="module")
def conforms(validator, data):
    referencing = pytest.importorskip("referencing.jsonschema")
    registry = referencing.EMPTY_REGISTRY
    for path in data("ogc-processes-1.0/schemas").path.glob("*.yaml"):
        # As published, the branches of oneOf overlap, and so refuse every plain string.
        schema = yaml.safe_load(re.sub(r"(?m)oneOf:$(?!\n +type: array)", "anyOf:", path.read_text()))
        registry = registry.with_resource(path.name, referencing.DRAFT4.create_resource(schema))

    def check(document, name):
        schema = validator({"$ref": f"{name}.yaml"}, registry=registry)
        schema.validate(document)
        assert name == "results" or not schema.is_valid({}), "the schema accepts anything"

    return check


def operations(service):
    paths = service.get("/api")["paths"]
    return [(method.upper(), path, operation) for path in paths for method, operation in paths[path].items()]


def test_only_the_open_routes_need_no_token(service):
    wrong = [None, "Bearer", "Bearer " + service.token[:-1], f"Bearer {service.token}0", f"Basic {service.token}"]
    for method, path, operation in operations(service):
        assert (operation.get("security") == []) == (path in OPEN)
        for header in wrong:
            reply = service.request(method, re.sub(r"{\w+}", "x", path), b"{}", headers={"Authorization": header})
            assert reply.status == OPEN.get(path, 401)
            assert path in OPEN or reply.headers["WWW-Authenticate"] == "Bearer"
    assert "x" not in service.area("files")
    service.request("GET", "/jobs", headers={"Authorization": f"bearer  {service.token}"}).expect(200)


def test_landing_links_lead_to_what_they_say(service):
    links = {link["rel"]: link for link in service.get("/")["links"]}
    assert set(links) == {
        "self",
        "service-desc",
        "service-doc",
        "related",
        OGC + "conformance",
        OGC + "processes",
        OGC + "job-list",
    }
    assert links["service-desc"]["type"] == "application/vnd.oai.openapi+json;version=3.0"
    for link in links.values():
        for method in ("GET", "HEAD"):
            assert service.request(method, link["href"]).expect(200).headers["Content-Type"].startswith(link["type"])
    classes = [name.rpartition("/")[2] for name in service.get("/conformance")["conformsTo"]]
    assert classes == ["core", "ogc-process-description", "json", "oas30", "job-list", "dismiss", "callback"]


def test_links_follow_the_host_that_the_client_used(service):
    assert (
        service.request("GET", "/", headers={"Host": "gpu.test:80"}).json()["links"][0]["href"] == "http://gpu.test:80/"
    )
    assert service.request("GET", "/", headers={"Host": 'a"><b'}).problem(400)["field"] == "Host"


def test_unknown_routes_and_methods(service):
    service.request("GET", "/nowhere").problem(404)
    assert service.request("POST", "/jobs/x").expect(405).headers["Allow"] == "GET, HEAD, DELETE"
    for reply in (service.request("GET", "/processes/cpy"), service.post("cpy", {})):
        assert reply.problem(404)["type"].endswith("/no-such-process")
        assert 'Did you mean "copy"?' in reply.json()["detail"]


def test_process_list_has_pages(service):
    first = service.get("/processes?limit=1")
    second = service.get(first["links"][1]["href"])
    assert [page["processes"][0]["id"] for page in (first, second)] == ["copy", "act"]
    assert [link["rel"] for link in second["links"]] == ["self"]


def test_description_follows_the_declaration(service):
    description = service.get("/processes/copy")
    inputs = description["inputs"]
    assert inputs["components"]["schema"] == {"type": "integer", "minimum": 1, "maximum": 64, "default": 10}
    assert inputs["context"]["schema"] == {"type": "string", "enum": ["auto", "3x3", "rings"], "default": "auto"}
    assert [(inputs[name]["minOccurs"], inputs[name]["maxOccurs"]) for name in ("image", "others")] == [
        (1, 1),
        (0, "unbounded"),
    ]
    assert description["outputs"]["image"]["schema"]["oneOf"][1]["contentMediaType"] == "application/zip"


def test_real_processes_conform(server, conforms):
    processes = server.get("/processes")
    conforms(processes, "processList")
    for summary in processes["processes"]:
        conforms(server.get(summary["links"][0]["href"]), "process")


def test_replies_conform(service, conforms):
    for path, name in (("/", "landingPage"), ("/conformance", "confClasses"), ("/processes/copy", "process")):
        conforms(service.get(path), name)
    accepted = service.post("act", {"inputs": {"gate": "conform", "text": "t"}}, ASYNC).json()
    job = accepted["jobID"]
    service.wait_at_gate(job)
    conforms(service.request("GET", f"/jobs/{job}/results").json(), "exception")
    statuses = [accepted, service.get(f"/jobs/{job}")]
    service.open_gate("conform")
    conforms(service.result(job).document, "results")
    statuses += [service.wait(job), service.wait(service.submit("act", {"act": "fail", "kind": "invalid-input"}))]
    conforms(service.get("/jobs?limit=1"), "jobList")
    statuses += [service.request("DELETE", f"/jobs/{job}").json()]
    assert [status["status"] for status in statuses] == ["accepted", "running", "successful", "failed", "dismissed"]
    for status in statuses:
        conforms(status, "statusInfo")


def test_every_operation_answers_as_openapi_says(service, validator):
    components = {"components": service.get("/api")["components"]}
    (service.shared.path / "a").write_bytes(b"1")
    service.request("POST", "/users", json={"name": "known"}).expect(201)
    link = service.request("POST", "/links/data/shared/a").json()["href"].partition("/downloads/")[2]
    paths = {"data": "shared/a", "links": "files/a", "downloads": link, "console": "main.js"}
    for method, path, operation in operations(service):
        image = service.upload("a", b"1")
        known = {"processID": "copy", "jobID": service.run("copy", {"image": image}).job, "outputID": "image"}
        known["path"] = paths.get(path.split("/")[1], "a")
        known["name"] = "known"
        declared = {parameter["name"] for parameter in operation["parameters"] if parameter["in"] == "path"}
        assert declared == set(re.findall(r"{(\w+)}", path))
        assert all("schema" in parameter for parameter in operation["parameters"])
        body = {"POST": b"{}" if "/act/" in path else b'{"inputs": {"image": "/files/a"}}', "PUT": b"1"}.get(method)
        body = b'{"name": "new"}' if path == "/users" else body
        sent = "HEAD" if path == "/events" else method  # that stream has no end
        good = service.request(sent, path.format(**known) + ("?label=any" if path == "/jobs" else ""), body)
        assert good.status < 400, (method, path)
        for reply in (good, service.request(sent, re.sub(r"{\w+}", "absent", path) + "?limit=0")):
            content = operation["responses"][str(reply.status)].get("content", {})
            media = reply.headers.get("Content-Type", "").removesuffix("; charset=utf-8")
            assert media in content or "*/*" in content or not reply.content
            if "json" in media and sent != "HEAD":
                validator(content[media]["schema"] | components).validate(reply.json())
        if path == "/drain":  # or the next operation's job would never start
            service.request("DELETE", path).expect(200)


def test_openapi_request_schema_agrees_with_the_server(service, validator):
    document = service.get("/api")
    ids = [operation["operationId"] for _, _, operation in operations(service)]
    assert len(ids) == len(set(ids))
    schema = document["paths"]["/processes/copy/execution"]["post"]["requestBody"]["content"]["application/json"][
        "schema"
    ]
    validator.check_schema(schema)
    image = service.upload("a", b"1")
    cases = [{}, {"image": {"href": image}}, {"gains": 1}, {"gains": [1, 2]}, {"bands": ["a", 1]}, {"others": [image]}]
    cases += [{"components": 65}, {"context": "x"}, {"gains": []}, {"other": 1}, {"smooth": 1}, {"image": None}]
    for order in [{}, *({"inputs": {"image": image, **case}} for case in cases)]:
        valid = validator(schema | {"components": document["components"]}).is_valid(order)
        assert service.post("copy", order).status == (200 if valid else 400), order


def test_page_shows_every_path_and_keeps_text_as_text(service):
    texts = []
    parser = html.parser.HTMLParser()
    parser.handle_data = texts.append
    parser.feed(service.request("GET", "/api.html").content.decode())
    assert {path for _, path, _ in operations(service)} | {"The <components>."} <= set(texts)
