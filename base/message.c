#include "base/message.h"

#include "base/scope.h"

#include <endian.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* Returns the bytes moved, which fall short at a close or an error. */
static size_t transfer(int descriptor, void *buffer, size_t size, bool sending) {
    size_t done = 0;
    while (done < size) {
        char *at = (char *)buffer + done;
        ssize_t moved =
            sending ? send(descriptor, at, size - done, MSG_NOSIGNAL) : recv(descriptor, at, size - done, 0);
        if (moved > 0)
            done += (size_t)moved;
        else if (moved == 0 || errno != EINTR)
            break;
    }
    return done;
}

bool message_send(int descriptor, const json_t *message, struct error *err) {
    SCOPED struct scope scope = {0};
    char *text = json_dumps(message, JSON_COMPACT);
    if (!text)
        return FAIL(err, ERROR_INTERNAL, NULL, "A message could not be encoded.");
    if (!scope_defer(&scope, free, text, err))
        return false;
    size_t size = strlen(text);
    if (size > MESSAGE_MAX_BYTES)
        return FAIL(err, ERROR_TOO_LARGE, NULL, "A message of %zu bytes is over the limit of %d.", size,
                    MESSAGE_MAX_BYTES);
    uint32_t length = htole32((uint32_t)size);
    if (transfer(descriptor, &length, sizeof length, true) < sizeof length ||
        transfer(descriptor, text, size, true) < size)
        return FAIL(err, ERROR_INTERNAL, NULL, "A message could not be sent: %s.", strerror(errno));
    return true;
}

json_t *message_receive(int descriptor, struct error *err) {
    SCOPED struct scope scope = {0};
    uint32_t length = 0;
    size_t got = transfer(descriptor, &length, sizeof length, false);
    if (got == 0) {
        *err = (struct error){0};
        return NULL;
    }
    length = le32toh(length);
    if (got < sizeof length || length > MESSAGE_MAX_BYTES)
        return FAIL_NULL(err, ERROR_INTERNAL, NULL, "A message has an impossible length.");
    char *text = scope_alloc(&scope, length, 1, err);
    if (!text)
        return NULL;
    if (transfer(descriptor, text, length, false) < length)
        return FAIL_NULL(err, ERROR_INTERNAL, NULL, "A message was cut short.");
    json_t *message = json_loadb(text, length, JSON_REJECT_DUPLICATES, NULL);
    if (!json_is_string(json_object_get(message, "type"))) {
        json_decref(message);
        return FAIL_NULL(err, ERROR_INTERNAL, NULL, "A message is not a JSON object with a type.");
    }
    return message;
}

json_t *message_memory(const int64_t bytes[MEMORY_COUNT]) {
    return json_pack("{sI sI}", memory_name(MEMORY_HOST), (json_int_t)bytes[MEMORY_HOST],
                     memory_name(MEMORY_DEVICE), (json_int_t)bytes[MEMORY_DEVICE]);
}
