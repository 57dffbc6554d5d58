/* Addresses, as a URL gives them. None reaches outside its root, and what is uploaded to one is found there.
 */
#include "api/request.h"
#include "storage/address.h"
#include "storage/disk.h"
#include "storage/upload.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/store.h"

#include <stdlib.h>
#include <unistd.h>

static bool holds(const struct place *place, const char *text) {
    char content[16] = "";
    return pread(place->descriptor, content, sizeof content - 1, 0) >= 0 && strcmp(content, text) == 0;
}

static void check_place(struct scope *scope, const struct storage *storage, const struct place *place) {
    struct error err;
    char *real = realpath(place->path, NULL);
    REQUIRE(real && scope_defer(scope, free, real, &err));
    REQUIRE(disk_is_inside(real, storage->data[0].path) ||
            disk_is_inside(real, storage_path(scope, storage, USER_ADMIN, AREA_FILES, NULL, &err)));
    REQUIRE(S_ISDIR(place->status.st_mode) || holds(place, STORE_OPEN "\n"));
}

/* Leaves the store as it was. */
static void check_upload(struct scope *scope, const struct storage *storage, const char *address) {
    struct error err;
    struct place place;
    enum upload_outcome outcome;
    /* The shortest part of the address that does not exist yet is what the upload will make. */
    char *made = fuzz_text(scope, address, strlen(address)), *cut = made;
    while ((cut = strchr(cut + 1, '/')) &&
           (*cut = '\0', address_open(scope, storage, USER_ADMIN, made, &place, &err)))
        *cut = '/';
    struct upload *upload = upload_begin(scope, storage, USER_ADMIN, address, 3, &err);
    if (!upload || !upload_write(upload, "new", 3, &err) || !upload_finish(upload, false, &outcome, &err)) {
        fuzz_check_refusal(&err, NULL);
        return;
    }
    REQUIRE(outcome == UPLOAD_CREATED);
    REQUIRE(address_open(scope, storage, USER_ADMIN, address, &place, &err) && holds(&place, "new"));
    REQUIRE(upload_delete(storage, USER_ADMIN, made, true, &err));
    REQUIRE(!address_open(scope, storage, USER_ADMIN, address, &place, &err) && err.kind == ERROR_NOT_FOUND);
}

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    const struct storage *storage = fuzz_store();
    char *address = fuzz_text(scope, data, size);
    size_t length = url_decode(address);
    REQUIRE(length == strlen(address));
    struct place place;
    struct error err;
    if (address_open(scope, storage, USER_ADMIN, address, &place, &err))
        check_place(scope, storage, &place);
    else
        fuzz_check_refusal(&err, NULL);
    if (strncmp(address, "/files/", strlen("/files/")) == 0)
        check_upload(scope, storage, address);
}
