#include "storage/holds.h"

#include "base/json.h"
#include "storage/address.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

/* An address with no doubled or final slash, and what lies there. */
struct name {
    char text[ADDRESS_LONGEST + 1];
    int length, folder_length; /* the latter with its slash */
    bool exists, is_folder, under_file;
};

static bool examine(const struct storage *storage, int64_t owner, const char *address, struct name *name,
                    struct error *err) {
    SCOPED struct scope scope = {0};
    if (!address_check(address, err))
        return false;
    *name = (struct name){0};
    for (const char *at = address; *at; at++)
        if (*at != '/' || (at[1] != '/' && at[1]))
            name->text[name->length++] = *at;
    name->folder_length = (int)(strrchr(name->text, '/') - name->text) + 1;
    const char *path = storage_file_path(&scope, storage, owner, name->text, err);
    struct stat status;
    name->exists = path && stat(path, &status) == 0;
    name->under_file = !name->exists && errno == ENOTDIR;
    name->is_folder = name->exists && S_ISDIR(status.st_mode);
    return path;
}

struct key {
    char text[ADDRESS_LONGEST + 3];
};

static struct key tree_key(const struct name *name, int length) {
    struct key key = {0};
    memcpy(key.text, name->text, (size_t)length);
    key.text[length] = '/';
    return key;
}

static struct key stem_key(const struct name *name, int length) {
    struct key key = tree_key(name, length);
    for (int i = name->folder_length; i < length; i++)
        key.text[i] = (char)tolower((unsigned char)key.text[i]);
    key.text[length] = '.';
    return key;
}

static struct key adding_key(const struct name *name, int length) {
    struct key key = {"+"};
    memcpy(key.text + 1, name->text, (size_t)length);
    key.text[length + 1] = '/';
    return key;
}

static bool has_ending(const struct name *name, const char *ending) {
    int size = (int)strlen(ending);
    return name->length > size && strcasecmp(name->text + name->length - size, ending) == 0;
}

/* The keys that would cover the name, beside those that begin with its own tree key. */
static json_t *covering_keys(const struct name *name) {
    json_t *keys = json_array();
    for (int i = 1; i < name->folder_length; i++)
        if (name->text[i] == '/')
            (void)json_array_append_new(keys, json_string(tree_key(name, i).text));
    if (!name->exists || name->is_folder)
        return keys;
    for (int i = name->folder_length + 1; i <= name->length; i++)
        if (name->text[i] == '.' || i == name->length)
            (void)json_array_append_new(keys, json_string(stem_key(name, i).text));
    if (strcasestr(name->text + name->folder_length, ".tif"))
        (void)json_array_append_new(keys, json_string(stem_key(name, name->folder_length).text));
    return keys;
}

/* The job that has one of `covering`, or a key that begins with `tree`; or NULL. */
static const char *holder_among(const json_t *keys, const json_t *covering, const char *tree) {
    const char *key;
    const json_t *id;
    json_object_foreach((json_t *)keys, key, id) {
        if (strncmp(key, tree, strlen(tree)) == 0 || json_find(covering, NULL, key))
            return json_string_value(id);
    }
    return NULL;
}

/* Likewise among all the user's jobs; `id` is left empty when there is none. */
static bool find_holder(const struct storage *storage, int64_t owner, const json_t *covering,
                        const char *tree, char id[JOB_ID_SIZE], struct error *err) {
    SCOPED struct scope scope = {0};
    const char *holder = NULL, *list = json_write(&scope, covering, err);
    for (const struct claim *claim = *storage->claims; claim && !holder; claim = claim->next)
        holder = claim->owner == owner ? holder_among(claim->keys, covering, tree) : NULL;
    if (!list)
        return false;
    /* '0' follows '/'. */
    STATEMENT_IN_USE sqlite3_stmt *row = DATABASE_QUERY(
        storage->queue->database, err,
        "SELECT id FROM jobs WHERE number = coalesce("
        " (SELECT job FROM holds WHERE owner = ?1 AND key IN (SELECT value FROM json_each(?2))),"
        " (SELECT job FROM holds WHERE owner = ?1 AND key >= ?3 AND key < rtrim(?3, '/') || '0'))",
        INTEGER(owner), TEXT(list), TEXT(tree));
    enum step step = database_step(row, err);
    if (step == STEP_ROW)
        holder = database_text(row, 0);
    (void)snprintf(id, JOB_ID_SIZE, "%s", holder ? holder : "");
    return step != STEP_FAILED;
}

static bool check_not_growing(const struct storage *storage, int64_t owner, const struct name *folder,
                              struct error *err) {
    JSON_SCOPED json_t *none = json_array();
    char other[JOB_ID_SIZE];
    return find_holder(storage, owner, none, adding_key(folder, folder->length).text, other, err) &&
           (!*other || FAIL(err, ERROR_CONFLICT, NULL,
                            "%s cannot be read yet: job %s will save into it. Wait for that job, or take its "
                            "output as /jobs/%s/results/OUTPUT.",
                            folder->text, other, other));
}

bool holds_add_input(const struct storage *storage, int64_t owner, const char *address, const char *id,
                     json_t *keys, struct error *err) {
    struct name name;
    if (!examine(storage, owner, address, &name, err) ||
        (name.is_folder && !check_not_growing(storage, owner, &name, err)))
        return false;
    const char *dot = strrchr(name.text + name.folder_length, '.');
    int stem = dot && dot > name.text + name.folder_length ? (int)(dot - name.text) : name.length;
    json_put(keys, (name.is_folder ? tree_key(&name, name.length) : stem_key(&name, stem)).text,
             json_string(id));
    if (has_ending(&name, ".txt") || has_ending(&name, ".xml") || has_ending(&name, ".json"))
        json_put(keys, stem_key(&name, name.folder_length).text, json_string(id));
    return true;
}

static bool check_not_read(const struct storage *storage, int64_t owner, const struct name *output,
                           struct error *err) {
    JSON_SCOPED json_t *folders = covering_keys(output);
    char other[JOB_ID_SIZE];
    return find_holder(storage, owner, folders, tree_key(output, output->length).text, other, err) &&
           (!*other ||
            FAIL(err, ERROR_CONFLICT, "run.save_to",
                 "%s cannot be saved: job %s needs a folder around it as it is. Wait for that job, "
                 "or save elsewhere.",
                 output->text, other));
}

bool holds_add_output(const struct storage *storage, int64_t owner, const char *address, const char *id,
                      const json_t *earlier, json_t *keys, struct error *err) {
    JSON_SCOPED json_t *none = json_array();
    struct name name;
    char other[JOB_ID_SIZE];
    /* A job saves before it lets go, so looking at the disk last misses neither. */
    if (!examine(storage, owner, address, &name, err) ||
        !find_holder(storage, owner, none, tree_key(&name, name.length).text, other, err) ||
        !examine(storage, owner, address, &name, err))
        return FAIL(err, err->kind, "run.save_to", "%s", err->detail);
    if (name.under_file)
        return FAIL(err, ERROR_CONFLICT, "run.save_to",
                    "%s cannot be saved: a part of that path is not a folder.", address);
    if (name.exists)
        return FAIL(err, ERROR_CONFLICT, "run.save_to",
                    "%s already exists, and a job never overwrites. Give each job its own folder, or delete "
                    "the file.",
                    address);
    struct key key = tree_key(&name, name.length);
    if (*other || json_object_get(earlier, key.text))
        return FAIL(err, ERROR_CONFLICT, "run.save_to",
                    "%s is to be saved by %s%s. Give each job its own folder.", address,
                    *other ? "job " : "another step of this request", other);
    json_put(keys, key.text, json_string(id));
    json_put(keys, adding_key(&name, name.folder_length - 1).text, json_string(id));
    return check_not_read(storage, owner, &name, err);
}

static void enlist(const struct storage *storage, struct claim *claim) {
    claim->link = storage->claims;
    claim->next = *claim->link;
    if (claim->next)
        claim->next->link = &claim->next;
    *claim->link = claim;
}

void holds_release(void *context) {
    struct claim *claim = context;
    if (!claim->link)
        return;
    *claim->link = claim->next;
    if (claim->next)
        claim->next->link = claim->link;
    claim->link = NULL;
}

bool holds_claim_keys(const struct storage *storage, int64_t owner, const json_t *keys, struct claim *claim,
                      struct error *err) {
    for (const struct claim *change = *storage->claims; change; change = change->next) {
        struct name name;
        if (change->owner != owner || !change->address)
            continue;
        if (!examine(storage, owner, change->address, &name, err))
            return false;
        name.exists = change->replaces && (change->existed || name.exists);
        JSON_SCOPED json_t *covering = covering_keys(&name);
        if (holder_among(keys, covering, tree_key(&name, name.length).text))
            return FAIL(err, ERROR_CONFLICT, NULL,
                        "%s is being changed by another request. Send the job again once that has its reply.",
                        name.text);
    }
    *claim = (struct claim){.owner = owner, .keys = keys};
    enlist(storage, claim);
    return true;
}

bool holds_check(const struct storage *storage, int64_t owner, const char *address, bool adding,
                 struct error *held, struct error *err) {
    struct name name;
    char id[JOB_ID_SIZE];
    if (!examine(storage, owner, address, &name, err))
        return false;
    JSON_SCOPED json_t *covering = covering_keys(&name);
    if (!find_holder(storage, owner, covering, tree_key(&name, name.length).text, id, err))
        return false;
    *held = (struct error){0};
    if (!*id || (!name.exists && !adding))
        return true;
    error_set(name.exists ? held : err, ERROR_CONFLICT, NULL,
              "%s cannot be %s: job %s needs it, or its folder, as it is. Wait for the job, or cancel it.",
              name.text, name.exists ? "changed" : "added", id);
    return name.exists;
}

void holds_claim_file(const struct storage *storage, int64_t owner, const char *address, bool replaces,
                      struct claim *claim) {
    struct name name;
    bool existed = !examine(storage, owner, address, &name, &(struct error){0}) || name.exists;
    *claim = (struct claim){.owner = owner, .address = address, .replaces = replaces, .existed = existed};
    enlist(storage, claim);
}
