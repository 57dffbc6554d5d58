#include "workers/methods/cnn_model.h"

int cnn_default_kernel_length(int bands) {
    /* At stride 2 an odd length never reaches the last of an even number of bands, which matters when they
     * are few. */
    return bands <= 19 ? bands : bands < 64 && bands % 2 == 0 ? 18 : 19;
}

static bool within(int value, int most) {
    return value >= 1 && value <= most;
}

bool cnn_shape_is_possible(const struct cnn_shape *shape) {
    if (!within(shape->bands, SPECTRA_MAX_BANDS) || !within(shape->kernel_length, shape->bands) ||
        !within(shape->filters, CNN_MAX_FILTERS) || !within(shape->hidden, CNN_MAX_HIDDEN) ||
        !within(shape->classes, CNN_MAX_CLASSES))
        return false;
    return cnn_layout_of(shape).size <= CNN_MAX_WEIGHTS;
}

bool cnn_weights_are_possible(const struct cnn_shape *shape, const float *weights) {
    int possible = 1;
    for (int i = cnn_layout_of(shape).size; i-- > 0;)
        possible &= fabsf(weights[i]) < 60000;
    return possible;
}

int cnn_fits_in_a_moment(const struct stream *stream, const struct cnn_shape *shape, int samples, int most) {
    struct cnn_layout layout = cnn_layout_of(shape);
    double multiplications = ((double)layout.positions * layout.hidden.offset + layout.size) * samples;
    return (int)CLAMP((stream->backend->shares_host_memory ? 4e9 : 2e11) / multiplications, 1, most);
}
