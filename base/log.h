/* The daemon's own log, for its administrator: one line at a time on standard error. */
#pragma once

void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));
