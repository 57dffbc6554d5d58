#include "base/json_bounds.h"

bool json_within_bounds(const char *text, size_t size) {
    int depth = 0, values = 0;
    bool quoted = false;
    for (size_t at = 0; at < size && depth <= JSON_MOST_DEPTH && values <= JSON_MOST_VALUES; at++) {
        char byte = text[at];
        if (quoted) {
            at += byte == '\\';
            quoted = byte != '"';
            continue;
        }
        bool opens = byte == '[' || byte == '{';
        quoted = byte == '"';
        depth += opens - (depth > 0 && (byte == ']' || byte == '}'));
        values += opens || byte == ',';
    }
    return depth <= JSON_MOST_DEPTH && values <= JSON_MOST_VALUES;
}
