/* JPEG chips, by libjpeg itself: GDAL would take a process-wide lock for every row. */
#include "workers/formats/chip_readers.h"
#include "workers/formats/gdal_support.h"

#include <setjmp.h>
#include <stdio.h>

#include <jerror.h>
#include <jpeglib.h>

struct decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    jmp_buf escape;
};

static void give_up(j_common_ptr jpeg) {
    longjmp(((struct decoder *)jpeg)->escape, 1);
}

/* libjpeg only warns of data that are corrupt or cut short, and makes up the missing pixels. */
static void heed_warning(j_common_ptr jpeg, int level) {
    if (level < 0 && jpeg->err->msg_code != JWRN_JFIF_MAJOR)
        give_up(jpeg);
}

static void release(void *decoder) {
    jpeg_destroy_decompress(decoder);
}

static bool decode(struct scope *scope, const struct file *file, struct jpeg_decompress_struct *jpeg,
                   struct chip *chip, struct error *err) {
    (void)jpeg_read_header(jpeg, TRUE);
    if (!chip_allocate(scope, file, jpeg->image_width, jpeg->image_height, chip, err))
        return false;
    jpeg->out_color_space = JCS_GRAYSCALE;
    (void)jpeg_start_decompress(jpeg);
    JSAMPLE samples[CHIP_MAX_SIDE], *row = samples;
    for (size_t y = 0; y < (size_t)chip->height; y++) {
        (void)jpeg_read_scanlines(jpeg, &row, 1);
        for (int x = 0; x < chip->width; x++)
            chip->pixels[y * chip->width + x] = samples[x];
    }
    return jpeg_finish_decompress(jpeg);
}

static bool decode_or_escape(struct scope *scope, const struct file *file, const char *bytes, size_t size,
                             struct decoder *decoder, struct chip *chip, struct error *err) {
    if (setjmp(decoder->escape)) {
        char reason[JMSG_LENGTH_MAX];
        decoder->errors.format_message((j_common_ptr)&decoder->jpeg, reason);
        return library_fail(err, ERROR_FILE, file, "is damaged or cut short", reason);
    }
    jpeg_create_decompress(&decoder->jpeg);
    jpeg_mem_src(&decoder->jpeg, (const unsigned char *)bytes, size);
    return decode(scope, file, &decoder->jpeg, chip, err);
}

bool jpeg_decode(struct scope *scope, const struct file *file, const char *bytes, size_t size,
                 struct chip *chip, struct error *err) {
    struct decoder *decoder = SCOPE_NEW(scope, struct decoder, 1, err);
    if (!decoder || !scope_defer(scope, release, decoder, err))
        return false;
    decoder->jpeg.err = jpeg_std_error(&decoder->errors);
    decoder->errors.error_exit = give_up;
    decoder->errors.emit_message = heed_warning;
    return decode_or_escape(scope, file, bytes, size, decoder, chip, err);
}
