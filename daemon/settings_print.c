/* What the table of settings says of itself: --help, a commented settings file, and the docs' reference. */
#include "daemon/setting.h"

#include <string.h>

enum { LINE_WIDTH = 100, HELP_COLUMN = 28 };

/* Wraps the text, which starts after `margin`'s width. Each further line begins with the margin. */
static void print_wrapped(FILE *out, const char *margin, const char *text) {
    size_t room = LINE_WIDTH - strlen(margin);
    for (const char *cut; strlen(text) > room && (cut = memrchr(text, ' ', room + 1)); text = cut + 1)
        (void)fprintf(out, "%.*s\n%s", (int)(cut - text), text, margin);
    (void)fprintf(out, "%s\n", text);
}

static void print_option(FILE *out, const char *name, const char *form, const char *help,
                         const char *preset) {
    char margin[HELP_COLUMN + 1], text[1024];
    (void)snprintf(margin, sizeof margin, "%*s", HELP_COLUMN, "");
    (void)snprintf(text, sizeof text, "--%s %s", name, form ? form : "");
    (void)fprintf(out, "  %-*s  ", HELP_COLUMN - 4, text);
    (void)snprintf(text, sizeof text, "%s%s%s", help, preset ? " Default: " : "", preset ? preset : "");
    print_wrapped(out, margin, text);
}

static void print_help(FILE *out) {
    (void)fputs("Usage: swathd [OPTION]...\n"
                "Runs remote-sensing jobs on this machine's GPUs and CPU, behind an HTTP API.\n\n",
                out);
    print_option(out, "data", "NAME=DIR", "Serve DIR read-only as /data/NAME. It may be repeated.", NULL);
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++)
        if (setting_option(row).text[0])
            print_option(out, setting_option(row).text, row->form, row->help, row->preset);
    (void)fputc('\n', out);
    for (const struct action *action = action_table; action < action_table + action_count; action++)
        print_option(out, action->name, action->form, action->help, NULL);
}

static void print_file(FILE *out) {
    (void)fputs("# Settings for swathd --config FILE. To change one, remove the ';' before it.\n"
                "# A TIME is like 90s, 10m, 12h or 30d, a SIZE like 500M or 2T, and a LIST like a, b, c.\n",
                out);
    for (const struct section *section = section_table; section < section_table + section_count; section++) {
        (void)fputs("\n# ", out);
        print_wrapped(out, "# ", section->help);
        (void)fprintf(out, "%s[%s]\n", strcmp(section->name, SECTION_DATA) == 0 ? ";" : "", section->name);
        for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
            if (strcmp(row->section, section->name) != 0)
                continue;
            (void)fputs("\n# ", out);
            print_wrapped(out, "# ", row->help);
            (void)fprintf(out, ";%s = %s\n", row->key, row->preset ? row->preset : row->form);
        }
    }
}

static void print_cell(FILE *out, const char *quote, const char *text) {
    (void)fprintf(out, " %s", text ? quote : "");
    for (const char *at = text; at && *at; at++)
        (void)fprintf(out, "%s%c", strchr(*quote ? "|" : "|*[<", *at) ? "\\" : "", *at);
    (void)fprintf(out, "%s |", text ? quote : "");
}

static void print_reference(FILE *out) {
    for (const struct section *section = section_table; section < section_table + section_count; section++) {
        (void)fprintf(out, "\n## `[%s]`\n\n%s\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n",
                      section->name, section->help);
        for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
            if (strcmp(row->section, section->name) != 0)
                continue;
            (void)fputc('|', out);
            print_cell(out, "`", row->key);
            print_cell(out, "`", row->form);
            print_cell(out, "`", row->preset);
            print_cell(out, "", row->help);
            (void)fputc('\n', out);
        }
    }
    (void)fputs("\n## Other options\n\n| Option | Meaning |\n|---|---|\n", out);
    for (const struct action *action = action_table; action < action_table + action_count; action++)
        (void)fprintf(out, "| `--%s%s%s` | %s |\n", action->name, action->form ? " " : "",
                      action->form ? action->form : "", action->help);
}

bool settings_print(enum command command, FILE *out) {
    if (command == COMMAND_HELP)
        print_help(out);
    else if (command == COMMAND_PRINT_CONFIG)
        print_file(out);
    else if (command == COMMAND_PRINT_REFERENCE)
        print_reference(out);
    else if (command == COMMAND_VERSION)
        (void)fputs("swathd " SWATHD_VERSION "\n", out);
    else
        return false;
    return true;
}
