#include "workers/processes/common/pairing.h"

#include "base/common.h"
#include "workers/formats/labels.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

struct member {
    struct file file;
    const char *name;
    int length;     /* without the extension */
    int begin, end; /* of the part that tells it from the others */
};

struct members {
    struct member *items;
    int count;
};

static bool cuts_number(const struct member *member, int at) {
    return at > 0 && at < member->length && isdigit((unsigned char)member->name[at - 1]) &&
           isdigit((unsigned char)member->name[at]);
}

static void trim_common_parts(struct members *members) {
    struct member *first = members->items, *end = first + members->count;
    int prefix = first->length, suffix = first->length;
    for (const struct member *member = first; member < end; member++)
        for (prefix = LESSER(prefix, member->length); memcmp(member->name, first->name, prefix) != 0;)
            prefix--;
    for (const struct member *member = first; member < end; member++)
        while (cuts_number(member, prefix))
            prefix--;
    for (const struct member *member = first; member < end; member++)
        for (suffix = LESSER(suffix, member->length - prefix);
             memcmp(member->name + member->length - suffix, first->name + first->length - suffix, suffix) !=
             0;)
            suffix--;
    for (const struct member *member = first; member < end; member++)
        while (suffix && cuts_number(member, member->length - suffix))
            suffix--;
    for (struct member *member = first; member < end; member++) {
        member->begin = prefix;
        member->end = member->length - suffix;
    }
}

static int by_key(const void *left, const void *right) {
    const struct member *a = left, *b = right;
    int order = memcmp(a->name + a->begin, b->name + b->begin, LESSER(a->end - a->begin, b->end - b->begin));
    return order ? order : (a->end - a->begin) - (b->end - b->begin);
}

static bool list_members(struct scope *scope, const struct file *file, bool are_labels,
                         struct members *members, struct error *err) {
    struct file only = *file;
    const char *name = file_name(file->members ? file->members : file);
    struct folder folder = {&only, &name, .count = 1};
    if (file_is_folder(file) && !(are_labels ? labels_list : folder_list_rasters)(scope, file, &folder, err))
        return false;
    if (!folder.count)
        return FAIL(err, ERROR_INPUT, file->field, "%s holds no raster.", file->address);
    *members = (struct members){SCOPE_NEW(scope, struct member, folder.count, err), folder.count};
    if (!members->items)
        return false;
    for (int i = 0; i < folder.count; i++) {
        int length = (int)(strlen(folder.names[i]) - strlen(name_extension(folder.names[i])));
        members->items[i] = (struct member){folder.files[i], folder.names[i], length, 0, length};
    }
    return true;
}

static bool check_partners(const struct members *images, const struct members *labels, struct error *err) {
    const char *field = labels->items->file.field;
    for (int i = 0; i < GREATER(images->count, labels->count); i++) {
        int order = i == images->count   ? 1
                    : i == labels->count ? -1
                                         : by_key(&images->items[i], &labels->items[i]);
        if (order)
            return FAIL(err, ERROR_INPUT, field,
                        "%s has no %s of a matching name, among %d images and %d label files. Name each "
                        "image and its labels alike, or give two lists.",
                        (order < 0 ? images : labels)->items[i].file.address, order < 0 ? "labels" : "image",
                        images->count, labels->count);
        if (i && by_key(&images->items[i - 1], &images->items[i]) == 0)
            return FAIL(err, ERROR_INPUT, field,
                        "%s and %s differ only in their extensions. Rename one, or give two lists.",
                        images->items[i - 1].file.address, images->items[i].file.address);
    }
    return true;
}

/* Sorts both into pairs. */
static bool match_members(struct members *images, struct members *labels, struct error *err) {
    /* Unequal folders are sure to fail, and whole names then point best at the odd one out. */
    if (images->count == labels->count) {
        trim_common_parts(images);
        trim_common_parts(labels);
    }
    qsort(images->items, images->count, sizeof *images->items, by_key);
    qsort(labels->items, labels->count, sizeof *labels->items, by_key);
    return check_partners(images, labels, err);
}

bool pairing_match(struct scope *scope, const struct list *images, const struct list *labels,
                   struct pairs *pairs, struct error *err) {
    const struct file *image_files = images->items, *label_files = labels->items;
    struct members *members = SCOPE_NEW(scope, struct members, (size_t)images->count + labels->count, err);
    if (!members)
        return false;
    struct members *partners = members + images->count;
    for (int i = 0; i < labels->count; i++)
        if (!list_members(scope, &label_files[i], true, &partners[i], err))
            return false;
    bool for_all = labels->count == 1 && partners->count == 1 && labels_are_shapes(&partners->items->file);
    if (!for_all && images->count != labels->count)
        return FAIL(err, ERROR_INPUT, label_files->field,
                    "`%s` lists %d and `%s` lists %d. Give one label file for each image, in the same order.",
                    image_files->field, images->count, label_files->field, labels->count);
    int count = 0;
    for (int i = 0; i < images->count; i++) {
        if (!list_members(scope, &image_files[i], false, &members[i], err) ||
            (!for_all && !match_members(&members[i], &partners[i], err)))
            return false;
        count += members[i].count;
    }
    *pairs = (struct pairs){SCOPE_NEW(scope, struct pair, count, err), 0};
    for (int i = 0; pairs->items && i < images->count; i++)
        for (int j = 0; j < members[i].count; j++) {
            const struct member *image = &members[i].items[j];
            const char *name = images->count > 1
                                   ? scope_printf(scope, err, "%d_%.*s", i + 1, image->length, image->name)
                                   : scope_printf(scope, err, "%.*s", image->length, image->name);
            if (!name)
                return false;
            pairs->items[pairs->count++] =
                (struct pair){image->file, (for_all ? partners->items : &partners[i].items[j])->file, name,
                              for_all && count > 1};
        }
    return pairs->items;
}
