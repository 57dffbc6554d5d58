/* What the server says about itself: the landing page, conformance, health, devices and processes. */
#include "api/description.h"
#include "api/inputs.h"
#include "api/reply.h"
#include "api/routes.h"
#include "base/common.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define CONFORMANCE(name) "http://www.opengis.net/spec/ogcapi-processes-1/1.0/conf/" name
enum { PROCESSES_MOST = 1000 };

bool discovery_landing(struct request *request, struct error *err) {
    static const struct {
        const char *path, *relation, *media;
    } targets[] = {
        {"/", "self", MEDIA_JSON},
        {"/api", "service-desc", MEDIA_OPENAPI},
        {"/api.html", "service-doc", "text/html"},
        {"/console/", "related", "text/html"},
        {"/conformance", OGC_RELATION("conformance"), MEDIA_JSON},
        {"/processes", OGC_RELATION("processes"), MEDIA_JSON},
        {"/jobs", OGC_RELATION("job-list"), MEDIA_JSON},
    };
    json_t *links = json_array();
    for (int i = 0; i < COUNT_OF(targets); i++)
        (void)json_array_append_new(links, link_new(request_url(request, "%s", targets[i].path),
                                                    targets[i].relation, targets[i].media));
    return reply_json(request,
                      json_pack("{ss ss so}", "title", "swathd", "description",
                                "Remote-sensing processes on this server's GPUs and CPU.", "links", links),
                      err);
}

bool discovery_conformance(struct request *request, struct error *err) {
    return reply_json(request,
                      json_pack("{s[sssssss]}", "conformsTo", CONFORMANCE("core"),
                                CONFORMANCE("ogc-process-description"), CONFORMANCE("json"),
                                CONFORMANCE("oas30"), CONFORMANCE("job-list"), CONFORMANCE("dismiss"),
                                CONFORMANCE("callback")),
                      err);
}

bool discovery_health(struct request *request, struct error *err) {
    const char *health = scheduler_health(request->api->scheduler);
    return reply_json_as(request, strcmp(health, "broken") == 0 ? MHD_HTTP_SERVICE_UNAVAILABLE : MHD_HTTP_OK,
                         MEDIA_JSON, json_pack("{ss ss}", "status", health, "version", SWATHD_VERSION), err);
}

bool discovery_devices(struct request *request, struct error *err) {
    const struct scheduler *scheduler = request->api->scheduler;
    return reply_json(request,
                      json_pack("{so ss*}", "devices", scheduler_devices(scheduler), "cuda_problem",
                                scheduler_cuda_problem(scheduler)),
                      err);
}

bool discovery_processes(struct request *request, struct error *err) {
    int64_t limit = PROCESSES_MOST, offset = 0;
    if (!request_query_limit(request, PROCESSES_MOST, &limit, err) ||
        !request_query_integer(request, "offset", 0, &offset, err))
        return false;
    const json_t *processes = scheduler_processes(request->api->scheduler);
    int64_t count = (int64_t)json_array_size(processes);
    json_t *summaries = json_array();
    for (; offset < count && limit > 0; offset++, limit--)
        (void)json_array_append_new(summaries,
                                    description_summary(request, json_array_get(processes, offset)));
    char next[24];
    (void)snprintf(next, sizeof next, "%" PRId64, offset);
    return reply_json(request,
                      json_pack("{so so}", "processes", summaries, "links",
                                links_of_page(request, "offset", offset < count ? next : NULL)),
                      err);
}

const json_t *discovery_find_process(struct request *request, struct error *err) {
    const json_t *processes = scheduler_processes(request->api->scheduler);
    const json_t *process = json_find(processes, "id", request->names[0]);
    if (process)
        return process;
    request->exception = "no-such-process";
    return FAIL_NULL(err, ERROR_NOT_FOUND, NULL, "There is no process \"%.100s\". %s", request->names[0],
                     inputs_hint(processes, "id", request->names[0]).text);
}

bool discovery_process(struct request *request, struct error *err) {
    const json_t *process = discovery_find_process(request, err);
    return process && reply_json(request, description_full(request, process), err);
}
