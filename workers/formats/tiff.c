/* The pixels of ordinary TIFFs. GDAL would split each block into bands and pass it through its cache;
 * libtiff, which GDAL itself uses, decodes a block straight into the strip, and uncompressed blocks need only
 * be read. */
#include "workers/formats/gdal_support.h"
#include "workers/formats/readers.h"

#include <cpl_vsi.h>
#include <stdlib.h>
#include <string.h>
#include <tiffio.h>

#define MAX_BLOCKS (1 << 24)
enum { WORTH_A_READ_BYTES = 8 << 10 }; /* smaller stored blocks go through libtiff's buffered stream */

struct layout {
    struct block_grid stored, groups; /* the file's blocks, and those that we decode, each one or several */
};

struct decoder {
    const struct raster *raster;
    const struct layout *layout;
    char *tile; /* where a group is several tiles wide, room for one */
    VSILFILE *stream;
    TIFF *tiff;
    uint64_t size;
    char complaint[200];
};

static tmsize_t stream_read(thandle_t decoder, void *to, tmsize_t bytes) {
    return (tmsize_t)VSIFReadL(to, 1, (size_t)bytes, ((struct decoder *)decoder)->stream);
}

static toff_t stream_seek(thandle_t handle, toff_t offset, int whence) {
    VSILFILE *stream = ((struct decoder *)handle)->stream;
    return VSIFSeekL(stream, offset, whence) == 0 ? VSIFTellL(stream) : (toff_t)-1;
}

static toff_t stream_size(thandle_t decoder) {
    return ((struct decoder *)decoder)->size;
}

static int stream_close(thandle_t decoder) {
    (void)decoder;
    return 0;
}

/* With no decoder, for warnings, it only keeps libtiff quiet. */
__attribute__((format(printf, 4, 0))) static int note_complaint(TIFF *tiff, void *object, const char *module,
                                                                const char *format, va_list arguments) {
    struct decoder *decoder = object;
    (void)tiff;
    (void)module;
    if (decoder && !*decoder->complaint)
        (void)vsnprintf(decoder->complaint, sizeof decoder->complaint, format, arguments);
    return true;
}

static bool damaged(const struct decoder *decoder, struct error *err) {
    return library_fail(err, ERROR_FILE, &decoder->raster->file, "is damaged or cut short",
                        decoder->complaint);
}

static void close_decoder(void *object) {
    struct decoder *decoder = object;
    if (decoder->tiff)
        TIFFClose(decoder->tiff);
    if (decoder->stream)
        (void)VSIFCloseL(decoder->stream);
    free(decoder->tile);
    free(decoder);
}

static void *open_decoder(const struct raster *raster, void *context, struct error *err) {
    struct decoder *decoder = calloc(1, sizeof *decoder);
    TIFFOpenOptions *options = decoder ? TIFFOpenOptionsAlloc() : NULL;
    if (!options) {
        free(decoder);
        return FAIL_NULL(err, ERROR_MEMORY, NULL, "The server has no memory left to read %s.",
                         raster->file.address);
    }
    TIFFOpenOptionsSetErrorHandlerExtR(options, note_complaint, decoder);
    TIFFOpenOptionsSetWarningHandlerExtR(options, note_complaint, NULL);
    decoder->raster = raster;
    decoder->layout = context;
    if ((decoder->stream = VSIFOpenL(raster->file.path, "rb"))) {
        decoder->size = stream_seek(decoder, 0, SEEK_END);
        (void)stream_seek(decoder, 0, SEEK_SET);
        /* No mapping, and block offsets loaded on demand. libtiff insists on a writer, but never calls it. */
        decoder->tiff = TIFFClientOpenExt("TIFF", "rmO", decoder, stream_read, stream_read, stream_seek,
                                          stream_close, stream_size, NULL, NULL, options);
    }
    TIFFOpenOptionsFree(options);
    if (decoder->tiff)
        return decoder;
    (void)damaged(decoder, err);
    close_decoder(decoder);
    return NULL;
}

static int64_t block_pitch(TIFF *tiff) {
    return TIFFIsTiled(tiff) ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff);
}

static bool decode_one(struct decoder *decoder, int64_t index, void *samples, int64_t bytes,
                       struct error *err) {
    *decoder->complaint = '\0';
    tmsize_t decoded = (TIFFIsTiled(decoder->tiff) ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(
        decoder->tiff, (uint32_t)index, samples, bytes);
    return decoded == bytes || damaged(decoder, err);
}

static bool decode(void *object, const struct block *group, void *samples, struct error *err) {
    struct decoder *decoder = object;
    const struct block_grid *stored = &decoder->layout->stored;
    int64_t pitch = block_pitch(decoder->tiff), across = decoder->layout->groups.width / stored->width;
    if (across > 1 && !decoder->tile && !(decoder->tile = malloc((size_t)(pitch * stored->height))))
        return FAIL(err, ERROR_MEMORY, NULL, "The server has no memory left to read %s.",
                    decoder->raster->file.address);
    for (int64_t y = 0; y * stored->height < group->rows; y++) {
        struct block first = block_at(decoder->raster, stored, group->plane, group->column / stored->width,
                                      group->row / stored->height + y);
        char *to = (char *)samples + y * stored->height * across * pitch;
        for (int64_t x = 0; x * stored->width < group->width; x++) {
            if (!decode_one(decoder, first.index + x, across > 1 ? decoder->tile : to, first.rows * pitch,
                            err))
                return false;
            for (int64_t row = 0; across > 1 && row < first.rows; row++)
                memcpy(to + (row * across + x) * pitch, decoder->tile + row * pitch, (size_t)pitch);
        }
    }
    return true;
}

static int short_tag(TIFF *tiff, uint32_t tag) {
    uint16_t value = 0;
    (void)TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

static int64_t long_tag(TIFF *tiff, uint32_t tag) {
    uint32_t value = 0;
    (void)TIFFGetFieldDefaulted(tiff, tag, &value);
    return value;
}

/* Whether libtiff's samples are the ones that GDAL describes. */
static bool is_ordinary(TIFF *tiff, const struct raster *raster) {
    int compression = short_tag(tiff, TIFFTAG_COMPRESSION);
    bool planar = short_tag(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE || raster->bands == 1;
    return short_tag(tiff, TIFFTAG_BITSPERSAMPLE) == 8 * sample_size(raster->type) &&
           short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL) == raster->bands &&
           long_tag(tiff, TIFFTAG_IMAGEWIDTH) == raster->width &&
           long_tag(tiff, TIFFTAG_IMAGELENGTH) == raster->height &&
           short_tag(tiff, TIFFTAG_PHOTOMETRIC) <= PHOTOMETRIC_PALETTE &&
           short_tag(tiff, TIFFTAG_FILLORDER) == FILLORDER_MSB2LSB &&
           planar == (raster->interleave == INTERLEAVE_BSQ) && compression != COMPRESSION_JPEG &&
           compression != COMPRESSION_OJPEG && TIFFIsCODECConfigured((uint16_t)compression);
}

struct survey {
    uint64_t *offsets;
    bool sparse;     /* some blocks are left out, and stand for no-data */
    bool whole;      /* every block has room for its rows uncompressed */
    bool contiguous; /* so, and the blocks follow each other */
};

/* Finds where the blocks lie, and refuses a file that ends before they do. */
static bool survey_blocks(struct scope *scope, struct decoder *decoder, const struct block_grid *grid,
                          struct survey *survey, struct error *err) {
    const struct raster *raster = decoder->raster;
    int64_t across = DIVIDE_UP(raster->width, grid->width), down = DIVIDE_UP(raster->height, grid->height);
    int64_t count = across * down * (raster->interleave == INTERLEAVE_BSQ ? raster->bands : 1);
    if (count > MAX_BLOCKS)
        return FAIL(err, ERROR_TOO_LARGE, raster->file.field,
                    "%s has more than %d blocks. Save it with larger ones.", raster->file.address,
                    MAX_BLOCKS);
    *survey = (struct survey){SCOPE_NEW(scope, uint64_t, (size_t)count, err), false, true,
                              grid->width == raster->width};
    if (!survey->offsets)
        return false;
    uint64_t pitch = (uint64_t)block_pitch(decoder->tiff), next = 0;
    for (uint32_t i = 0; i < count; i++) {
        int offset_failed, length_failed;
        uint64_t offset = survey->offsets[i] = TIFFGetStrileOffsetWithErr(decoder->tiff, i, &offset_failed);
        uint64_t length = TIFFGetStrileByteCountWithErr(decoder->tiff, i, &length_failed);
        if (offset_failed || length_failed || offset > decoder->size || length > decoder->size - offset)
            return damaged(decoder, err);
        uint64_t rows = (uint64_t)LESSER(grid->height, raster->height - i / across % down * grid->height);
        survey->sparse |= length == 0;
        survey->whole &= length / rows >= pitch;
        survey->contiguous &= i == 0 || offset == next;
        next = offset + rows * pitch;
    }
    return true;
}

static bool attach_decoder(struct scope *scope, struct raster *raster, const struct block_grid *stored,
                           struct error *err) {
    static const struct codec codec = {open_decoder, close_decoder, decode};
    struct layout *layout = SCOPE_NEW(scope, struct layout, 1, err);
    if (!layout)
        return false;
    *layout = (struct layout){*stored, blocks_group(raster, stored->width, stored->height)};
    layout->groups.codec = &codec;
    layout->groups.context = layout;
    return blocks_attach(scope, raster, &layout->groups, err);
}

bool tiff_attach(struct scope *scope, struct raster *raster, struct error *err) {
    SCOPED struct scope local = {0};
    struct decoder *decoder = open_decoder(raster, NULL, err);
    if (!decoder || !scope_defer(&local, close_decoder, decoder, err))
        return false;
    TIFF *tiff = decoder->tiff;
    if (!is_ordinary(tiff, raster))
        return true;
    struct block_grid grid = {.width = raster->width,
                              .height = LESSER(long_tag(tiff, TIFFTAG_ROWSPERSTRIP), raster->height)};
    if (TIFFIsTiled(tiff))
        grid = (struct block_grid){.width = long_tag(tiff, TIFFTAG_TILEWIDTH),
                                   .height = long_tag(tiff, TIFFTAG_TILELENGTH)};
    struct survey survey = {0};
    if (!(grid.width && grid.height ? survey_blocks(scope, decoder, &grid, &survey, err)
                                    : damaged(decoder, err)))
        return false;
    if (survey.sparse)
        return true;
    bool stored = short_tag(tiff, TIFFTAG_COMPRESSION) == COMPRESSION_NONE;
    if (stored && !survey.whole)
        return damaged(decoder, err);
    bool scattered =
        !survey.contiguous && (double)block_pitch(tiff) * (double)grid.height < WORTH_A_READ_BYTES;
    if (!stored || scattered || file_is_virtual(&raster->file))
        return attach_decoder(scope, raster, &grid, err);
    int64_t size;
    grid.offsets = survey.offsets;
    grid.swapped = TIFFIsByteSwapped(tiff);
    if ((grid.descriptor = file_open(scope, &raster->file, &size, err)) < 0)
        return false;
    return survey.contiguous
               ? blocks_attach_dense(scope, raster, grid.descriptor, grid.offsets[0], grid.swapped, err)
               : blocks_attach(scope, raster, &grid, err);
}
