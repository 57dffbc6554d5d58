#include "api/listener.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

/* Connections inherit these. They find a client whose machine has vanished while its request is suspended. */
static void keep_alive(int listener) {
    enum { IDLE_SECONDS = 60, PROBE_SECONDS = 10, UNANSWERED_SECONDS = 120 };
    (void)setsockopt(listener, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    (void)setsockopt(listener, IPPROTO_TCP, TCP_KEEPIDLE, &(int){IDLE_SECONDS}, sizeof(int));
    (void)setsockopt(listener, IPPROTO_TCP, TCP_KEEPINTVL, &(int){PROBE_SECONDS}, sizeof(int));
    (void)setsockopt(listener, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){1000 * UNANSWERED_SECONDS}, sizeof(int));
}

static int bind_to(const struct addrinfo *address) {
    int listener = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), yes = 1;
    if (listener < 0)
        return -1;
    keep_alive(listener);
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) == 0 &&
        bind(listener, address->ai_addr, address->ai_addrlen) == 0 && listen(listener, SOMAXCONN) == 0)
        return listener;
    (void)close(listener);
    return -1;
}

static const char *make_url(struct scope *scope, const char *scheme, const char *host, int listener,
                            struct error *err) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char port[NI_MAXSERV];
    if (getsockname(listener, (struct sockaddr *)&address, &size) != 0 ||
        getnameinfo((struct sockaddr *)&address, size, NULL, 0, port, sizeof port, NI_NUMERICSERV) != 0)
        return FAIL_NULL(err, ERROR_INTERNAL, NULL, "The listening port cannot be told.");
    return scope_printf(scope, err, strchr(host, ':') ? "%s://[%s]:%s" : "%s://%s:%s", scheme, host, port);
}

int listener_open(struct scope *scope, const struct api_options *options, const char **url,
                  struct error *err) {
    const char *host = options->listen.host, *port = options->listen.port;
    struct addrinfo *found = NULL, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int failure = getaddrinfo(host, port, &hints, &found);
    int listener = failure ? -1 : bind_to(found);
    if (listener < 0)
        error_set(err, ERROR_INPUT, NULL, "Cannot listen on %s:%s: %s. Give another address with --listen.",
                  host, port, failure ? gai_strerror(failure) : strerror(errno));
    if (!failure)
        freeaddrinfo(found);
    *url = listener < 0 ? NULL
                        : make_url(scope, options->tls_certificate ? "https" : "http", host, listener, err);
    if (listener >= 0 && !*url)
        (void)close(listener);
    return *url ? listener : -1;
}
