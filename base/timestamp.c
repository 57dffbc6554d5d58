#include "base/timestamp.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

int64_t timestamp_now(void) {
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * TIMESTAMP_SECOND + now.tv_nsec / 1000;
}

struct timestamp_text timestamp_format(int64_t moment) {
    struct timestamp_text made = {0};
    time_t seconds = moment / TIMESTAMP_SECOND;
    struct tm parts = {0};
    (void)gmtime_r(&seconds, &parts);
    size_t length = strftime(made.text, sizeof made.text, "%Y-%m-%dT%H:%M:%S", &parts);
    (void)snprintf(made.text + length, sizeof made.text - length, ".%06uZ",
                   (unsigned)(moment % TIMESTAMP_SECOND));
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
