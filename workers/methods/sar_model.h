/* A trained recogniser of SAR chips, and its use. A chip's window becomes a vector, the vector gets scores in
 * a basis, and an SVM classifies the scores or their discriminants. */
#pragma once
#include "workers/methods/basis.h"
#include "workers/methods/chip_window.h"
#include "workers/methods/svm_model.h"

enum sar_features { SAR_PCA, SAR_LDA, SAR_NMF };
enum { SAR_MIN_CROP = 8, SAR_MAX_CROP = 256, SAR_MAX_SHIFT = 16 };

/* In host memory. */
struct sar_model {
    struct chip_form form;
    struct chip_cut cut;
    enum sar_features features;
    struct basis basis;
    const float *discriminants; /* [basis.components][svm.kernel.features] for LDA; otherwise NULL */
    struct svm_model svm;
    /* The training chips' scores, [known_count][basis.components], and the distance within which 99% of them
     * have a neighbour. */
    const float *known;
    int known_count;
    double usual_distance;
};

/* Windows from chip_window_cut, on the device. */
struct sar_windows {
    const float *data;
    int count;
};

/* Queues scores[windows.count][chip_copies(form)][components], on the device. */
bool sar_score(struct task *task, const struct chip_form *form, const struct basis *basis,
               struct sar_windows windows, float *scores, struct error *err);

/* For each of the queries, its distance to the nearest known chip. `distances` is host memory. */
bool sar_measure(struct task *task, const struct sar_model *model, struct svm_rows queries, bool skips_equal,
                 float *distances, struct error *err);

/* Host memory of the task's scope, [windows.count] each. */
struct sar_verdicts {
    const int32_t *nearest;
    const float *confidence;
    float *distances; /* to the nearest training chip */
};

/* The windows have no margin. */
bool sar_recognise(struct task *task, const struct sar_model *model, struct sar_windows windows,
                   struct sar_verdicts *verdicts, struct error *err);
