/* A saved file is a second link to the result's own: that takes no time, cannot replace another file, and
 * shows after a crash which files were ours. Nothing in the store is ever changed in place. */
#include "storage/results.h"

#include "base/common.h"
#include "base/json.h"
#include "storage/backup.h"
#include "storage/disk.h"
#include "storage/quota.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

const char *results_saved_address(struct scope *scope, const char *save_to, const char *output,
                                  const char *media, struct error *err) {
    static const char *const endings[][2] = {
        {"image/tiff", ".tif"}, {"image/png", ".png"},         {"application/zip", ".zip"},
        {"text/csv", ".csv"},   {"application/json", ".json"}, {"application/octet-stream", ".safetensors"},
    };
    const char *ending = "";
    for (int i = 0; i < COUNT_OF(endings); i++)
        if (strncmp(media, endings[i][0], strlen(endings[i][0])) == 0)
            ending = endings[i][1];
    return scope_printf(scope, err, "%s/%s%s", save_to, output, ending);
}

static bool check_delivered(const struct delivery *delivery, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *name;
    const json_t *output;
    json_object_foreach((json_t *)delivery->outputs, name, output) {
        const char *path =
            scope_printf(&scope, err, "%s/%s", delivery->scratch, json_member_text(output, "file"));
        if (!path)
            return false;
        struct stat status;
        if (lstat(path, &status) != 0 || !S_ISREG(status.st_mode))
            return FAIL(err, ERROR_INTERNAL, NULL, "The worker did not deliver the output \"%s\".", name);
    }
    return true;
}

static void close_folder(void *folder) {
    (void)closedir(folder);
}

static bool is_same_file(int folder, const char *name, const struct stat *other) {
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
           status.st_ino == other->st_ino && status.st_dev == other->st_dev;
}

/* Removes from the folder `saved` every link to a file in `results`, and returns their size. */
static int64_t unsave(const char *results, const char *saved) {
    SCOPED struct scope scope = {0};
    struct error ignored;
    DIR *ours = opendir(results);
    if (!ours || !scope_defer(&scope, close_folder, ours, &ignored))
        return 0;
    DIR *theirs = opendir(saved);
    if (!theirs || !scope_defer(&scope, close_folder, theirs, &ignored))
        return 0;
    int64_t bytes = 0;
    for (const struct dirent *result; (result = readdir(ours));) {
        struct stat status;
        if (fstatat(dirfd(ours), result->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        rewinddir(theirs);
        for (const struct dirent *entry; (entry = readdir(theirs));)
            if (is_same_file(dirfd(theirs), entry->d_name, &status) &&
                unlinkat(dirfd(theirs), entry->d_name, 0) == 0)
                bytes += status.st_size;
    }
    (void)fsync(dirfd(theirs));
    return bytes;
}

struct saving {
    const struct storage *storage;
    int64_t owner;
    const char *results, *save_to;
};

static bool save_file(const struct saving *saving, const char *output, const char *file, const char *media,
                      struct error *err) {
    SCOPED struct scope scope = {0};
    const char *address = results_saved_address(&scope, saving->save_to, output, media, err);
    const char *from = scope_printf(&scope, err, "%s/%s", saving->results, file);
    const char *to = address ? storage_file_path(&scope, saving->storage, saving->owner, address, err) : NULL;
    if (!from || !to)
        return false;
    if (link(from, to) == 0)
        return true;
    if (errno != EEXIST)
        return disk_fail(err, "save the job's outputs");
    return FAIL(err, ERROR_CONFLICT, "run.save_to",
                "%s appeared while the job ran, and was left alone. Choose another folder.", address);
}

static bool save_files(const struct saving *saving, const json_t *outputs, struct error *err) {
    const char *name;
    const json_t *output;
    json_object_foreach((json_t *)outputs, name, output) {
        if (!save_file(saving, name, json_member_text(output, "file"), json_member_text(output, "media"),
                       err))
            return false;
    }
    return save_file(saving, "report", "report.json", "application/json", err);
}

static bool save(const struct saving *saving, const json_t *outputs, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *folder = storage_file_path(&scope, saving->storage, saving->owner, saving->save_to, err);
    if (!folder || !backup_exclude(&scope, saving->storage, err))
        return false;
    if (!disk_make_folders(folder))
        return disk_fail(err, "make the folder that run.save_to names");
    if (save_files(saving, outputs, err) &&
        (disk_sync_folder(folder) || disk_fail(err, "save the job's outputs")))
        return true;
    (void)unsave(saving->results, folder);
    return false;
}

bool results_publish(const struct storage *storage, struct job_record *job, const struct delivery *delivery,
                     struct error *err) {
    SCOPED struct scope scope = {0};
    if (json_object_size(delivery->outputs) == 0 && !delivery->save_to)
        return true;
    const char *results = storage_path(&scope, storage, job->owner, AREA_RESULTS, NULL, err);
    const char *target = storage_path(&scope, storage, job->owner, AREA_RESULTS, job->id, err);
    if (!results || !target || !check_delivered(delivery, err))
        return false;
    int64_t bytes = 0;
    if ((delivery->save_to && !disk_write_line(delivery->scratch, "report.json", delivery->report)) ||
        !disk_measure(delivery->scratch, &bytes))
        return disk_fail(err, "store the job's results");
    int64_t counted = delivery->save_to ? 2 * bytes : bytes;
    if (!quota_take(storage, job->owner, counted, 0, "The job's results", err))
        return false;
    /* Both syncs follow the rename, so that a journalling file system commits once. */
    bool stored =
        (rename(delivery->scratch, target) == 0 && disk_sync_folder(target) && disk_sync_folder(results)) ||
        disk_fail(err, "store the job's results");
    if (stored &&
        (!delivery->save_to ||
         save(&(struct saving){storage, job->owner, target, delivery->save_to}, delivery->outputs, err))) {
        job->bytes = bytes;
        return true;
    }
    (void)disk_remove(target);
    quota_give_back(storage, job->owner, counted);
    return false;
}

bool results_remove(const struct storage *storage, int64_t owner, const char *id, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *path = storage_path(&scope, storage, owner, AREA_RESULTS, id, err);
    return path && backup_exclude(&scope, storage, err) &&
           (quota_remove(storage, owner, path) || disk_fail(err, "remove a job's results"));
}

bool results_withdraw(const struct storage *storage, const struct job_record *job, const char *save_to,
                      struct error *err) {
    SCOPED struct scope scope = {0};
    if (save_to) {
        const char *results = storage_path(&scope, storage, job->owner, AREA_RESULTS, job->id, err);
        const char *saved = storage_file_path(&scope, storage, job->owner, save_to, err);
        if (!results || !saved || !backup_exclude(&scope, storage, err))
            return false;
        quota_give_back(storage, job->owner, unsave(results, saved));
        scope_close(&scope);
    }
    return results_remove(storage, job->owner, job->id, err);
}

bool results_retract(const struct storage *storage, const struct job_record *job, struct error *err) {
    SCOPED struct scope scope = {0};
    const char *results = storage_path(&scope, storage, job->owner, AREA_RESULTS, job->id, err);
    if (!results || access(results, F_OK) != 0)
        return results;
    const json_t *request = queue_json(storage->queue, &scope, job->number, DOCUMENT_REQUEST, err);
    return request &&
           results_withdraw(storage, job, json_string_value(json_object_get(request, "save_to")), err);
}
