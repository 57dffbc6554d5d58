#include "base/timestamp.h"

#include <ctype.h>
#include <time.h>

int64_t timestamp_now(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * TIMESTAMP_SECOND + now.tv_nsec / 1000;
}

/* A status has four moments, and printing them by a format would show in each poll. */
static char *put_digits(char *at, unsigned value, int count, char ending) {
    for (int i = count - 1; i >= 0; i--, value /= 10)
        at[i] = (char)('0' + value % 10);
    at[count] = ending;
    return at + count + 1;
}

struct timestamp_text timestamp_format(int64_t moment) {
    struct timestamp_text made = {0};
    time_t seconds = moment / TIMESTAMP_SECOND;
    struct tm parts = {0};
    (void)gmtime_r(&seconds, &parts);
    char *at = put_digits(made.text, parts.tm_year + 1900, 4, '-');
    at = put_digits(at, parts.tm_mon + 1, 2, '-');
    at = put_digits(at, parts.tm_mday, 2, 'T');
    at = put_digits(at, parts.tm_hour, 2, ':');
    at = put_digits(at, parts.tm_min, 2, ':');
    at = put_digits(at, parts.tm_sec, 2, '.');
    (void)put_digits(at, moment % TIMESTAMP_SECOND, 6, 'Z');
    return made;
}

bool timestamp_parse(const char *text, int64_t *moment) {
    struct tm parts = {0}, zone = {0};
    const char *at = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!at)
        return false;
    int64_t fraction = 0;
    if (*at == '.')
        for (int64_t unit = TIMESTAMP_SECOND / 10; isdigit((unsigned char)*++at); unit /= 10)
            fraction += unit * (*at - '0');
    at = strptime(at, "%z", &zone);
    if (!at || *at)
        return false;
    *moment = ((int64_t)timegm(&parts) - zone.tm_gmtoff) * TIMESTAMP_SECOND + fraction;
    return true;
}
