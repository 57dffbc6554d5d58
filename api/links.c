/* Signed addresses. A browser can save a large file only by fetching it itself, and then it sends no token.
 *
 * A ticket is USER.EXPIRY.SIGNATURE. It opens one address. Its signature covers the hash of the user's token,
 * so that it ends with that token, and the key lives only in memory, so that it ends with this run of the
 * daemon too. */
#include "api/download.h"
#include "api/reply.h"
#include "api/routes.h"
#include "base/timestamp.h"
#include "storage/users.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Only the loop comes here. */
static const unsigned char *signing_key(void) {
    static unsigned char key[crypto_auth_KEYBYTES];
    if (sodium_is_zero(key, sizeof key))
        crypto_auth_keygen(key);
    return key;
}

/* For the address that the route's {path} names. */
static const char *make_ticket(struct request *request, const struct user *user, int64_t expiry,
                               struct error *err) {
    unsigned char signature[crypto_auth_BYTES];
    char hex[2 * sizeof signature + 1];
    const char *claim = scope_printf(&request->scope, err, "%" PRId64 " %" PRId64 " %s %s", user->id, expiry,
                                     user->token_hash, request->names[0]);
    if (!claim)
        return NULL;
    (void)crypto_auth(signature, (const unsigned char *)claim, strlen(claim), signing_key());
    return scope_printf(&request->scope, err, "%" PRId64 ".%" PRId64 ".%s", user->id, expiry,
                        sodium_bin2hex(hex, sizeof hex, signature, sizeof signature));
}

/* The administrator may read any job's results. */
static bool find_owner(struct request *request, int64_t *owner, struct error *err) {
    char id[JOB_ID_SIZE];
    bool is_result = sscanf(request->names[0], "jobs/%36[^/]", id) == 1;
    if (is_result && !jobs_find(request, id, err))
        return false;
    *owner = is_result ? request->job.owner : request->user;
    return true;
}

static bool open_file(struct request *request, struct place *place, struct error *err) {
    const char *address = scope_printf(&request->scope, err, "/%s", request->names[0]);
    int64_t owner = 0;
    return address && find_owner(request, &owner, err) &&
           address_open(&request->scope, request->api->storage, owner, address, place, err) &&
           (S_ISREG(place->status.st_mode) ||
            FAIL(err, ERROR_REQUEST, NULL, "%.300s is a folder, and a link leads to one file.", address));
}

bool links_post(struct request *request, struct error *err) {
    struct place place;
    if (!open_file(request, &place, err))
        return false;
    int64_t expiry = timestamp_now() / TIMESTAMP_SECOND + 1 + request->api->options.link_seconds;
    const char *ticket = make_ticket(request, users_get(request->api->storage, request->user), expiry, err);
    return ticket &&
           reply_json(request,
                      json_pack("{ss++ ss}", "href", request_url(request, "/downloads/%s", request->names[0]),
                                "?ticket=", ticket, "expires",
                                timestamp_format(expiry * TIMESTAMP_SECOND).text),
                      err);
}

/* The user that the request's ticket speaks for, or NULL. */
static const struct user *check_ticket(struct request *request, struct error *err) {
    const char *given = request_query(request, "ticket");
    char *rest = NULL;
    const struct user *user = given ? users_get(request->api->storage, strtoll(given, &rest, 10)) : NULL;
    int64_t expiry = user && *rest == '.' ? strtoll(rest + 1, NULL, 10) : 0;
    bool current = user && expiry > timestamp_now() / TIMESTAMP_SECOND;
    const char *genuine = current ? make_ticket(request, user, expiry, err) : NULL;
    if (genuine && strlen(genuine) == strlen(given) && sodium_memcmp(genuine, given, strlen(given)) == 0)
        return user;
    return FAIL_NULL(err, ERROR_FORBIDDEN, "ticket",
                     "This link has expired, or is not for this file. Download the file afresh.");
}

/* A browser comes here by itself, so it is told twice never to show the file as a page. */
bool links_get(struct request *request, struct error *err) {
    struct place place;
    const struct user *user = check_ticket(request, err);
    /* So that a revocation cuts a download short. */
    request->user = user ? user->id : 0;
    return user && open_file(request, &place, err) &&
           reply_header(request, err, MHD_HTTP_HEADER_CONTENT_DISPOSITION, "attachment") &&
           reply_header(request, err, "Content-Security-Policy", "sandbox; default-src 'none'") &&
           reply_header(request, err, MHD_HTTP_HEADER_CACHE_CONTROL, "private, no-store") &&
           download_reply(request, &place, err);
}
