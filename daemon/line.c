#include "daemon/line.h"

#include <stdlib.h>
#include <string.h>

enum { NUMBER_BITS = 48, LEAST_CAPACITY = 16 };

static int64_t key_of(const struct job_record *job) {
    return (int64_t)(JOB_PRIORITY_MOST - job->priority) << NUMBER_BITS | job->number;
}

int64_t line_ahead_of(const struct line *line, const struct job_record *job) {
    int64_t key = key_of(job), low = 0, high = line->count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        if (line->keys[line->first + middle] < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int64_t line_number_at(const struct line *line, int64_t index) {
    return line->keys[line->first + index] & (((int64_t)1 << NUMBER_BITS) - 1);
}

static void shift(int64_t *keys, int64_t count, int64_t by) {
    memmove(keys + by, keys, (size_t)count * sizeof *keys);
}

static bool make_room_at_end(struct line *line) {
    if (line->first + line->count < line->capacity)
        return true;
    int64_t capacity = line->count + line->count / 2 + LEAST_CAPACITY;
    if (line->first)
        shift(line->keys + line->first, line->count, -line->first);
    line->first = 0;
    int64_t *keys = reallocarray(line->keys, (size_t)capacity, sizeof *keys);
    if (!keys)
        return false;
    line->keys = keys;
    line->capacity = capacity;
    return true;
}

/* Jobs mostly come at the end and leave at the front, so both functions move the shorter side. */
bool line_add(struct line *line, const struct job_record *job) {
    int64_t index = line_ahead_of(line, job);
    if (line->first > 0 && index < line->count / 2)
        shift(line->keys + line->first--, index, -1);
    else if (make_room_at_end(line))
        shift(line->keys + line->first + index, line->count - index, 1);
    else
        return false;
    line->keys[line->first + index] = key_of(job);
    line->count++;
    return true;
}

void line_remove_at(struct line *line, int64_t index) {
    if (index < line->count / 2)
        shift(line->keys + line->first++, index, 1);
    else
        shift(line->keys + line->first + index + 1, line->count - index - 1, -1);
    if (--line->count == 0)
        line_clear(line);
}

bool line_remove(struct line *line, const struct job_record *job) {
    int64_t index = line_ahead_of(line, job);
    bool present = index < line->count && line_number_at(line, index) == job->number;
    if (present)
        line_remove_at(line, index);
    return present;
}

void line_clear(struct line *line) {
    free(line->keys);
    *line = (struct line){0};
}
