/* swathd-mpi.so: the only code that calls MPI. */
#include "workers/ranks/transport.h"

#include "base/common.h"

#include <dlfcn.h>
#include <mpi.h>

/* MPI counts in ints. */
static const int64_t PIECE_BYTES = 1 << 30;
static const double SPIN_SECONDS = 3e-3, LONGEST_NAP = 200e-6;

static int own_rank, rank_count;

static bool check(int status, struct error *err) {
    char text[MPI_MAX_ERROR_STRING] = "";
    if (status != MPI_SUCCESS)
        (void)MPI_Error_string(status, text, &(int){0});
    return status == MPI_SUCCESS || FAIL(err, ERROR_INTERNAL, NULL, "MPI failed: %s.", text);
}

static bool join(int *rank, int *size, struct error *err) {
    int provided = 0;
    bool joined = check(MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided), err) &&
                  check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), err) &&
                  check(MPI_Comm_rank(MPI_COMM_WORLD, &own_rank), err) &&
                  check(MPI_Comm_size(MPI_COMM_WORLD, &rank_count), err);
    *rank = own_rank;
    *size = rank_count;
    return joined;
}

/* MPI waits by spinning, on a core that a slower rank may need. So a rank that is early naps here. */
static bool await_all(struct error *err) {
    MPI_Request request = MPI_REQUEST_NULL;
    int status = MPI_Ibarrier(MPI_COMM_WORLD, &request), is_over = 0;
    for (double start = clock_seconds(); status == MPI_SUCCESS && !is_over;) {
        status = MPI_Test(&request, &is_over, MPI_STATUS_IGNORE);
        double waited = clock_seconds() - start;
        if (!is_over && waited > SPIN_SECONDS)
            (void)nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * LESSER(waited / 16, LONGEST_NAP))},
                            NULL);
    }
    return check(status, err); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker): MPI_Test completed it
}

struct transfers {
    MPI_Request *requests;
    MPI_Status *statuses;
    int *sizes; /* of those that are received, which come first */
    int count;
};

/* A parcel ends with a piece that is not whole, which may be empty, so one of another size is always seen. */
static int64_t pieces_of(struct parcel parcel) {
    return parcel.bytes / PIECE_BYTES + 1;
}

/* Each rank begins with the one after it, so that they do not all crowd the first. */
static bool post(struct transfers *transfers, const struct parcel *parcels, bool sending, struct error *err) {
    for (int step = 1; step < rank_count; step++) {
        int other = (own_rank + step) % rank_count;
        for (int64_t piece = 0; piece < pieces_of(parcels[other]); piece++) {
            char *data = (char *)parcels[other].data + piece * PIECE_BYTES;
            int size = (int)LESSER(PIECE_BYTES, parcels[other].bytes - piece * PIECE_BYTES);
            transfers->sizes[transfers->count] = size;
            MPI_Request *request = &transfers->requests[transfers->count++];
            if (!check(sending ? MPI_Isend(data, size, MPI_BYTE, other, 0, MPI_COMM_WORLD, request)
                               : MPI_Irecv(data, size, MPI_BYTE, other, 0, MPI_COMM_WORLD, request),
                       err))
                return false;
        }
    }
    return true;
}

static bool exchange(const struct parcel *sent, const struct parcel *received, struct error *err) {
    SCOPED struct scope scope = {0};
    int64_t most = 0;
    for (int rank = 0; rank < rank_count; rank++)
        most += pieces_of(sent[rank]) + pieces_of(received[rank]);
    struct transfers transfers = {SCOPE_NEW(&scope, MPI_Request, most, err),
                                  SCOPE_NEW(&scope, MPI_Status, most, err), SCOPE_NEW(&scope, int, most, err),
                                  0};
    if (!transfers.requests || !transfers.statuses || !transfers.sizes || !await_all(err) ||
        !post(&transfers, received, false, err))
        return false;
    int receipts = transfers.count;
    if (!post(&transfers, sent, true, err) ||
        !check(MPI_Waitall(transfers.count, transfers.requests, transfers.statuses), err))
        return false;
    for (int i = 0, size = 0; i < receipts; i++)
        if (MPI_Get_count(&transfers.statuses[i], MPI_BYTE, &size) != MPI_SUCCESS ||
            size != transfers.sizes[i])
            return FAIL(
                err, ERROR_INTERNAL, NULL,
                "The ranks fell out of step. Check that all hosts see the same files and the same swathd.");
    return true;
}

static void leave(void) {
    (void)MPI_Finalize();
}

static const char *library(void) {
    Dl_info found = {0};
    return dladdr(dlsym(RTLD_DEFAULT, "PMPI_Init_thread"), &found) ? found.dli_fname : NULL;
}

const struct transport swathd_transport = {sizeof(struct transport), join, exchange, leave, library};
