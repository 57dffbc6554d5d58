/* One pass through a zip, tar or tar.gz archive, member by member. A reader stays on the thread that opened
 * it. */
#pragma once
#include "base/scope.h"
#include "workers/formats/file.h"

#include <stdint.h>

enum archive_kind { ARCHIVE_NONE, ARCHIVE_ZIP, ARCHIVE_TAR, ARCHIVE_GZIP };

enum archive_kind archive_kind_of(const struct file *file);

enum member_type { MEMBER_END, MEMBER_FILE, MEMBER_FOLDER, MEMBER_SPECIAL };

struct member {
    enum member_type type;
    const char *name; /* as stored; it lasts until the next member */
    int64_t size;
    bool is_sparse;
};

struct archive_reader *archive_reader_open(struct scope *scope, const struct file *file, struct error *err);

/* Refuses the member that takes the archive past its limit on expansion, before reading any of it. */
bool archive_reader_next(struct archive_reader *reader, struct member *member, struct error *err);

/* Reads the start of the present member, in place of copying it. Returns how many bytes, or less than 0. */
int64_t archive_reader_start(struct archive_reader *reader, void *bytes, size_t capacity);

/* Writes out the present member. */
bool archive_reader_copy(struct archive_reader *reader, int descriptor, struct error *err);

/* Reports errno as the reason why the archive could not be unpacked. Returns false. */
bool archive_cannot_store(const struct file *file, struct error *err);
