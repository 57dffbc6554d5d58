/* Zip, tar and tar.gz archives, for folder.c. */
#pragma once
#include "workers/formats/folder.h"

bool archive_detect(const struct file *file);

/* A path under which GDAL's file functions see the archive as a folder, until the scope closes. */
const char *archive_mount(struct scope *scope, const struct file *file, struct error *err);
