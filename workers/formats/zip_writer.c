/* Packs a job's files into one output. */
#include "workers/formats/folder.h"
#include "workers/formats/gdal_support.h"

#include <cpl_conv.h>

enum { COPY_BYTES = 1 << 20 };

static bool zip_add(void *zip, const char *path, const char *name, char *buffer) {
    char *options[] = {"COMPRESSED=NO", NULL};
    FILE *input = fopen(path, "rbe");
    if (!input)
        return false;
    bool ok = CPLCreateFileInZip(zip, name, options) == CE_None;
    for (size_t count;
         ok && !feof(input) && !ferror(input) && (count = fread(buffer, 1, COPY_BYTES, input)) > 0;)
        ok = CPLWriteFileInZip(zip, buffer, (int)count) == CE_None;
    ok = ok && !ferror(input) && CPLCloseFileInZip(zip) == CE_None;
    (void)fclose(input);
    return ok;
}

bool folder_write_zip(const char *path, const char *const *paths, const char *const *names, int count,
                      struct error *err) {
    SCOPED struct scope local = {0};
    char *buffer = SCOPE_NEW(&local, char, COPY_BYTES, err);
    if (!buffer)
        return false;
    CPLErrorReset();
    void *zip = CPLCreateZip(path, NULL);
    bool ok = zip != NULL;
    for (int i = 0; ok && i < count; i++)
        ok = zip_add(zip, paths[i], names[i], buffer);
    ok = zip && CPLCloseZip(zip) == CE_None && ok;
    return ok || gdal_fail(err, ERROR_STORAGE, &(struct file){.address = "The archive", .path = path},
                           "could not be written");
}
