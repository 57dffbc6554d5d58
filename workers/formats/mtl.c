/* Parses the three forms of an MTL file. */
#include "workers/formats/mtl.h"

#include "base/common.h"
#include "base/json.h"
#include "base/json_bounds.h"
#include "workers/formats/folder.h"

#include <cpl_error.h>
#include <cpl_minixml.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Real files have under 30 kB of text, or are padded to 64 kB, and hold some 400 keys, two groups deep. */
enum { MOST_BYTES = 1 << 20, MOST_ENTRIES = 4096, MOST_DEPTH = 8 };

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

static bool malformed(const struct mtl *mtl, const char *why, struct error *err) {
    return FAIL(err, ERROR_FILE, mtl->file.field,
                "%s is not a whole Landsat MTL file: %s. Use the file as the USGS supplies it.",
                mtl->file.address, why);
}

static char *trim(char *text) {
    static const char wrapping[] = " \t\r\n\"";
    text += strspn(text, wrapping);
    for (char *end = text + strlen(text); end > text && strchr(wrapping, end[-1]);)
        *--end = '\0';
    return text;
}

/* Copies both strings, and trims the value. */
static bool add(struct scope *scope, struct mtl *mtl, const char *key, const char *value, struct error *err) {
    if (mtl->count == MOST_ENTRIES)
        return FAIL(err, ERROR_TOO_LARGE, mtl->file.field,
                    "%s has more than %d keys, the limit for an MTL. Is it the right file?",
                    mtl->file.address, MOST_ENTRIES);
    char *copy = scope_printf(scope, err, "%s", value);
    struct mtl_entry *entry = &mtl->entries[mtl->count++];
    *entry = (struct mtl_entry){scope_printf(scope, err, "%s", key), copy ? trim(copy) : NULL};
    return entry->key && entry->value;
}

static bool parse_text(struct scope *scope, struct mtl *mtl, char *text, struct error *err) {
    int open_groups = 0;
    for (char *value = NULL; (value = strsep(&text, "\r\n"));) {
        const char *key = trim(strsep(&value, "="));
        if (strcmp(key, "GROUP") == 0)
            open_groups++;
        else if (strcmp(key, "END_GROUP") == 0)
            open_groups--;
        else if (value && !add(scope, mtl, key, value, err))
            return false;
    }
    return open_groups <= 0 || malformed(mtl, "it ends inside a GROUP", err);
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than MOST_DEPTH
static bool add_xml(struct scope *scope, struct mtl *mtl, const CPLXMLNode *node, int depth,
                    struct error *err) {
    for (; node && depth < MOST_DEPTH; node = node->psNext) {
        if (node->eType != CXT_Element)
            continue;
        const char *value = CPLGetXMLValue(node, NULL, NULL);
        if (value ? !add(scope, mtl, node->pszValue, value, err)
                  : !add_xml(scope, mtl, node->psChild, depth + 1, err))
            return false;
    }
    return true;
}

static bool parse_xml(struct scope *scope, struct mtl *mtl, const char *text, struct error *err) {
    CPLXMLNode *root = CPLParseXMLString(text);
    if (!root)
        return malformed(mtl, "its XML is malformed", err);
    bool added = add_xml(scope, mtl, root, 0, err);
    CPLDestroyXMLNode(root);
    return added;
}

/* The USGS writes numbers as strings, and older conversions as numbers. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than MOST_DEPTH
static bool add_json(struct scope *scope, struct mtl *mtl, json_t *group, int depth, struct error *err) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(group, key, value) {
        char number[32];
        (void)snprintf(number, sizeof number, "%.17g", json_number_value(value));
        const char *text = json_is_number(value) ? number : json_string_value(value);
        if (text ? !add(scope, mtl, key, text, err)
                 : depth < MOST_DEPTH && !add_json(scope, mtl, value, depth + 1, err))
            return false;
    }
    return true;
}

static bool parse_json(struct scope *scope, struct mtl *mtl, const char *text, struct error *err) {
    JSON_SCOPED json_t *root =
        json_within_bounds(text, strlen(text)) ? json_loads(text, JSON_REJECT_DUPLICATES, NULL) : NULL;
    return root ? add_json(scope, mtl, root, 0, err)
                : malformed(mtl, "its JSON is malformed or repeats a key", err);
}

bool mtl_read(struct scope *scope, const struct file *file, struct mtl *mtl, struct error *err) {
    size_t size = 0;
    char *text = file_read_all(scope, file, MOST_BYTES, &size, err);
    *mtl = (struct mtl){*file, .entries = SCOPE_NEW(scope, struct mtl_entry, MOST_ENTRIES, err)};
    if (!text || !mtl->entries)
        return false;
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    text += strspn(text, " \t\r\n");
    bool parsed = *text == '<'   ? parse_xml(scope, mtl, text, err)
                  : *text == '{' ? parse_json(scope, mtl, text, err)
                                 : parse_text(scope, mtl, text, err);
    return parsed && (mtl_text(mtl, "SPACECRAFT_ID") ||
                      malformed(mtl, "read as ASCII or UTF-8, it has no SPACECRAFT_ID", err));
}

const char *mtl_text(const struct mtl *mtl, const char *key) {
    for (int i = 0; i < mtl->count; i++)
        if (strcmp(mtl->entries[i].key, key) == 0)
            return mtl->entries[i].value;
    return NULL;
}

bool mtl_number(const struct mtl *mtl, const char *key, double *number, struct error *err) {
    *number = NAN;
    for (const struct mtl_entry *entry = mtl->entries; entry < mtl->entries + mtl->count; entry++) {
        if (strcmp(entry->key, key) != 0)
            continue;
        char *end = NULL;
        double value = strtod(entry->value, &end);
        if (end == entry->value || *end || !isfinite(value))
            return FAIL(err, ERROR_FILE, mtl->file.field, "In %s, %s is \"%.40s\", which is not a number.",
                        mtl->file.address, key, entry->value);
        if (!isnan(*number) && value != *number)
            return FAIL(err, ERROR_FILE, mtl->file.field,
                        "%s gives %s twice, as %.15g and %.15g. Remove the wrong line.", mtl->file.address,
                        key, *number, value);
        *number = value;
    }
    return true;
}
