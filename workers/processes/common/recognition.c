#include "workers/processes/common/recognition.h"

#include "base/json.h"
#include "workers/processes/common/accuracy_report.h"
#include "workers/processes/common/chip_classes.h"

#include <errno.h>
#include <stdio.h>

enum { MOST_FAILURES_SHOWN = 100 };

static const char *const statuses[] = {[CHIP_OK] = "ok",
                                       [CHIP_DAMAGED] = "damaged",
                                       [CHIP_TOO_SMALL] = "too-small",
                                       [CHIP_TOO_LARGE] = "too-large",
                                       [CHIP_NEGATIVE] = "negative"};

struct outcome {
    const struct sar_file *stored;
    const struct chip_set *set;
    struct sar_verdicts verdicts;
    double unknown_distance;
};

static bool is_unknown(const struct outcome *outcome, int chip) {
    return !(outcome->verdicts.distances[chip] <= outcome->unknown_distance);
}

bool recognition_read(struct job *job, struct task *task, const struct sar_model *model, bool strict,
                      struct chip_set *set, struct error *err) {
    struct chip_reading reading = {model->form, model->cut, model->features == SAR_NMF, strict};
    reading.form.shift = 0;
    return chip_set_read(job, task, &reading, set, err);
}

/* A cell and its comma. An apostrophe keeps a spreadsheet from taking the text for a formula. */
static void write_cell(FILE *csv, const char *bytes) {
    JSON_SCOPED json_t *valid = json_text(bytes);
    const char *text = valid ? json_string_value(valid) : "", *start = text + strspn(text, " ");
    const char *quote = strpbrk(text, ",;\"\t\r\n") ? "\"" : "";
    (void)fprintf(csv, "%s%s", quote, *start && strchr("=+-@\t\r\n", *start) ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            (void)fputc('"', csv);
        (void)fputc(*text, csv);
    }
    (void)fprintf(csv, "%s,", quote);
}

static void write_rows(FILE *csv, const struct outcome *outcome) {
    const struct chip_set *set = outcome->set;
    (void)fputs("file,class,nearest,score,status\n", csv);
    for (int i = 0; i < set->folder.count; i++) {
        const char *nearest = outcome->stored->legend.names[outcome->verdicts.nearest[i]];
        write_cell(csv, set->folder.names[i]);
        if (set->statuses[i] == CHIP_OK) {
            write_cell(csv, is_unknown(outcome, i) ? CHIP_UNKNOWN : nearest);
            write_cell(csv, nearest);
            (void)fprintf(csv, "%.4f,", outcome->verdicts.confidence[i]);
        }
        (void)fprintf(csv, "%s%s\n", set->statuses[i] == CHIP_OK ? "" : ",,,", statuses[set->statuses[i]]);
    }
}

static bool write_predictions(struct job *job, const struct outcome *outcome, struct error *err) {
    double start = clock_seconds();
    const char *path = job_output_path(job, "predictions", MEDIA_CSV, err);
    if (!path)
        return false;
    FILE *csv = fopen(path, "we");
    if (csv)
        write_rows(csv, outcome);
    bool written = csv && !ferror(csv);
    written = csv && fclose(csv) == 0 && written;
    job_time(job, PHASE_WRITE, clock_seconds() - start);
    return written ||
           FAIL(err, ERROR_STORAGE, NULL, "The predictions could not be written: %s.", strerror(errno));
}

static void report_failures(struct job *job, const struct chip_set *set) {
    json_t *report = job_report(job);
    int failed = 0;
    json_put(report, "failures", json_array());
    for (int i = 0; i < set->folder.count; i++)
        if (set->statuses[i] != CHIP_OK && failed++ < MOST_FAILURES_SHOWN)
            json_push(report, "failures",
                      json_pack("{so ss so}", "file", json_text(set->folder.names[i]), "status",
                                statuses[set->statuses[i]], "detail", json_text(set->problems[i])));
    json_put(report, "failed_chips", json_integer(failed));
    if (failed)
        job_warn(job, "%d of %d chips could not be used: see `failures`, and `status` in the predictions.",
                 failed, set->folder.count);
}

static bool report_figures(struct job *job, const struct outcome *outcome, struct error *err) {
    SCOPED struct scope scope = {0};
    const struct legend *legend = &outcome->stored->legend;
    const struct chip_set *set = outcome->set;
    size_t classes = legend->count;
    struct confusion confusion = {legend->count, SCOPE_NEW(&scope, int64_t, classes * classes, err)};
    if (!confusion.counts)
        return false;
    int recognised = 0, tested = 0, unknown = 0, predicted[SVM_MAX_CLASSES] = {0};
    for (int i = 0; i < set->folder.count; i++) {
        if (set->statuses[i] != CHIP_OK)
            continue;
        int actual = chip_class_of(legend, set->folder.names[i]), nearest = outcome->verdicts.nearest[i];
        recognised++;
        unknown += is_unknown(outcome, i);
        predicted[nearest] += !is_unknown(outcome, i);
        tested += actual >= 0;
        if (actual >= 0)
            confusion.counts[actual * classes + nearest]++;
    }
    json_t *report = job_report(job);
    accuracy_report_figures(report, &confusion);
    accuracy_report_classes(report, &confusion, legend, outcome->stored->training_counts);
    for (size_t c = 0; c < classes; c++)
        json_put(json_array_get(json_object_get(report, "per_class"), c), "predicted_chips",
                 json_integer(predicted[c]));
    json_put(report, "recognized_chips", json_integer(recognised));
    json_put(report, "test_chips", json_integer(tested));
    json_put(report, "unknown_chips", json_integer(unknown));
    json_put(report, "unknown_distance", json_figure(outcome->unknown_distance));
    if (tested && tested < recognised)
        job_warn(job,
                 "%d chips lie in no folder that is named for a class of the model, and are left out of the "
                 "accuracy.",
                 recognised - tested);
    return true;
}

bool recognition_run(struct job *job, struct task *task, const struct sar_file *stored,
                     const struct chip_set *set, struct error *err) {
    struct outcome outcome = {stored, set,
                              .unknown_distance = stored->unknown_beyond * stored->model.usual_distance};
    if (set->folder.count && (!sar_recognise(task, &stored->model, set->windows, &outcome.verdicts, err) ||
                              !write_predictions(job, &outcome, err)))
        return false;
    report_failures(job, set);
    return report_figures(job, &outcome, err);
}
