/* The processes that a worker offers, in the order in which they are listed. */
#include "workers/process.h"

extern const struct process calibrate_process;
extern const struct process cube_cnn_classify_process;
extern const struct process cube_cnn_train_process;
extern const struct process inspect_process;
extern const struct process isomap_process;
extern const struct process kpca_process;
extern const struct process mnf_process;
extern const struct process pca_process;
extern const struct process project_process;
extern const struct process register_process;
extern const struct process sar_recognize_process;
extern const struct process sar_train_process;
extern const struct process svm_classify_process;
extern const struct process svm_train_process;

const struct process *const processes[] = {
    &inspect_process,       &calibrate_process,      &pca_process,
    &mnf_process,           &kpca_process,           &isomap_process,
    &project_process,       &cube_cnn_train_process, &cube_cnn_classify_process,
    &svm_train_process,     &svm_classify_process,   &sar_train_process,
    &sar_recognize_process, &register_process,       NULL,
};
