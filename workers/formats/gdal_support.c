/* Sets GDAL up for untrusted files, and turns its errors into ours. */
#include "workers/formats/gdal_support.h"

#include "workers/formats/formats.h"

#include <cpl_conv.h>
#include <cpl_http.h>
#include <gdal.h>
#include <gdal_frmts.h>
#include <pthread.h>
#include <string.h>

/* GDAL exports these with C names, but declares them only for C++. */
void RegisterOGRGeoJSON(void);
void RegisterOGRGeoPackage(void);
void RegisterOGRShape(void);

static GDALDriverH memory_driver;

void *gdal_memory_driver(void) {
    return memory_driver;
}

/* GeoJSON may give its CRS as a link. */
static CPLHTTPResult *refuse_to_fetch(const char *url, CSLConstList options, GDALProgressFunc progress,
                                      void *progress_context, CPLHTTPFetchWriteFunc write,
                                      void *write_context, void *context) {
    (void)url, (void)options, (void)progress, (void)progress_context, (void)write, (void)write_context,
        (void)context;
    CPLHTTPResult *result = CPLCalloc(1, sizeof *result);
    result->nStatus = 1;
    return result;
}

static void start_once(void) {
    CPLSetErrorHandler(CPLQuietErrorHandler);
    CPLSetConfigOption("GDAL_PAM_ENABLED", "NO");
    /* The job's own team decodes, a whole block to a thread. */
    CPLSetConfigOption("GDAL_NUM_THREADS", "1");
    CPLSetConfigOption("GDAL_ENABLE_TIFF_SPLIT", "NO");
    /* Otherwise a gzip stream leaves an index beside the file, and another in memory under its name. */
    CPLSetConfigOption("CPL_VSIL_GZIP_WRITE_PROPERTIES", "NO");
    CPLSetConfigOption("CPL_VSIL_GZIP_SAVE_INFO", "NO");
    /* Otherwise the missing part of a JPEG that is cut short reads as grey. */
    CPLSetConfigOption("GDAL_ERROR_ON_LIBJPEG_WARNING", "TRUE");
    /* Otherwise a GeoPackage could declare virtual tables that read other files. */
    CPLSetConfigOption("SPATIALITE_LOAD", "NO");
    CPLSetConfigOption("OGR_SQLITE_STATIC_VIRTUAL_OGR", "NO");
    /* The options are ours, and checking them is about a third of the cost of a header. */
    CPLSetConfigOption("GDAL_VALIDATE_CREATION_OPTIONS", "NO");
    CPLHTTPSetFetchCallback(refuse_to_fetch, NULL);
    GDALSetCacheMax64(64 << 20);
    /* Content picks the driver, so none that can name other files, as VRT does, may be registered. */
    GDALRegister_GTiff();
    GDALRegister_JP2OpenJPEG();
    GDALRegister_ENVI();
    GDALRegister_JPEG();
    GDALRegister_PNG();
    GDALRegister_LAN();
    RegisterOGRGeoJSON();
    RegisterOGRGeoPackage();
    RegisterOGRShape();
    GDALRegister_MEM();
    GDALDeregisterDriver(memory_driver = GDALGetDriverByName("MEM"));
}

void formats_start(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, start_once);
}

bool gdal_failed(void) {
    return CPLGetLastErrorType() >= CE_Failure;
}

bool gdal_fail(struct error *err, enum error_kind kind, const struct file *file, const char *what) {
    return library_fail(err, kind, file, what, CPLGetLastErrorMsg());
}

/* The length of a path up to and with its last slash. */
static size_t folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

bool library_fail(struct error *err, enum error_kind kind, const struct file *file, const char *what,
                  const char *reason) {
    char shown[400];
    size_t used = 0, path = strlen(file->path), folder = folder_length(file->path);
    while (*reason && used < sizeof shown - 1) {
        if (path && strncmp(reason, file->path, path) == 0) {
            for (const char *from = file->address; *from && used < sizeof shown - 1;)
                shown[used++] = *from++;
            reason += path;
        } else if (folder > 1 && strncmp(reason, file->path, folder) == 0) {
            reason += folder; /* a sidecar keeps its bare name */
        } else {
            shown[used++] = *reason++;
        }
    }
    while (used && strchr(". \n", shown[used - 1]))
        used--;
    shown[used] = '\0';
    return FAIL(err, kind, file->field, "%s %s%s%s.", file->address, what, used ? ": " : "", shown);
}
