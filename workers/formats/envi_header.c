/* Parses ENVI headers. GDAL's parser is not used: it reads a bad number as zero and a short file as zeros. */
#include "workers/formats/envi_header.h"

#include "workers/formats/folder.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BLANKS " \t\r\n"
#define LINE_ENDS "\r\n"
enum { HEADER_MAX_BYTES = 4 << 20 };

struct envi_entry {
    struct envi_entry *previous;
    const char *key, *value;
};

static char *trim(char *text) {
    text += strspn(text, BLANKS);
    for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]); length--)
        text[length - 1] = '\0';
    return text;
}

static char *normal_key(char *key) {
    char *end = key;
    for (const char *from = key; *from; from++)
        if (!strchr(BLANKS "_", *from))
            *end++ = (char)tolower((unsigned char)*from);
        else if (end > key && end[-1] != ' ')
            *end++ = ' ';
    *end = '\0';
    return trim(key);
}

/* A header that states its layout twice, in two ways, cannot be trusted on either. */
static bool check_repeats(const struct envi_header *header, struct error *err) {
    static const char *const keys[] = {"samples",    "lines",      "bands",        "data type",
                                       "interleave", "byte order", "header offset"};
    for (int i = 0; i < COUNT_OF(keys); i++) {
        const char *value = envi_text(header, keys[i]);
        for (const struct envi_entry *entry = header->last; value && entry; entry = entry->previous)
            if (strcmp(entry->key, keys[i]) == 0 && strcasecmp(entry->value, value) != 0)
                return FAIL(err, ERROR_FILE, header->file.field,
                            "%s gives \"%s\" twice, as %.20s and %.20s. Remove the wrong line.",
                            header->file.address, keys[i], entry->value, value);
    }
    return true;
}

bool envi_header_read(struct scope *scope, const struct file *file, struct envi_header *header,
                      struct error *err) {
    *header = (struct envi_header){.file = *file};
    char *text = file_read_all(scope, file, HEADER_MAX_BYTES, NULL, err);
    if (!text)
        return false;
    if (!strstr(text, "ENVI") && !strchr(text, '='))
        return FAIL(err, ERROR_FILE, file->field,
                    "%s is not an ENVI header. If it is ESRI's, convert the raster to GeoTIFF or ENVI.",
                    file->address);
    for (char *line = text, *end; *(line += strspn(line, BLANKS)); line = end) {
        end = line + strcspn(line, "=" LINE_ENDS);
        if (*line == ';' || *end != '=') {
            end = line + strcspn(line, LINE_ENDS);
            continue;
        }
        *end++ = '\0';
        const char *key = normal_key(line);
        char *value = end + strspn(end, BLANKS);
        if (*value == '{') {
            end = strchr(++value, '}');
            /* A lost brace would swallow the keys that follow, up to the end of the next list. */
            if (!end || (strcmp(key, "description") != 0 && memchr(value, '{', (size_t)(end - value)) &&
                         memchr(value, '\n', (size_t)(end - value))))
                return FAIL(err, ERROR_FILE, file->field,
                            "In %s, the list of \"%.40s\" has no closing brace.", file->address, key);
        } else {
            value = end;
            end += strcspn(end, LINE_ENDS);
        }
        if (*end)
            *end++ = '\0';
        struct envi_entry *entry = SCOPE_NEW(scope, struct envi_entry, 1, err);
        if (!entry)
            return false;
        *entry = (struct envi_entry){header->last, key, trim(value)};
        header->last = entry;
    }
    return check_repeats(header, err);
}

const char *envi_text(const struct envi_header *header, const char *key) {
    for (const struct envi_entry *entry = header->last; entry; entry = entry->previous)
        if (strcmp(entry->key, key) == 0)
            return *entry->value ? entry->value : NULL;
    return NULL;
}

bool envi_numbers(const struct envi_header *header, const char *key, double *numbers, int count,
                  struct error *err) {
    const struct file *file = &header->file;
    const char *text = envi_text(header, key);
    if (!text)
        return true;
    int found = 0;
    for (char *end; *(text += strspn(text, BLANKS ",")); text = end, found++) {
        double number = strtod(text, &end);
        if (end == text || !strchr(BLANKS ",", *end))
            return FAIL(err, ERROR_FILE, file->field, "In %s, \"%s\" holds \"%.*s\", which is not a number.",
                        file->address, key, (int)LESSER(strcspn(text, BLANKS ","), 40), text);
        if (found < count)
            numbers[found] = number;
    }
    return found == count || FAIL(err, ERROR_FILE, file->field, "In %s, \"%s\" has %d values, and needs %d.",
                                  file->address, key, found, count);
}

bool envi_integer(const struct envi_header *header, const char *key, int64_t *value, struct error *err) {
    double number = 0;
    if (!envi_text(header, key))
        return true;
    if (!envi_numbers(header, key, &number, 1, err))
        return false;
    if (!(number >= 0 && number <= 1e15) || number > floor(number))
        return FAIL(err, ERROR_FILE, header->file.field,
                    "In %s, \"%s\" is %g, and must be a whole number from 0 up.", header->file.address, key,
                    number);
    *value = (int64_t)number;
    return true;
}

const char **envi_items(struct scope *scope, const struct envi_header *header, const char *key, int *count,
                        struct error *err) {
    const char *text = envi_text(header, key);
    size_t most = 1;
    for (const char *at = text; at && *at; at++)
        most += *at == ',';
    char *rest = text ? scope_printf(scope, err, "%s", text) : NULL;
    const char **items = rest || !text ? SCOPE_NEW(scope, const char *, most, err) : NULL;
    for (*count = 0; items && rest; ++*count) {
        char *item = trim(strsep(&rest, ","));
        items[*count] = *item ? item : NULL;
    }
    return items;
}
