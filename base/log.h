/* The daemon's own log, for its administrator: one line at a time on standard error. When that is systemd's
 * journal, a line carries its priority in place of the program's name. */
#pragma once
#include <syslog.h>

void log_at(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_line(...) log_at(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_at(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_at(LOG_ERR, __VA_ARGS__)
