#include "api/outbound.h"

#include "base/common.h"
#include "base/scope.h"

#include <curl/curl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    URL_LONGEST = 8192,
    REDIRECTS_MOST = 5,
    CONNECT_SECONDS = 30,
    STALL_SECONDS = 60,
    BLOCK_BYTES = 256 << 10,
};

/* An address as libcurl reads it. The same parsed form is checked and then requested. */
struct target {
    CURLU *url;
    char scheme[8], host[256], port[8];
};

static void release_url(void *url) {
    curl_url_cleanup(url);
}

static bool copy_part(CURLU *url, CURLUPart part, char *to, size_t room) {
    char *text = NULL;
    bool copied = curl_url_get(url, part, &text, CURLU_DEFAULT_PORT) == CURLUE_OK &&
                  (size_t)snprintf(to, room, "%s", text) < room;
    curl_free(text);
    return copied;
}

static bool parse(struct scope *scope, const char *text, struct target *target) {
    struct error ignored;
    target->url = curl_url();
    return target->url && scope_defer(scope, release_url, target->url, &ignored) && outbound_is_url(text) &&
           strlen(text) <= URL_LONGEST && curl_url_set(target->url, CURLUPART_URL, text, 0) == CURLUE_OK &&
           copy_part(target->url, CURLUPART_SCHEME, target->scheme, sizeof target->scheme) &&
           copy_part(target->url, CURLUPART_HOST, target->host, sizeof target->host) &&
           copy_part(target->url, CURLUPART_PORT, target->port, sizeof target->port);
}

/* An entry with no port stands for the scheme's usual one. */
static bool parse_entry(struct scope *scope, const char *scheme, const char *entry, struct target *target) {
    struct error ignored;
    const char *url = scope_printf(scope, &ignored, "%s://%s/", scheme, entry);
    return url && !strpbrk(entry, "/*@?#") && parse(scope, url, target);
}

bool api_check_host(const char *host, struct error *err) {
    SCOPED struct scope scope = {0};
    struct target target;
    return parse_entry(&scope, "http", host, &target) ||
           FAIL(err, ERROR_INPUT, NULL,
                "takes hosts such as data.example.org or 192.0.2.7:8080, with no scheme, path or '*', not "
                "\"%s\".",
                host);
}

static bool admit(struct scope *scope, const struct api_options *options, const char *url, const char *field,
                  struct target *target, struct error *err) {
    if (!parse(scope, url, target))
        return FAIL(err, ERROR_INPUT, field,
                    "That is not a valid http or https address of at most %d bytes. Write a space as %%20.",
                    URL_LONGEST);
    for (const char *const *entry = options->allowed_hosts; entry && *entry; entry++) {
        struct target allowed;
        if (parse_entry(scope, target->scheme, *entry, &allowed) &&
            strcasecmp(allowed.host, target->host) == 0 && strcmp(allowed.port, target->port) == 0)
            return true;
    }
    return FAIL(err, ERROR_INPUT, field,
                "This server may not connect to %s:%s. Its administrator can add that to the setting "
                "allowed_hosts.",
                target->host, target->port);
}

bool outbound_open(const struct api_options *options, struct error *err) {
    return !options->allowed_hosts || curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ||
           FAIL(err, ERROR_INTERNAL, NULL, "libcurl could not start.");
}

bool outbound_is_url(const char *text) {
    return strncasecmp(text, "http://", strlen("http://")) == 0 ||
           strncasecmp(text, "https://", strlen("https://")) == 0;
}

bool outbound_check(const struct api_options *options, const char *url, const char *field,
                    struct error *err) {
    SCOPED struct scope scope = {0};
    struct target target;
    return admit(&scope, options, url, field, &target, err);
}

struct exchange {
    struct outbound *outbound;
    CURL *curl;
    bool cut_short; /* the body was of no use */
    size_t passed_over;
    struct error refusal;
};

static long status_of(CURL *curl) {
    long status = 0;
    (void)curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static size_t on_data(char *data, size_t one, size_t size, void *context) {
    (void)one;
    struct exchange *exchange = context;
    const struct outbound *outbound = exchange->outbound;
    curl_off_t announced = -1;
    (void)curl_easy_getinfo(exchange->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &announced);
    /* A redirect is read through: libcurl tells its target only after a whole reply. */
    long family = status_of(exchange->curl) / 100;
    if (family == 3 && (exchange->passed_over += size) <= BLOCK_BYTES)
        return size;
    exchange->cut_short = !outbound->take || family != 2;
    return !exchange->cut_short &&
                   outbound->take(outbound->context, data, size, announced, &exchange->refusal)
               ? size
               : 0;
}

static int on_progress(void *outbound, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent) {
    (void)to_get, (void)got, (void)to_send, (void)sent;
    return ((struct outbound *)outbound)->cancelled;
}

static void release_curl(void *curl) {
    curl_easy_cleanup(curl);
}

static void release_list(void *list) {
    curl_slist_free_all(list);
}

static bool prepare(struct scope *scope, struct exchange *exchange, struct error *err) {
    const struct outbound *outbound = exchange->outbound;
    struct curl_slist *fields = curl_slist_append(NULL, "Expect:");
    for (const char *const *field = outbound->fields; fields && field && *field; field++)
        (void)curl_slist_append(fields, *field);
    if (!scope_defer(scope, release_list, fields, err))
        return false;
    CURL *curl = exchange->curl = curl_easy_init();
    if (!curl || !scope_defer(scope, release_curl, curl, err))
        return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory for a connection.");
    (void)curl_easy_setopt(curl, CURLOPT_PROXY, ""); /* not even one that the environment names */
    (void)curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    (void)curl_easy_setopt(curl, CURLOPT_USERAGENT, "swathd/" SWATHD_VERSION);
    (void)curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fields);
    (void)curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    (void)curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    (void)curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_SECONDS);
    (void)curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)BLOCK_BYTES);
    (void)curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    (void)curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    (void)curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    (void)curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    (void)curl_easy_setopt(curl, CURLOPT_XFERINFODATA, outbound);
    if (outbound->options->ca_certificates)
        (void)curl_easy_setopt(curl, CURLOPT_CAINFO, outbound->options->ca_certificates);
    if (outbound->body)
        (void)curl_easy_setopt(curl, CURLOPT_POSTFIELDS, outbound->body);
    return true;
}

/* One request, with no redirect followed. True when the host answered, with whatever status. */
static bool ask(struct exchange *exchange, const struct target *target, double deadline, struct error *err) {
    struct outbound *outbound = exchange->outbound;
    double left = fmax(deadline - clock_seconds(), 1e-3);
    exchange->cut_short = false;
    (void)curl_easy_setopt(exchange->curl, CURLOPT_CURLU, target->url);
    (void)curl_easy_setopt(exchange->curl, CURLOPT_TIMEOUT_MS, outbound->seconds ? (long)(1000 * left) : 0L);
    CURLcode code = curl_easy_perform(exchange->curl);
    if (code == CURLE_OK || exchange->cut_short)
        return true;
    if (exchange->refusal.kind != ERROR_NONE) {
        *err = exchange->refusal;
        return false;
    }
    if (outbound->cancelled)
        return FAIL(err, ERROR_CANCELLED, NULL, "The request to %s was cancelled.", target->host);
    outbound->may_recover = code != CURLE_PEER_FAILED_VERIFICATION;
    if (code == CURLE_OPERATION_TIMEDOUT && outbound->seconds && clock_seconds() + 1 > deadline)
        return FAIL(err, ERROR_TIMEOUT, NULL, "%s did not finish its reply in the %d s that it may take.",
                    target->host, outbound->seconds);
    return FAIL(err, ERROR_FILE, NULL, "The request to %s:%s failed: %s.", target->host, target->port,
                curl_easy_strerror(code));
}

bool outbound_perform(struct outbound *outbound, struct error *err) {
    SCOPED struct scope urls = {0};
    SCOPED struct scope scope = {0};
    struct exchange exchange = {.outbound = outbound};
    struct target target;
    double deadline = clock_seconds() + outbound->seconds;
    outbound->may_recover = false;
    if (!admit(&urls, outbound->options, outbound->url, NULL, &target, err) ||
        !prepare(&scope, &exchange, err))
        return false;
    for (int redirects = 0; ask(&exchange, &target, deadline, err); redirects++) {
        long status = status_of(exchange.curl);
        char *next = NULL;
        if (status / 100 == 2)
            return true;
        if (curl_easy_getinfo(exchange.curl, CURLINFO_REDIRECT_URL, &next) != CURLE_OK || !next) {
            outbound->may_recover = status >= 500 || status == 408 || status == 429;
            return FAIL(err, ERROR_FILE, NULL, "%s answered with status %ld.", target.host, status);
        }
        if (redirects == REDIRECTS_MOST)
            return FAIL(err, ERROR_FILE, NULL, "%s redirected more than %d times.", target.host,
                        REDIRECTS_MOST);
        bool was_secure = strcmp(target.scheme, "https") == 0;
        if (!admit(&urls, outbound->options, next, NULL, &target, err))
            return FAIL(err, err->kind, NULL, "The address redirects elsewhere. %s", err->detail);
        if (was_secure && strcmp(target.scheme, "https") != 0)
            return FAIL(err, ERROR_INPUT, NULL,
                        "The address redirects from https to http, which is not followed.");
    }
    return false;
}
