/* NumPy's .npy: a signature, a version, the header's length, a Python dictionary, and the samples. */
#include "workers/formats/readers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { HEADER_MAX_BYTES = 4096, MAX_RANK = 3 };

/* Where the value of a key begins, or an empty string. */
static const char *value_of(const char *header, const char *key) {
    const char *at = strstr(header, key);
    if (!at)
        return "";
    at += strlen(key);
    at += strspn(at, "'\"");
    return at + strspn(at, ": ");
}

/* `descr` is such as '<u2', with its quotes. */
static bool parse_type(const char *descr, enum sample_type *type, bool *swapped) {
    static const struct {
        char code[3];
        enum sample_type type;
    } types[] = {{"b1", SAMPLE_U8},  {"u1", SAMPLE_U8},  {"i1", SAMPLE_I8},  {"u2", SAMPLE_U16},
                 {"i2", SAMPLE_I16}, {"u4", SAMPLE_U32}, {"i4", SAMPLE_I32}, {"u8", SAMPLE_U64},
                 {"i8", SAMPLE_I64}, {"f4", SAMPLE_F32}, {"f8", SAMPLE_F64}};
    if (strnlen(descr, 5) < 5 || !strchr("'\"", descr[0]) || !strchr("<>|=", descr[1]) ||
        descr[4] != descr[0])
        return false;
    *swapped = descr[1] == (HOST_IS_BIG_ENDIAN ? '<' : '>');
    for (int i = 0; i < COUNT_OF(types); i++)
        if (strncmp(descr + 2, types[i].code, 2) == 0) {
            *type = types[i].type;
            return true;
        }
    return false;
}

/* Returns the rank, which may pass MAX_RANK, or -1. */
static int parse_shape(const char *text, int64_t shape[MAX_RANK]) {
    if (*text++ != '(')
        return -1;
    int rank = 0;
    for (char *end; isdigit((unsigned char)*text); rank++) {
        int64_t length = strtoll(text, &end, 10);
        if (rank < MAX_RANK)
            shape[rank] = length;
        text = end + strspn(end, "L, ");
    }
    return *text == ')' ? rank : -1;
}

static bool damaged(const struct file *file, struct error *err) {
    return FAIL(err, ERROR_FILE, file->field, "%s has a damaged .npy header. Save it again with numpy.save.",
                file->address);
}

/* Reads the dictionary, and returns where the samples begin, or 0. */
static int64_t read_header(const struct file *file, int descriptor, char header[HEADER_MAX_BYTES],
                           struct error *err) {
    uint8_t start[12];
    if (!blocks_read_stored(file, descriptor, start, sizeof start, 0, 1, err))
        return 0;
    int version = start[6], begin = version == 1 ? 10 : 12;
    int64_t length = 0;
    for (int i = begin - 1; i >= 8; i--)
        length = length << 8 | start[i];
    if (version < 1 || version > 3 || (length >= HEADER_MAX_BYTES))
        return damaged(file, err);
    header[length] = '\0';
    return blocks_read_stored(file, descriptor, header, length, (uint64_t)begin, 1, err) ? begin + length : 0;
}

/* As rasterio and PyTorch hold an image: a few planes, or square ones, too wide to be a usual list of bands.
 */
static bool looks_bands_first(const int64_t shape[MAX_RANK]) {
    enum { FEW_BANDS = 16, LEAST_SIDE = 64 };
    return LESSER(shape[1], shape[2]) >= LEAST_SIDE && shape[0] != shape[1] &&
           (shape[0] <= FEW_BANDS || shape[1] == shape[2]);
}

bool npy_open(struct scope *scope, struct raster *raster, enum band_place place, struct error *err) {
    const struct file *file = &raster->file;
    char header[HEADER_MAX_BYTES];
    int64_t size, shape[MAX_RANK] = {1, 1, 1};
    int descriptor = file_open(scope, file, &size, err);
    int64_t offset = descriptor < 0 ? 0 : read_header(file, descriptor, header, err);
    if (!offset)
        return false;
    const char *descr = value_of(header, "descr"), *order = value_of(header, "fortran_order");
    bool fortran = strncmp(order, "True", 4) == 0, swapped;
    int rank = parse_shape(value_of(header, "shape"), shape);
    enum sample_type type;
    if (rank < 0 || !*descr || (!fortran && strncmp(order, "False", 5) != 0))
        return damaged(file, err);
    if (!parse_type(descr, &type, &swapped))
        return FAIL(err, ERROR_FILE, file->field,
                    "%s holds values of type %.*s. Save it as integers, booleans, float32 or float64.",
                    file->address, (int)LESSER(strcspn(descr, ",}"), 20), descr);
    if (rank < 2 || rank > MAX_RANK)
        return FAIL(err, ERROR_FILE, file->field,
                    "%s is a %d-dimensional array. Save it as rows x columns, or rows x columns x bands.",
                    file->address, rank);
    struct band_tables tables;
    struct array array = {.source = {descriptor, (uint64_t)offset, .swapped = swapped}};
    array_order(&array, place == BANDS_UNSTATED || rank == 2 ? BANDS_LAST : place, fortran);
    const int64_t lengths[] = {shape[fortran ? 2 : 0], shape[1], shape[fortran ? 0 : 2]};
    raster->format = "NumPy";
    if (place == BANDS_UNSTATED && looks_bands_first(shape) &&
        !(raster->warning =
              scope_printf(scope, err,
                           "%s was read as %lld rows, %lld columns and %lld bands. If its bands come first, "
                           "add #bands_first to the address; #bands_last confirms this reading.",
                           file->address, (long long)shape[0], (long long)shape[1], (long long)shape[2])))
        return false;
    return array_set_shape(scope, raster, &array, lengths, type, &tables, err) &&
           file_check_length(file, size, offset + raster_bytes(raster), err) &&
           array_attach(scope, raster, &array, err);
}
