/* swathd-worker: the program that reads users' files and runs their jobs. base/message.h says how the
 * daemon starts it and what the two say to each other. */
#include "base/message.h"
#include "base/scope.h"
#include "workers/cores.h"
#include "workers/describe.h"
#include "workers/formats/formats.h"
#include "workers/ranks/rank.h"
#include "workers/sandbox.h"
#include "workers/slots.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_SLOTS = 256, EXIT_USAGE = 2 };

static const char usage[] =
    "usage: swathd-worker --describe [--no-cuda]\n"
    "       swathd-worker --device cpu|cuda --slots N [--read DIR]... --write DIR [--check|--rank JSON]\n"
    "swathd starts this program itself.\n";

struct options {
    bool describe, no_cuda, check;
    const char *device, *briefing;
    long slots;
    struct sandbox sandbox;
};

/* `readable` has room for every argument. */
static bool parse_options(int argc, char **argv, const char **readable, struct options *options) {
    static const struct option known[] = {
        {"describe", no_argument, NULL, 'D'},
        {"no-cuda", no_argument, NULL, 'n'},
        {"check", no_argument, NULL, 'c'},
        {"device", required_argument, NULL, 'd'},
        {"slots", required_argument, NULL, 's'},
        {"read", required_argument, NULL, 'r'},
        {"write", required_argument, NULL, 'w'},
        {"rank", required_argument, NULL, 'R'},
        {0},
    };
    *options = (struct options){.slots = 1, .sandbox.readable = readable};
    char *after_slots = "";
    for (int option; (option = getopt_long(argc, argv, "", known, NULL)) != -1;) {
        options->describe |= option == 'D';
        options->no_cuda |= option == 'n';
        options->check |= option == 'c';
        if (option == 'd')
            options->device = optarg;
        else if (option == 's')
            options->slots = strtol(optarg, &after_slots, 10);
        else if (option == 'r')
            *readable++ = optarg;
        else if (option == 'w')
            options->sandbox.writable = optarg;
        else if (option == 'R')
            options->briefing = optarg;
        else if (option == '?')
            return false;
    }
    return optind == argc && !*after_slots && options->slots >= 1 && options->slots <= MOST_SLOTS &&
           (options->describe || (options->device && (options->check || options->sandbox.writable)));
}

/* These libraries read their settings as they load, so a worker started without them starts again.
 * OpenBLAS would start threads before the sandbox. libgomp would spin for milliseconds at each barrier, on
 * cores that other workers may need. */
static bool settle_environment(char **argv, struct error *err) {
    const char *blas_threads = getenv("OPENBLAS_NUM_THREADS");
    if (blas_threads && strcmp(blas_threads, "1") == 0 && getenv("GOMP_SPINCOUNT"))
        return true;
    char *program = realpath("/proc/self/exe", NULL);
    if (program && setenv("OPENBLAS_NUM_THREADS", "1", 1) == 0 &&
        setenv("GOMP_SPINCOUNT", MESSAGE_SPIN_COUNT, 0) == 0)
        (void)execv(program, argv);
    error_set(err, ERROR_INTERNAL, NULL, "The worker could not restart itself: %s.", strerror(errno));
    free(program);
    return false;
}

/* The driver keeps what it compiles, such as cuFFT's kernels, in a home folder, which the sandbox closes. In
 * the scratch folder they serve the same user's next worker. */
static bool place_kernel_cache(const char *scratch, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *path = scope_printf(&scope, err, "%s/compiled", scratch);
    return path && (setenv("CUDA_CACHE_PATH", path, 1) == 0 ||
                    FAIL(err, ERROR_MEMORY, NULL, "The server has no memory left for a worker."));
}

static bool probe_stream(struct stream *stream, struct error *err) {
    enum { COUNT = 1000 };
    SCOPED struct scope scope = {0};
    struct staging squares;
    if (!device_staging(stream, &scope, COUNT * sizeof(int64_t), &squares, err))
        return false;
    device_zero(stream, squares.device, COUNT * sizeof(int64_t));
    DEVICE_RUN(stream, probe, .squares = squares.device, .count = COUNT);
    device_copy(stream, squares.host, squares.device, COUNT * sizeof(int64_t));
    if (!device_wait(stream, err))
        return false;
    for (int64_t i = 0; i < COUNT; i++)
        if (((const int64_t *)squares.host)[i] != i * i)
            return FAIL(err, ERROR_DEVICE, NULL, "The device ran a test kernel and got it wrong.");
    return true;
}

/* Also spares the first job the cost of the device's first allocation and launch. */
static bool probe_device(const struct backend *backend, struct error *err) {
    struct stream *stream = backend->open(err);
    if (!stream)
        return false;
    bool works = probe_stream(stream, err);
    backend->close(stream);
    cores_rest();
    return works;
}

/* The CUDA module loads before the sandbox, so that the program's own folder need not be readable. */
static const struct backend *start(struct options *options, char **argv, struct error *err) {
    struct device_info host;
    if (!settle_environment(argv, err) || !device_backend("cpu", err)->list(&host, 1, err))
        return NULL;
    if (options->sandbox.writable && !place_kernel_cache(options->sandbox.writable, err))
        return NULL;
    if (options->briefing && !rank_prepare(options->briefing, &options->device, &options->sandbox, err))
        return NULL;
    cores_start(host.processors);
    (void)signal(SIGXFSZ, SIG_IGN); /* a write past a size limit then fails like any other */
    const struct backend *backend = device_backend(options->device, err);
    if (!backend)
        return NULL;
    options->sandbox.gpu = !backend->shares_host_memory;
    if (!sandbox_enter(&options->sandbox, err))
        return NULL;
    formats_start();
    return probe_device(backend, err) ? backend : NULL;
}

static bool print(const json_t *json) {
    return json_dumpf(json, stdout, JSON_COMPACT) == 0 && puts("") >= 0 && fflush(stdout) == 0;
}

static bool describe(const struct options *options) {
    struct error err = {0};
    JSON_SCOPED json_t *description = describe_worker(!options->no_cuda, &err);
    if (!description)
        (void)fprintf(stderr, "swathd-worker: %s\n", err.detail);
    return description && print(description);
}

static bool check(struct options *options, char **argv) {
    struct error err = {0};
    bool works = start(options, argv, &err) != NULL;
    const char *level = options->sandbox.level[0] ? options->sandbox.level : "not entered";
    JSON_SCOPED json_t *verdict = json_pack("{sb ss so*}", "ok", works, "sandbox", level, "error",
                                            works ? NULL : json_from_error(&err));
    return print(verdict) && works;
}

/* Returns only if the worker is broken. */
static void serve(struct options *options, char **argv) {
    struct error err = {0};
    const struct backend *backend = start(options, argv, &err);
    if (options->briefing && backend)
        rank_serve(backend);
    if (options->briefing)
        rank_fail(&err);
    if (backend)
        slots_serve(backend, (int)options->slots, options->sandbox.level, &err);
    JSON_SCOPED json_t *broken = json_pack("{ss so}", "type", "broken", "error", json_from_error(&err));
    if (!message_send(MESSAGE_DESCRIPTOR, broken, &(struct error){0}))
        (void)fprintf(stderr, "swathd-worker: %s\n", err.detail);
}

int main(int argc, char **argv) {
    SCOPED struct scope scope = {0};
    struct options options;
    const char **readable = SCOPE_NEW(&scope, const char *, argc, &(struct error){0});
    if (!readable || !parse_options(argc, argv, readable, &options)) {
        (void)fputs(usage, stderr);
        return EXIT_USAGE;
    }
    json_object_seed(0); /* before there are threads to race for it */
    if (options.describe)
        return describe(&options) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (options.check)
        return check(&options, argv) ? EXIT_SUCCESS : EXIT_FAILURE;
    serve(&options, argv);
    return EXIT_FAILURE;
}
