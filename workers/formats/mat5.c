/* MATLAB files of versions 5 to 7: a header, then a chain of elements, each a variable that may be
 * compressed. A numeric variable holds its flags, its lengths, its name and its samples, each behind a tag of
 * type and size. The matio library is not used, because it reads a compressed variable only whole. */
#include "workers/formats/container.h"
#include "workers/formats/readers.h"

#include <isa-l/igzip_lib.h>
#include <string.h>

enum {
    FILE_HEADER_BYTES = 128,
    TAG_BYTES = 8,
    HEAD_BYTES = 512, /* enough for all that comes before the samples */
    INPUT_BYTES = 64 << 10,
    MOST_AXES = 32,
    DEFLATE_MAX_RATIO = 1032,
    TAG_MATRIX = 14,
    TAG_COMPRESSED = 15,
    FLAG_COMPLEX = 0x800,
    CLASS_CELL = 1,
    CLASS_STRUCT = 2,
    CLASS_DOUBLE = 6,
    NOTES_BYTES = 2048, /* a struct or cell array of no more is taken to hold no image */
};

struct matfile {
    const struct file *file;
    int descriptor;
    bool swapped;
};

struct element {
    int64_t offset, bytes; /* in the file, after its tag */
    bool compressed;
    int64_t head_bytes, sample_bytes; /* once it is inflated */
    enum sample_type stored_type;
};

struct inflater {
    struct matfile matfile;
    struct element element;
    struct inflate_state stream; /* ISA-L's, which is nearly twice as fast as zlib's */
    int64_t taken, given;
    bool ended;
    unsigned char input[INPUT_BYTES];
};

static bool damaged(const struct file *file, struct error *err) {
    return FAIL(err, ERROR_FILE, file->field, "%s is a damaged MATLAB file. Save or upload it again.",
                file->address);
}

static struct inflater *start_inflater(struct scope *scope, const struct matfile *matfile,
                                       const struct element *element, struct error *err) {
    struct inflater *inflater = SCOPE_NEW(scope, struct inflater, 1, err);
    if (!inflater)
        return NULL;
    isal_inflate_init(&inflater->stream);
    inflater->stream.crc_flag = ISAL_ZLIB;
    inflater->matfile = *matfile;
    inflater->element = *element;
    return inflater;
}

/* Gives up to `bytes`, which is fewer only at the end of the stream. Returns how many, or -1. */
static int64_t inflate_some(struct inflater *self, void *to, int64_t bytes, struct error *err) {
    struct inflate_state *stream = &self->stream;
    stream->next_out = to;
    stream->avail_out = (uint32_t)bytes;
    while (stream->avail_out && !self->ended) {
        int64_t next = LESSER(self->element.bytes - self->taken, INPUT_BYTES);
        if (!stream->avail_in && next > 0) {
            if (!blocks_read_stored(self->matfile.file, self->matfile.descriptor, self->input, next,
                                    (uint64_t)(self->element.offset + self->taken), 1, err))
                return -1;
            stream->next_in = self->input;
            stream->avail_in = (uint32_t)next;
            self->taken += next;
        }
        uint32_t room = stream->avail_out;
        if (isal_inflate(stream) != ISAL_DECOMP_OK)
            return damaged(self->matfile.file, err) - 1;
        /* Some versions of MATLAB leave out the end of the stream. */
        self->ended = stream->block_state == ISAL_BLOCK_FINISH || (next == 0 && stream->avail_out == room);
    }
    return bytes - stream->avail_out;
}

static bool inflate_exactly(struct inflater *self, void *to, int64_t bytes, struct error *err) {
    int64_t count = inflate_some(self, to, bytes, err);
    return count == bytes || (count >= 0 && damaged(self->matfile.file, err));
}

/* Only padding may be left. Where the stream has no end, and so no checksum, anything else is the one sign of
 * damage. */
static bool check_end(struct inflater *self, struct error *err) {
    char rest[HEAD_BYTES], padding[TAG_BYTES] = {0};
    int64_t count = inflate_some(self, rest, sizeof rest, err);
    int64_t size = self->element.head_bytes + self->element.sample_bytes;
    return count >= 0 && (self->stream.block_state == ISAL_BLOCK_FINISH ||
                          (count == ROUND_UP(size, TAG_BYTES) - size && memcmp(rest, padding, count) == 0) ||
                          damaged(self->matfile.file, err));
}

/* Slabs come in the order of the file. */
static bool read_slab(void *context, const struct slab *slab, void *to, struct error *err) {
    struct inflater *self = context;
    int size = sample_size(self->element.stored_type);
    int64_t bytes = slab->count[0] * slab->count[1] * slab->count[2] * size;
    char head[HEAD_BYTES];
    if ((!self->given && !inflate_exactly(self, head, self->element.head_bytes, err)) ||
        !inflate_exactly(self, to, bytes, err))
        return false;
    samples_swap(to, bytes, self->matfile.swapped ? size : 1);
    self->given += bytes;
    return self->given < self->element.sample_bytes || check_end(self, err);
}

static bool open_variable(struct scope *scope, const struct container *container,
                          const struct variable *variable, struct array_source *source,
                          enum sample_type *type, struct error *err) {
    const struct matfile *matfile = container->own;
    const struct element *element = variable->own;
    *type = element->stored_type;
    if (element->compressed) {
        *source =
            (struct array_source){.read = read_slab, start_inflater(scope, matfile, element, err), {1, 1, 1}};
        return source->context;
    }
    *source = (struct array_source){matfile->descriptor, (uint64_t)(element->offset + element->head_bytes),
                                    .swapped = matfile->swapped};
    return true;
}

/* The start of an element, with zeros after its end. */
struct head {
    unsigned char bytes[HEAD_BYTES];
    bool swapped;
    int64_t at;
};

struct part {
    uint32_t type;
    int64_t start, bytes;
};

static uint32_t word_at(const struct head *head, int64_t at) {
    uint32_t word = 0;
    if (at + (int64_t)sizeof word <= HEAD_BYTES)
        memcpy(&word, head->bytes + at, sizeof word);
    return head->swapped ? __builtin_bswap32(word) : word;
}

/* A part of up to four bytes shares one word with its size, and fills the other. */
static struct part next_part(struct head *head) {
    uint32_t first = word_at(head, head->at);
    struct part part = first >> 16 ? (struct part){first & 0xffff, head->at + 4, first >> 16}
                                   : (struct part){first, head->at + TAG_BYTES, word_at(head, head->at + 4)};
    head->at = ROUND_UP(part.start + part.bytes, TAG_BYTES);
    return part;
}

static bool find_stored_type(uint32_t tag, enum sample_type *type) {
    static const uint32_t tags[] = {
        [SAMPLE_I8] = 1,  [SAMPLE_U8] = 2,  [SAMPLE_I16] = 3, [SAMPLE_U16] = 4,  [SAMPLE_I32] = 5,
        [SAMPLE_U32] = 6, [SAMPLE_F32] = 7, [SAMPLE_F64] = 9, [SAMPLE_I64] = 12, [SAMPLE_U64] = 13};
    for (*type = SAMPLE_U8; *type <= SAMPLE_F64; ++*type)
        if (tags[*type] == tag)
            return true;
    return false;
}

/* A struct or cell array is not opened, so only its size can tell that it may hold a cube, which has at least
 * three bytes to a pixel. */
static bool add_collection(struct scope *scope, struct container *container, const struct head *head,
                           struct part name, const struct element *element, struct error *err) {
    int64_t bytes = element->compressed ? word_at(head, 4) : element->bytes;
    struct variable *variable =
        container_add(scope, container, (const char *)head->bytes + name.start, (size_t)name.bytes, err);
    if (variable && bytes > NOTES_BYTES) {
        variable->obstacle = "is a struct or cell array";
        variable->unread_samples = (double)bytes / 3;
    }
    return variable;
}

static bool add_variable(struct scope *scope, struct container *container, struct head *head,
                         struct element *element, struct error *err) {
    static const enum sample_type classes[] = {SAMPLE_F64, SAMPLE_F32, SAMPLE_I8,  SAMPLE_U8,  SAMPLE_I16,
                                               SAMPLE_U16, SAMPLE_I32, SAMPLE_U32, SAMPLE_I64, SAMPLE_U64};
    uint32_t flags = word_at(head, next_part(head).start);
    int class = (int)(flags & 0xff) - CLASS_DOUBLE;
    struct part axes = next_part(head), name = next_part(head), samples = next_part(head);
    int rank = (int)(axes.bytes / 4);
    if ((class == CLASS_CELL - CLASS_DOUBLE || class == CLASS_STRUCT - CLASS_DOUBLE) && name.bytes &&
        name.start + name.bytes <= HEAD_BYTES)
        return add_collection(scope, container, head, name, element, err);
    /* A variable with no name holds the workings of objects. */
    if (class < 0 || class >= COUNT_OF(classes) || rank > MOST_AXES || !name.bytes)
        return container_add(scope, container, "", 0, err);
    int64_t lengths[MOST_AXES];
    double count = 1;
    for (int i = 0; i < rank; i++)
        count *= (double)(lengths[rank - 1 - i] = word_at(head, axes.start + 4 * (int64_t)i));
    element->head_bytes = samples.start;
    element->sample_bytes = samples.bytes;
    int64_t room = element->bytes * (element->compressed ? DEFLATE_MAX_RATIO : 1);
    if (rank < 2 || samples.start > HEAD_BYTES || samples.start + samples.bytes > room ||
        !find_stored_type(samples.type, &element->stored_type) ||
        count * sample_size(element->stored_type) != (double)samples.bytes)
        return damaged(container->file, err);
    struct variable *variable =
        container_add(scope, container, (const char *)head->bytes + name.start, (size_t)name.bytes, err);
    if (!variable)
        return false;
    variable->own = element;
    if (flags & FLAG_COMPLEX)
        variable_set_obstacle(variable, "is complex", rank, lengths);
    else
        variable_set_shape(variable, classes[class], rank, lengths);
    return true;
}

static bool read_element(struct scope *scope, struct container *container, struct element *element,
                         struct error *err) {
    SCOPED struct scope local = {0};
    const struct matfile *matfile = container->own;
    /* A compressed element holds a plain one, tag and all. */
    struct head head = {.swapped = matfile->swapped, .at = element->compressed ? TAG_BYTES : 0};
    struct inflater *inflater = element->compressed ? start_inflater(&local, matfile, element, err) : NULL;
    bool read = element->compressed ? inflater && inflate_some(inflater, head.bytes, HEAD_BYTES, err) >= 0
                                    : blocks_read_stored(matfile->file, matfile->descriptor, head.bytes,
                                                         LESSER(element->bytes, HEAD_BYTES),
                                                         (uint64_t)element->offset, 1, err);
    return read && add_variable(scope, container, &head, element, err);
}

bool mat5_open(struct scope *scope, struct container *container, struct error *err) {
    const struct file *file = container->file;
    struct matfile *matfile = container->own = SCOPE_NEW(scope, struct matfile, 1, err);
    int64_t size = 0;
    uint16_t mark;
    int descriptor = matfile ? file_open(scope, file, &size, err) : -1;
    if (descriptor < 0 || !file_check_length(file, size, FILE_HEADER_BYTES, err) ||
        !blocks_read_stored(file, descriptor, &mark, sizeof mark, FILE_HEADER_BYTES - sizeof mark, 1, err))
        return false;
    *matfile = (struct matfile){file, descriptor, mark != ('M' << 8 | 'I')};
    container->format = "MATLAB";
    container->open = open_variable;
    uint32_t tag[2];
    for (int64_t at = FILE_HEADER_BYTES; at + TAG_BYTES <= size; at += TAG_BYTES + (int64_t)tag[1]) {
        struct element *element = SCOPE_NEW(scope, struct element, 1, err);
        if (!element || !blocks_read_stored(file, descriptor, tag, TAG_BYTES, (uint64_t)at,
                                            matfile->swapped ? 4 : 1, err))
            return false;
        if (!tag[0] && !tag[1] && container->count)
            break; /* padding */
        if (tag[0] != TAG_MATRIX && tag[0] != TAG_COMPRESSED)
            return damaged(file, err);
        *element = (struct element){at + TAG_BYTES, tag[1], .compressed = tag[0] == TAG_COMPRESSED};
        if (!file_check_length(file, size, element->offset + element->bytes, err) ||
            !read_element(scope, container, element, err))
            return false;
    }
    return true;
}
