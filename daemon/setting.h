/* One setting, as its row declares it. The file, the options, --help, the commented settings file and the
 * reference in the docs all derive from the rows. */
#pragma once
#include "daemon/settings.h"

/* With the type of the field that each fills. */
enum setting_type {
    SETTING_TEXT,     /* const char * */
    SETTING_PATH,     /* const char *; in the file, a relative one starts from the file's folder */
    SETTING_FOLDER,   /* a path, which must be a readable folder; it is made absolute and free of links */
    SETTING_LIST,     /* const char *const *; items are set apart by commas or spaces */
    SETTING_ENDPOINT, /* struct endpoint */
    SETTING_FLAG,     /* bool */
    SETTING_NUMBER,   /* int */
    SETTING_SECONDS,  /* int */
    SETTING_BYTES,    /* int64_t */
};

/* This section's fields lie in struct data_folder, and all others in struct settings. */
#define SECTION_DATA "data NAME"

struct setting {
    const char *section, *key; /* the keys of [server] are options too, with '-' for '_' */
    enum setting_type type;
    size_t offset;
    const char *form;   /* what stands for the value in --help */
    const char *preset; /* the default, as the file would give it; NULL leaves the field unset */
    const char *help;
    int least, most; /* a `most` of 0 is no bound; with a `least` of 0, "none" reads as 0 */
    bool (*check)(const char *value, struct error *err); /* of a text, or of each item of a list */
};

/* An option that is no setting. Its value, if it has a form, goes to the text at `offset`. */
struct action {
    const char *name, *form;
    enum command command;
    size_t offset;
    const char *help;
};

struct section {
    const char *name, *help;
};

extern const struct setting setting_table[];
extern const struct action action_table[];
extern const struct section section_table[];
extern const int setting_count, action_count, section_count;

/* Reads `text` into the row's field of `record`. `folder`, which may be NULL, is where relative paths start.
 * An error's detail continues a sentence that begins with the setting's name. */
bool setting_read(struct scope *scope, const struct setting *row, const char *text, const char *folder,
                  void *record, struct error *err);

/* NULL if there is none. */
const struct setting *setting_find(const char *section, const char *key);

/* Empty for a setting that is no option. */
struct option_name {
    char text[40];
} setting_option(const struct setting *row);
