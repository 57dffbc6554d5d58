/* What a worker says to the daemon about a job. The first byte picks the device. Each line that follows is a
 * message, in which "@" stands for the job's id; all of the input is also read as a raw stream. */
#include "base/message.h"
#include "storage/address.h"
#include "storage/disk.h"
#include "storage/results.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/service.h"
#include "tests/fuzz/store.h"

#include <endian.h>
#include <sys/socket.h>
#include <unistd.h>

/* The first message in the bytes, sent behind their length if `framed`. */
static json_t *receive(const void *bytes, size_t size, bool framed) {
    int ends[2];
    uint32_t length = htole32((uint32_t)size);
    struct error err;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(disk_write(ends[0], &length, framed ? sizeof length : 0) && disk_write(ends[0], bytes, size));
    (void)close(ends[0]);
    json_t *message = message_receive(ends[1], &err);
    (void)close(ends[1]);
    REQUIRE(message ? json_is_string(json_object_get(message, "type")) : err.kind != ERROR_NONE || size == 0);
    return message;
}

/* As a worker that has read a hostile file might: one real output, and a link to what it may not have. */
static void fill_scratch(struct scope *scope, const struct service *service, const json_t *order) {
    struct error err;
    const char *scratch = json_member_text(order, "scratch");
    const char *secret = scope_printf(scope, &err, "%s2/d.tif", service->storage->data[0].path);
    REQUIRE(disk_write_line(scratch, "a.png", STORE_OPEN));
    REQUIRE(symlink(secret, scope_printf(scope, &err, "%s/b.png", scratch)) == 0);
}

/* A job succeeds only with a report that reads back, and with no file but the real output. */
static void check_results(struct scope *scope, const struct storage *storage, const struct job_record *job) {
    struct error err;
    json_t *outputs = queue_json(storage->queue, scope, job->number, DOCUMENT_OUTPUTS, &err), *output;
    REQUIRE(outputs && json_is_object(queue_json(storage->queue, scope, job->number, DOCUMENT_REPORT, &err)));
    const char *name;
    json_object_foreach(outputs, name, output) {
        struct place place;
        const char *address = scope_printf(scope, &err, "/jobs/%s/results/%s", job->id, name);
        REQUIRE(strcmp(name, "image") == 0 || strcmp(name, "report") == 0);
        REQUIRE(strcmp(json_member_text(output, "file"), "a.png") == 0);
        REQUIRE(address_open(scope, storage, USER_ADMIN, address, &place, &err));
    }
    REQUIRE(results_remove(storage, USER_ADMIN, job->id, &err));
}

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    json_decref(receive(data, size, false));
    if (size == 0)
        return;
    struct service *service = service_open(scope);
    struct worker *worker = data[0] & 1 ? service->gpu : service->cpu;
    struct error err;
    const char *body = scope_printf(
        scope, &err, "{\"inputs\": {\"image\": \"/files/a.tif\"}, \"run\": {\"device\": \"%s\"}}",
        data[0] & 1 ? "cuda" : "cpu");
    REQUIRE(service_submit(scope, body, strlen(body), &err));
    size_t filled = 0;
    for (char *rest = fuzz_text(scope, data + 1, size - 1), *line; (line = strsep(&rest, "\n"));) {
        JSON_SCOPED json_t *message = receive(line, strlen(line), true);
        if (!message)
            break;
        if (strcmp(json_member_text(message, "job"), "@") == 0)
            json_put(message, "job", json_string(service->job.id));
        service_hear(worker, message);
        while (filled < json_array_size(service->orders))
            fill_scratch(scope, service, json_array_get(service->orders, filled++));
    }
    service_stop();
    struct job_record job;
    REQUIRE(queue_get(service->storage->queue, service->job.number, &job, &err));
    REQUIRE(job.status != JOB_RUNNING && job.need_host >= 0 && job.need_device >= 0);
    REQUIRE((job.status == JOB_FAILED) == (job.error.kind != ERROR_NONE));
    if (job.status == JOB_SUCCESSFUL)
        check_results(scope, service->storage, &job);
    for (size_t i = 0; i < filled; i++)
        REQUIRE(access(json_member_text(json_array_get(service->orders, i), "scratch"), F_OK) != 0);
}
