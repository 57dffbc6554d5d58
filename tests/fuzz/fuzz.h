/* What the fuzz targets share. Each is one file that defines fuzz_one; scripts/fuzz runs them. */
#pragma once
#include "base/scope.h"
#include "workers/formats/file.h"

#include <stdint.h>
#include <string.h>

/* Tries one input. The scope closes afterwards. */
void fuzz_one(struct scope *scope, const uint8_t *data, size_t size);

/* An invariant. libFuzzer saves the input that breaks one. */
#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* A folder of this process's own, under $TMPDIR. */
const char *fuzz_folder(void);

/* Writes a file in that folder, as the input "input" with the address /files/NAME. */
struct file fuzz_file(struct scope *scope, const char *name, const void *data, size_t size);

/* The same, with some fixed bytes before the data. */
struct file fuzz_file_after(struct scope *scope, const char *name, const void *start, size_t start_size,
                            const void *data, size_t size);

/* A copy with a NUL after it, and nothing more, so that reading further is caught. */
char *fuzz_text(struct scope *scope, const void *data, size_t size);

/* Bad input is the user's fault, and is explained without a path of the server. `field` may be NULL. */
void fuzz_check_refusal(const struct error *err, const char *field);
