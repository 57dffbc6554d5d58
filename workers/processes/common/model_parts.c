#include "workers/processes/common/model_parts.h"

#include "base/json.h"

#include <string.h>

bool model_is_damaged(const struct model *model, const char *part, struct error *err) {
    return FAIL(err, ERROR_FILE, model->file.field,
                "%s is not a whole %s model: its %s are missing or impossible.", model->file.address,
                model->kind, part);
}

void model_put_legend(json_t *settings, const struct legend *legend) {
    for (int c = 0; c < legend->count; c++) {
        json_push(settings, "classes", json_integer(legend->numbers[c]));
        json_push(settings, "class_names", json_text(legend->names[c]));
    }
}

bool model_get_legend(struct scope *scope, const struct model *model, int most_classes, struct legend *legend,
                      struct error *err) {
    const json_t *classes = json_object_get(model->settings, "classes");
    size_t count = json_array_size(classes);
    if (count < 2 || count > (size_t)most_classes)
        return model_is_damaged(model, "classes", err);
    uint16_t *numbers = SCOPE_NEW(scope, uint16_t, count, err);
    const char **names = SCOPE_NEW(scope, const char *, count, err);
    if (!numbers || !names)
        return false;
    for (size_t c = 0; c < count; c++) {
        json_int_t number = json_integer_value(json_array_get(classes, c));
        if (number <= (c ? numbers[c - 1] : 0) || number > LABEL_MAX)
            return model_is_damaged(model, "classes", err);
        numbers[c] = number;
        names[c] = json_string_value(json_array_get(json_object_get(model->settings, "class_names"), c));
    }
    *legend = (struct legend){(int)count, numbers, names};
    return true;
}

bool model_get_tensors(const struct model *model, struct tensor *tensors, int count, struct error *err) {
    for (int i = 0; i < count; i++)
        if (!(tensors[i].data = model_tensor(model, &tensors[i], err)))
            return false;
    return true;
}

bool model_check_bands(const struct model *model, const json_t *signature, int bands, const int32_t *sources,
                       const float *deviations, struct error *err) {
    json_int_t image_bands = json_integer_value(json_object_get(signature, "bands"));
    for (int band = 0; band < bands; band++)
        if (sources[band] < 0 || sources[band] >= image_bands || !(deviations[band] > 0))
            return model_is_damaged(model, "bands", err);
    return true;
}

int model_choice(const char *const *choices, const char *name) {
    for (int index = 0; name && choices[index]; index++)
        if (strcmp(choices[index], name) == 0)
            return index;
    return -1;
}
