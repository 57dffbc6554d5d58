#include "workers/ranks/transport.h"

#include "base/beside.h"

#include <dlfcn.h>
#include <string.h>
#include <unistd.h>

const struct transport *transport_load(struct error *err) {
    SCOPED struct scope scope = {0};
    const char *path = beside_program(&scope, "swathd-mpi.so", err);
    if (!path)
        return NULL;
    if (access(path, F_OK) != 0)
        return FAIL_NULL(err, ERROR_UNAVAILABLE, "run.ranks",
                         "It was built without MPI; its administrator can install Open MPI and build again.");
    /* Open MPI's own modules look for its symbols in the global scope. */
    void *module = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    if (!module) {
        const char *cause = dlerror(), *slash = strrchr(cause, '/');
        return FAIL_NULL(err, ERROR_UNAVAILABLE, "run.ranks",
                         "The MPI module did not load (%s); the server's administrator can install Open MPI.",
                         slash ? slash + 1 : cause);
    }
    const struct transport *transport = dlsym(module, TRANSPORT_SYMBOL);
    if (!transport || transport->size != sizeof *transport)
        return FAIL_NULL(err, ERROR_UNAVAILABLE, "run.ranks", "The MPI module is from another build.");
    return transport;
}
