/* The pca, mnf, kpca and isomap processes, which differ only in their method and its inputs. */
#include "base/json.h"
#include "workers/process.h"
#include "workers/processes/common/reduced_image.h"
#include "workers/processes/common/signature.h"

enum { MOST_NONLINEAR_COMPONENTS = 200 };

/* The last two are scikit-learn's names for the first two. */
enum { KERNEL_GAUSSIAN, KERNEL_POLYNOMIAL, KERNEL_LINEAR, KERNEL_RBF, KERNEL_POLY };
static const char *const kernels[] = {"gaussian", "polynomial", "linear", "rbf", "poly", NULL};
enum { SOLVER_LANCZOS, SOLVER_JACOBI };
static const char *const solvers[] = {"lanczos", "jacobi", NULL};
enum { ARITHMETIC_AUTO, ARITHMETIC_FLOAT32 };
static const char *const precisions[] = {"auto", "float32", NULL};

struct arguments {
    struct file image, mask;
    double count_or_share, gamma, coef0, tolerance;
    int64_t count, landmarks, degree, max_passes, neighbors;
    int kernel, solver, precision;
    bool standardize, compress;
};

static struct kpca_kernel kernel_of(const struct arguments *arguments) {
    if (arguments->kernel == KERNEL_LINEAR)
        return (struct kpca_kernel){1, 0, 1};
    if (arguments->kernel == KERNEL_POLYNOMIAL || arguments->kernel == KERNEL_POLY)
        return (struct kpca_kernel){arguments->gamma, arguments->coef0, (int)arguments->degree};
    return (struct kpca_kernel){.gamma = arguments->gamma};
}

static bool make_request(struct job *job, const struct arguments *arguments, const struct masked_image *image,
                         struct reduction_request *request, struct error *err) {
    bool *flagged = SCOPE_NEW(job_task(job)->scope, bool, image->raster->bands, err);
    for (int band = 0; flagged && band < image->raster->bands; band++)
        flagged[band] = image->raster->info[band].bad;
    double components = arguments->count ? (double)arguments->count : arguments->count_or_share;
    *request = (struct reduction_request){request->method,
                                          job_team(job),
                                          image->cube,
                                          image->mask,
                                          flagged,
                                          arguments->standardize,
                                          components,
                                          (int)arguments->landmarks,
                                          arguments->tolerance,
                                          (int)arguments->max_passes,
                                          kernel_of(arguments),
                                          arguments->solver == SOLVER_JACOBI,
                                          arguments->precision == ARITHMETIC_FLOAT32,
                                          (int)arguments->neighbors,
                                          .omits_points = team_rank(job_team(job)) > 0};
    if (job_has_input(job, "components") &&
        (components == 0 || (components > 1 && components != floor(components))))
        return FAIL(err, ERROR_INPUT, "components",
                    "components is %g. Give a whole number, or a share of the variance between 0 and 1.",
                    components);
    return flagged;
}

static void report_figures(json_t *report, const char *name, const double *figures, int count,
                           double divisor) {
    for (int k = 0; k < count; k++)
        json_push(report, name, json_figure(figures[k] / divisor));
}

static void report_bands(struct job *job, const struct raster *image, const struct reduction_fit *fit) {
    json_t *report = job_report(job);
    const struct reduction *model = &fit->model;
    json_put(report, "dropped_bands", json_array());
    json_put(report, "constant_bands", json_array());
    int dead = 0;
    for (int band = 0, used = 0; band < image->bands; band++)
        if (used == model->bands || model->sources[used] != band) {
            json_push(report, "dropped_bands", json_integer(band + 1));
            dead += !image->info[band].bad;
        } else if (model->scales[used++] == 0) {
            json_push(report, "constant_bands", json_integer(band + 1));
        }
    if (dead)
        job_warn(job, "Left out %d of the bands as mostly no-data; see dropped_bands.", dead);
    json_put(report, "pixels", json_integer(fit->pixels));
    json_put(report, "nodata_pixels", json_integer(image->width * image->height - fit->pixels));
}

static void report_kpca(struct job *job, const struct reduction_request *request,
                        const struct reduction *model) {
    json_t *report = job_report(job);
    bool has_gpu = job_task(job)->stream->device.capability > 0, is_dense = request->jacobi || model->weights;
    json_put(report, "gamma", json_figure(model->kernel.gamma));
    json_put(report, "solver",
             json_string(!is_dense                    ? "lanczos"
                         : request->jacobi && has_gpu ? "jacobi"
                                                      : "lapack"));
    json_put(report, "precision", json_string(is_dense ? "float64" : model->half ? "float16" : "float32"));
    if (request->jacobi && !has_gpu)
        job_warn(job, "The Jacobi method needs a GPU, so LAPACK solved the same dense problem.");
    if (model->kernel.degree == 0 && model->landmark_count > 100 && 1 / pow(model->gains[0], 2) < 2)
        job_warn(job,
                 "The kernel finds almost no structure: to it, the pixels are all unlike or all alike. Set "
                 "standardize, or bring gamma nearer to one over the sum of the bands' variances.");
}

static void report_fit(struct job *job, const struct reduction_request *request,
                       const struct reduction_fit *fit) {
    json_t *report = job_report(job);
    const struct reduction *model = &fit->model;
    json_put(report, "components", json_integer(model->components));
    report_figures(report, "eigenvalues", model->eigenvalues, model->components, 1);
    int64_t possible =
        LESSER(model->bands - fit->constant_bands, (fit->exact ? fit->pixels : model->landmark_count) - 1);
    if (request->components == 0 && model->components < LESSER(REDUCTION_DEFAULT_COMPONENTS, possible))
        job_warn(
            job,
            "The data's rank is only %d, so that many components are kept. If you expected more, look for "
            "extreme fill values that are not tagged as no-data.",
            model->components);
    if (model->method <= REDUCTION_MNF) {
        report_figures(report, "explained_variance_ratio", model->eigenvalues, model->components,
                       fit->variance);
        return;
    }
    report_figures(report, "residuals", fit->residuals, model->components, 1);
    json_put(report, "passes", json_integer(fit->passes));
    json_put(report, "exact", json_boolean(fit->exact));
    json_put(report, "landmarks", fit->exact ? json_null() : json_integer(model->landmark_count));
    if (!fit->exact && !request->landmarks)
        job_warn(
            job,
            "The result is approximate: %lld valid pixels are more than this device solves exactly, so it "
            "used %d landmarks. Set landmarks to choose another number.",
            (long long)fit->pixels, model->landmark_count);
    if (model->method == REDUCTION_KPCA) {
        report_kpca(job, request, model);
        return;
    }
    json_put(report, "graph_pixels", json_integer(model->point_count));
    json_put(report, "graph_components", json_integer(fit->graph_components));
    if (fit->graph_components > 1)
        job_warn(
            job,
            "The neighbour graph was disconnected, so its %d components were joined by their closest pairs. "
            "More neighbors may connect it.",
            fit->graph_components);
}

/* The model is written even when it is not wanted, since the image names it by its hash. */
static bool write_model(struct job *job, struct reduction_file *stored, struct error *err) {
    if (team_rank(job_team(job)) > 0)
        return true;
    double start = clock_seconds();
    const char *path = job_output_path(job, "model", MEDIA_SAFETENSORS, err);
    if (!stored->signature || !path || !reduction_file_write(path, stored, err))
        return false;
    job_time(job, PHASE_WRITE, clock_seconds() - start);
    json_put(job_report(job), "model_hash", json_string(stored->hash));
    return true;
}

static bool run(struct job *job, const struct arguments *arguments, enum reduction_method method,
                struct error *err) {
    struct task *task = job_task(job);
    struct task fitting = task_part(task, 0, 0.6), writing = task_part(task, 0.6, 1);
    struct masked_image image;
    struct reduction_request request = {.method = method};
    struct reduction_fit fit;
    bool projects = job_wants_output(job, "image") || job_wants_output(job, "preview");
    if (!masked_image_open(job, &arguments->image, &arguments->mask, projects || method > REDUCTION_MNF,
                           &image, err) ||
        !make_request(job, arguments, &image, &request, err) ||
        !reduction_fit(&fitting, &request, &fit, err) || !raster_cube_pool_fill(job, image.raster, err))
        return false;
    report_fit(job, &request, &fit);
    report_bands(job, image.raster, &fit);
    struct reduction_file stored = {fit.model, .signature = signature_of(task->scope, image.raster, err)};
    int64_t valid;
    if (!write_model(job, &stored, err) ||
        (projects &&
         !reduced_image_write(job, &writing, &image, &stored, &fit, arguments->compress, &valid, err)))
        return false;
    job_time_rest(job, PHASE_COMPUTE);
    return true;
}

static bool run_pca(struct job *job, const void *arguments, struct error *err) {
    return run(job, arguments, REDUCTION_PCA, err);
}

static bool run_mnf(struct job *job, const void *arguments, struct error *err) {
    return run(job, arguments, REDUCTION_MNF, err);
}

static bool run_kpca(struct job *job, const void *arguments, struct error *err) {
    return run(job, arguments, REDUCTION_KPCA, err);
}

static bool run_isomap(struct job *job, const void *arguments, struct error *err) {
    return run(job, arguments, REDUCTION_ISOMAP, err);
}

// clang-format off
#define AT(member) offsetof(struct arguments, member)
#define IMAGE_INPUT {"image", "The image to reduce.", INPUT_FILE, AT(image), .required = true}
#define COUNT_INPUT \
    {"components", "How many components to keep. Unset, 10 or the data's rank, whichever is less.", \
     INPUT_INTEGER, AT(count), .minimum = 1, .maximum = MOST_NONLINEAR_COMPONENTS}
#define SCENE_INPUTS(standardizes) \
    {"standardize", "Scale each band to unit variance first.", INPUT_BOOLEAN, AT(standardize), \
     .fallback = (standardizes)}, \
    {"mask", MASK_HELP, INPUT_FILE, .offset = AT(mask)}, \
    {"compress", "Compress the image with DEFLATE.", INPUT_BOOLEAN, AT(compress), .fallback = "false"}
#define SOLVER_INPUTS \
    {"landmarks", \
     "Approximate the result from so many pixels. Unset, the job is exact up to a size that depends on the " \
     "device. As many as there are valid pixels, or more, make it exact beyond that.", \
     INPUT_INTEGER, AT(landmarks), .minimum = 2, .maximum = REDUCTION_MAX_POINTS}, \
    {"tolerance", "Iterate until each component's residual, relative to its eigenvalue, is this small.", \
     INPUT_NUMBER, AT(tolerance), .minimum = 1e-7, .maximum = 0.1, .fallback = "1e-5"}, \
    {"max_passes", "Fail if the solver has not converged after so many passes over the matrix.", \
     INPUT_INTEGER, AT(max_passes), .minimum = 1, .maximum = 1000, .fallback = "100"}
// clang-format on

static const struct input linear_inputs[] = {
    IMAGE_INPUT,
    {"components",
     "How many components to keep or, below 1, the share of the variance that they must explain. Unset, 10 "
     "or "
     "the data's rank, whichever is less.",
     INPUT_NUMBER, AT(count_or_share), .minimum = 0, .maximum = MOMENTS_MAX_BANDS},
    SCENE_INPUTS("false"),
};

static const struct input kpca_inputs[] = {
    IMAGE_INPUT,
    COUNT_INPUT,
    {"kernel",
     "gaussian (or rbf) is exp(-gamma * squared distance); polynomial (or poly) is (gamma * x.y + coef0) ^ "
     "degree; linear is x.y.",
     INPUT_CHOICE, AT(kernel), .choices = kernels, .fallback = "\"gaussian\""},
    {"gamma", "The kernel's scale. Unset, one over the number of bands that vary.", INPUT_NUMBER, AT(gamma),
     .minimum = 1e-20, .maximum = 1e20},
    {"degree", "The polynomial kernel's degree.", INPUT_INTEGER, AT(degree), .minimum = 1,
     .maximum = REDUCTION_MAX_DEGREE, .fallback = "3"},
    {"coef0", "The polynomial kernel's constant.", INPUT_NUMBER, AT(coef0), .minimum = -1e6, .maximum = 1e6,
     .fallback = "1"},
    {"solver",
     "lanczos need not store the kernel matrix. jacobi stores it, for up to 4096 pixels or landmarks, and "
     "finds "
     "every eigenpair.",
     INPUT_CHOICE, AT(solver), .choices = solvers, .fallback = "\"lanczos\""},
    {"precision", "auto lets a GPU use half precision where that keeps the eigenvalues within 1e-4.",
     INPUT_CHOICE, AT(precision), .choices = precisions, .fallback = "\"auto\""},
    SOLVER_INPUTS,
    SCENE_INPUTS("true"),
};

static const struct input isomap_inputs[] = {
    IMAGE_INPUT,
    COUNT_INPUT,
    {"neighbors", "How many of its nearest pixels each pixel is joined to.", INPUT_INTEGER, AT(neighbors),
     .minimum = 1, .maximum = NEIGHBOURS_MAX, .fallback = "15"},
    SOLVER_INPUTS,
    SCENE_INPUTS("true"),
};

static const struct output outputs[] = {
    REDUCED_IMAGE_OUTPUT,
    {"model", "The fitted model, which project applies to other scenes.", .media = MEDIA_SAFETENSORS},
    REDUCED_PREVIEW_OUTPUT,
};

const struct process pca_process = {
    .id = "pca",
    .title = "Principal components",
    .help =
        "Finds the combinations of bands that have the most variance. The image streams through, so it may "
        "be larger than memory.",
    .workload = WORKLOAD_STREAM,
    PROCESS_PARTS(linear_inputs, outputs, struct arguments, run_pca),
};

const struct process mnf_process = {
    .id = "mnf",
    .title = "Minimum noise fraction",
    .help =
        "Finds the combinations of bands that have the most variance for their noise, which it estimates "
        "from "
        "the differences between neighbours in a row. The image streams through, so it may be larger than "
        "memory.",
    .workload = WORKLOAD_STREAM,
    PROCESS_PARTS(linear_inputs, outputs, struct arguments, run_mnf),
};

const struct process kpca_process = {
    .id = "kpca",
    .title = "Kernel principal components",
    .help = "Finds the exact kernel principal components of a whole scene, with no need to store the kernel "
            "matrix.",
    .workload = WORKLOAD_KERNEL,
    PROCESS_PARTS(kpca_inputs, outputs, struct arguments, run_kpca),
};

const struct process isomap_process = {
    .id = "isomap",
    .title = "ISOMAP",
    .help =
        "Finds the coordinates that best keep the lengths of the shortest paths between spectra, through a "
        "graph of nearest neighbours.",
    .workload = WORKLOAD_PATHS,
    PROCESS_PARTS(isomap_inputs, outputs, struct arguments, run_isomap),
};
