/* A file that keeps some room beside the database. Deleting a job frees space but needs a commit first, so on
 * a full disk the reserve is given up, and nothing new is taken on until it fits again. Safe on any thread.
 */
#pragma once
#include "base/scope.h"

/* Starts given up, so that a server can open its database on a full disk. */
struct reserve *reserve_open(struct scope *scope, const char *state, struct error *err);

/* False when it was given up already. */
bool reserve_release(struct reserve *reserve);

/* Takes the room back if need be, or fails as a full disk. */
bool reserve_check(struct reserve *reserve, struct error *err);
