/* A real store for the targets that take addresses. */
#pragma once
#include "storage/storage.h"

/* What its files hold: those that an address may reach, and those that none may. */
#define STORE_OPEN "open"
#define STORE_SECRET "secret"

/* It holds /files/a.tif, /files/sub/b.tif and /data/lab/c.tif, with links beside them that lead in and out.
 */
struct storage *fuzz_store(void);

/* The descriptor of the loop to which that store posts. */
int fuzz_loop(void);
