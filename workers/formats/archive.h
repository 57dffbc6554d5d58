/* Zip, tar and tar.gz archives, for folder.c. */
#pragma once
#include "workers/formats/folder.h"

#define ARCHIVE_MAX_ENTRIES 20000

bool archive_detect(const struct file *file);

/* A path under which GDAL's file functions see the archive as a folder, until the scope closes. */
const char *archive_mount(struct scope *scope, const struct file *file, struct error *err);

/* Unpacks the listed files into a temporary folder and points their paths there, unless they read as well
 * where they are. */
bool archive_unpack(struct scope *scope, const struct file *file, struct folder *folder, struct error *err);
