/* Names a job's files, and syncs or removes them when it ends. */
#include "workers/outputs.h"

#include "base/json.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct output_file {
    const char *path; /* NULL until the process asks for it */
    enum media media;
};

static const struct {
    const char *type, *extension;
} medias[] = {
    [MEDIA_GEOTIFF] = {"image/tiff; application=geotiff", "tif"},
    [MEDIA_PNG] = {"image/png", "png"},
    [MEDIA_SAFETENSORS] = {"application/octet-stream", "safetensors"},
    [MEDIA_ZIP] = {"application/zip", "zip"},
    [MEDIA_CSV] = {"text/csv; charset=utf-8", "csv"},
};

const char *media_type(enum media media) {
    return medias[media].type;
}

static bool storage_failed(struct error *err, const char *step) {
    return FAIL(err, ERROR_STORAGE, NULL, "The server could not %s: %s.", step, strerror(errno));
}

bool outputs_open(struct scope *scope, struct outputs *outputs, struct error *err) {
    outputs->files = SCOPE_NEW(scope, struct output_file, outputs->process->output_count, err);
    return outputs->files;
}

bool outputs_wants(const struct outputs *outputs, const char *name) {
    for (size_t i = 0; i < json_array_size(outputs->wanted); i++) {
        const char *wanted = json_string_value(json_array_get(outputs->wanted, i));
        if (wanted && strcmp(wanted, name) == 0)
            return true;
    }
    return !outputs->wanted;
}

const char *outputs_path(struct scope *scope, struct outputs *outputs, const char *name, enum media media,
                         struct error *err) {
    for (int i = 0; i < outputs->process->output_count; i++) {
        const struct output *output = &outputs->process->outputs[i];
        if (strcmp(output->name, name) != 0 ||
            (media != output->media && !(media == MEDIA_ZIP && output->may_be_zip)))
            continue;
        const char *path =
            scope_printf(scope, err, "%s/%s.%s", outputs->folder, name, medias[media].extension);
        outputs->files[i] = (struct output_file){path, media};
        return path;
    }
    return FAIL_NULL(err, ERROR_INTERNAL, NULL, "%s declares no output `%s` of type %s.",
                     outputs->process->id, name, media_type(media));
}

static bool is_delivered(const struct outputs *outputs, int index) {
    return outputs->files[index].path && outputs_wants(outputs, outputs->process->outputs[index].name);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static void close_folder(void *folder) {
    (void)closedir(folder);
}

/* Removes everything but the first `kept` declared outputs, where they are to be delivered. */
static bool sweep(const struct outputs *outputs, int kept, struct error *err) {
    SCOPED struct scope scope = {0};
    DIR *folder = opendir(outputs->folder);
    if (!folder)
        return storage_failed(err, "open the job's scratch folder");
    if (!scope_defer(&scope, close_folder, folder, err))
        return false;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        const char *path = scope_printf(&scope, err, "%s/%s", outputs->folder, entry->d_name);
        if (!path)
            return false;
        bool stays = strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0;
        for (int i = 0; i < kept; i++)
            stays |= is_delivered(outputs, i) && strcmp(outputs->files[i].path, path) == 0;
        if (!stays && nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0)
            return storage_failed(err, "remove the job's temporary files");
    }
    return true;
}

static int start_writing(int descriptor) {
    (void)sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    return 0;
}

static bool apply_to_file(const char *path, int (*action)(int descriptor), struct error *err) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return storage_failed(err, "find an output that the job named");
    bool done = action(descriptor) == 0 || storage_failed(err, "write an output to disk");
    (void)close(descriptor);
    return done;
}

static bool apply_to_delivered(const struct outputs *outputs, int (*action)(int descriptor),
                               struct error *err) {
    for (int i = 0; i < outputs->process->output_count; i++)
        if (is_delivered(outputs, i) && !apply_to_file(outputs->files[i].path, action, err))
            return false;
    return true;
}

json_t *outputs_deliver(const struct outputs *outputs, struct error *err) {
    JSON_SCOPED json_t *delivered = json_object();
    for (int i = 0; i < outputs->process->output_count; i++) {
        const struct output_file *file = &outputs->files[i];
        if (is_delivered(outputs, i))
            (void)json_object_set_new(
                delivered, outputs->process->outputs[i].name,
                json_pack("{ss ss}", "file", strrchr(file->path, '/') + 1, "media", media_type(file->media)));
    }
    if (!sweep(outputs, outputs->process->output_count, err))
        return NULL;
    /* Starting every file before waiting for any lets them share one commit of the journal. */
    bool synced = json_object_size(delivered) == 0 ||
                  (apply_to_delivered(outputs, start_writing, err) &&
                   apply_to_delivered(outputs, fsync, err) && apply_to_file(outputs->folder, fsync, err));
    return synced ? json_incref(delivered) : NULL;
}

bool outputs_discard(const struct outputs *outputs, struct error *err) {
    return sweep(outputs, 0, err);
}
