#include "workers/processes/common/accuracy_report.h"

#include "base/json.h"

#include <math.h>

void accuracy_report_figures(json_t *report, const struct confusion *confusion) {
    struct accuracy accuracy = accuracy_of(confusion);
    json_put(report, "overall_accuracy", json_figure(accuracy.overall));
    json_put(report, "average_accuracy", json_figure(accuracy.average));
    json_put(report, "kappa", json_figure(accuracy.kappa));
}

json_t *accuracy_report_colour(int number) {
    uint8_t rgb[3];
    legend_colour(number, rgb);
    return json_sprintf("#%02x%02x%02x", rgb[0], rgb[1], rgb[2]);
}

void accuracy_report_classes(json_t *report, const struct confusion *confusion, const struct legend *legend,
                             const int64_t *training_counts) {
    bool pixels = legend->numbers;
    bool tested = !isnan(accuracy_of(confusion).overall);
    json_put(report, "confusion", json_null());
    for (int i = 0; i < legend->count; i++) {
        struct class_accuracy one = accuracy_of_class(confusion, i);
        json_t *class = pixels ? json_integer(legend->numbers[i]) : json_text(legend->names[i]);
        json_push(report, "classes", class);
        json_push(report, "per_class",
                  json_pack("{sO so so* sI sI so so so}", "class", class, "name", json_text(legend->names[i]),
                            "colour", pixels ? accuracy_report_colour(legend->numbers[i]) : NULL,
                            pixels ? "training_pixels" : "training_chips", (json_int_t)training_counts[i],
                            pixels ? "test_pixels" : "test_chips", (json_int_t)one.actual, "recall",
                            json_figure(one.recall), "precision", json_figure(one.precision), "f1",
                            json_figure(one.f1)));
        json_t *row = tested ? json_array() : NULL;
        for (int j = 0; row && j < legend->count; j++)
            (void)json_array_append_new(row, json_integer(confusion->counts[(int64_t)i * legend->count + j]));
        if (row)
            json_push(report, "confusion", row);
    }
}

static double figure_of(const json_t *entries, size_t index, const char *name) {
    const json_t *figure = json_object_get(json_array_get(entries, index), name);
    return json_is_number(figure) ? json_number_value(figure) : NAN;
}

json_t *accuracy_report_repeats(json_t *entries) {
    static const char *const names[] = {"overall_accuracy", "average_accuracy", "kappa",
                                        "nearest_label_accuracy"};
    json_t *means = json_object(), *deviations = json_object();
    size_t count = json_array_size(entries);
    for (const char *const *name = names; name < names + COUNT_OF(names); name++) {
        double mean = 0, squares = 0;
        for (size_t i = 0; i < count; i++)
            mean += figure_of(entries, i, *name) / (double)count;
        for (size_t i = 0; i < count; i++)
            squares += pow(figure_of(entries, i, *name) - mean, 2);
        json_put(means, *name, json_figure(mean));
        json_put(deviations, *name, json_figure(sqrt(squares / (double)(count - 1))));
    }
    return json_pack("{sO so so}", "runs", entries, "mean", means, "deviation", deviations);
}
