#include "api/range.h"

#include "base/common.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Reads digits, if there are any. Too many give the largest number. */
static bool read_position(const char **text, uint64_t *position) {
    if (!isdigit((unsigned char)**text))
        return false;
    char *end = NULL;
    *position = strtoull(*text, &end, 10);
    *text = end;
    return true;
}

bool range_parse(const char *header, uint64_t size, uint64_t *first, uint64_t *end) {
    const char unit[] = "bytes=";
    if (strncasecmp(header, unit, strlen(unit)) != 0)
        return false;
    const char *at = header + strlen(unit);
    uint64_t from = 0, to = UINT64_MAX;
    bool has_from = read_position(&at, &from);
    if (*at++ != '-')
        return false;
    bool has_to = read_position(&at, &to);
    if (*at || (!has_from && !has_to) || to < from)
        return false;
    *first = has_from ? LESSER(from, size) : size - LESSER(to, size);
    *end = has_from && to < size ? to + 1 : size;
    return true;
}
