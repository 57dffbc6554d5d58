/* The steps that the stages of registration share. */
#include "workers/methods/match.h"

#include <stdlib.h>

bool match_texture(struct stream *stream, struct scope *scope, const struct view *views, enum texture texture,
                   struct canvases *canvases, struct error *err) {
    SCOPED struct scope local = {0};
    size_t size = canvas_size(canvases) * canvases->planes * canvases->count;
    struct canvases detail = *canvases;
    canvases->values = DEVICE_NEW(stream, scope, float, size, err);
    detail.values = DEVICE_NEW(stream, &local, float, size, err);
    views = device_upload(stream, &local, views, canvases->count, sizeof *views, err);
    if (!canvases->values || !detail.values || !views)
        return false;
    DEVICE_RUN(stream, canvas_draw, views, *canvases, texture == TEXTURE_PAIRED);
    DEVICE_RUN(stream, canvas_highpass, *canvases, detail.values);
    DEVICE_RUN(stream, canvas_equalise, detail, canvases->values, texture == TEXTURE_WINDOWED);
    return true;
}

bool match_peaks(struct stream *stream, struct peaks_find search, int most, struct peak *peaks,
                 struct error *err) {
    SCOPED struct scope scope = {0};
    size_t cells = (size_t)(search.width / search.cell) * (search.height / search.cell);
    struct peak *all = SCOPE_NEW(&scope, struct peak, cells * search.count, err);
    search.peaks = DEVICE_NEW(stream, &scope, struct peak, cells * search.count, err);
    if (!all || !search.peaks)
        return false;
    stream->backend->peaks_find(stream, &search);
    device_copy(stream, all, search.peaks, sizeof *all * cells * search.count);
    if (!device_wait(stream, err))
        return false;
    memset(peaks, 0, sizeof *peaks * most * search.count);
    for (size_t i = 0; i < cells * search.count; i++) {
        struct peak *kept = peaks + i / cells * most;
        if (!(all[i].height > kept[most - 1].height))
            continue;
        int place = most - 1;
        for (; place > 0 && kept[place - 1].height < all[i].height; place--)
            kept[place] = kept[place - 1];
        kept[place] = all[i];
    }
    return true;
}

static int by_rank(const void *first, const void *second) {
    const struct candidate *a = first, *b = second;
    return a->rank != b->rank ? (a->rank < b->rank) - (a->rank > b->rank)
                              : (a->map.x0 > b->map.x0) - (a->map.x0 < b->map.x0);
}

void match_keep_best(struct candidates *candidates, int most) {
    qsort(candidates->items, candidates->count, sizeof *candidates->items, by_rank);
    candidates->count = LESSER(candidates->count, most);
}

double match_distance(struct affine a, struct affine b, struct box overlap) {
    struct affine there_and_back = affine_compose(affine_invert(a), b);
    struct point centre = box_centre(overlap);
    double sum = 0;
    for (int corner = 0; corner < 4; corner++) { /* Gauss's two points along each side */
        double x = centre.x + (corner % 2 ? 1 : -1) * (overlap.right - overlap.left) / sqrt(12);
        double y = centre.y + (corner / 2 ? 1 : -1) * (overlap.bottom - overlap.top) / sqrt(12);
        struct point back = affine_apply(&there_and_back, x, y);
        sum += (back.x - x) * (back.x - x) + (back.y - y) * (back.y - y);
    }
    return sqrt(sum / 4);
}
