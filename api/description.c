#include "api/description.h"

#include "api/reply.h"

#include <string.h>

json_t *description_value_schema(const json_t *input) {
    const char *type = json_member_text(input, "type");
    if (strcmp(type, "file") == 0)
        return json_pack("{ss ss}", "type", "string", "format", "uri-reference");
    if (strcmp(type, "name") == 0)
        return json_pack("{s[{ss} {ss}]}", "oneOf", "type", "string", "type", "integer");
    return json_pack("{ss sO* sO* sO*}", "type", strcmp(type, "choice") == 0 ? "string" : type, "enum",
                     json_object_get(input, "choices"), "minimum", json_object_get(input, "minimum"),
                     "maximum", json_object_get(input, "maximum"));
}

static json_t *describe_input(const json_t *input) {
    json_t *schema = description_value_schema(input);
    (void)json_object_set(schema, "default", json_object_get(input, "default"));
    return json_pack("{sO sO si so so sO*}", "title", json_object_get(input, "name"), "description",
                     json_object_get(input, "description"), "minOccurs",
                     json_is_true(json_object_get(input, "required")), "maxOccurs",
                     json_is_true(json_object_get(input, "list")) ? json_string("unbounded")
                                                                  : json_integer(1),
                     "schema", schema, "presets", json_object_get(input, "presets"));
}

static json_t *describe_output(const json_t *output) {
    const json_t *media = json_object_get(output, "media");
    JSON_SCOPED json_t *forms = json_array();
    for (size_t i = 0; i < json_array_size(media); i++) {
        const char *type = json_string_value(json_array_get(media, i));
        (void)json_array_append_new(forms,
                                    strcmp(type, MEDIA_JSON) == 0
                                        ? json_pack("{ss ss}", "type", "object", "contentMediaType", type)
                                        : json_pack("{ss ss ss}", "type", "string", "contentEncoding",
                                                    "binary", "contentMediaType", type));
    }
    json_t *schema = json_array_size(forms) == 1 ? json_incref(json_array_get(forms, 0))
                                                 : json_pack("{sO}", "oneOf", forms);
    return json_pack("{sO sO so}", "title", json_object_get(output, "name"), "description",
                     json_object_get(output, "description"), "schema", schema);
}

static json_t *by_name(const json_t *declarations, json_t *(*describe)(const json_t *)) {
    json_t *map = json_object();
    for (size_t i = 0; i < json_array_size(declarations); i++) {
        const json_t *declaration = json_array_get(declarations, i);
        (void)json_object_set_new(map, json_member_text(declaration, "name"), describe(declaration));
    }
    return map;
}

json_t *description_summary(struct request *request, const json_t *process) {
    const char *id = json_member_text(process, "id");
    return json_pack(
        "{ss sO sO ss s[sss] s[ss] s[oo]}", "id", id, "title", json_object_get(process, "title"),
        "description", json_object_get(process, "description"), "version", SWATHD_VERSION,
        "jobControlOptions", "sync-execute", "async-execute", "dismiss", "outputTransmission", "value",
        "reference", "links", link_new(request_url(request, "/processes/%s", id), "self", MEDIA_JSON),
        link_new(request_url(request, "/processes/%s/execution", id), OGC_RELATION("execute"), NULL));
}

json_t *description_full(struct request *request, const json_t *process) {
    json_t *description = description_summary(request, process);
    (void)json_object_set_new(description, "inputs",
                              by_name(json_object_get(process, "inputs"), describe_input));
    (void)json_object_set_new(description, "outputs",
                              by_name(json_object_get(process, "outputs"), describe_output));
    return description;
}
