/* Our programs and modules lie side by side, in the build folder and when installed. */
#pragma once
#include "base/scope.h"

/* The path of a file in the running program's folder. */
const char *beside_program(struct scope *scope, const char *name, struct error *err);
