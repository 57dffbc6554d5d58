/* The database's tables, as a series of steps from an empty file. */
#pragma once
#include "storage/database.h"

/* Takes the steps that the database lacks, each whole or not at all. Refuses a newer schema. */
bool schema_migrate(struct database *database, struct error *err);
