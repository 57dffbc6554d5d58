/* Each attempt runs in a child that confines itself, on files that this test makes. */
#include "base/common.h"
#include "tests/unit/unit.h"
#include "workers/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOT_ENTERED = 200, NOT_ENFORCED };
enum action { READ, WRITE, CREATE, REMOVE, TRUNCATE, CHANGE_MODE, MOVE_HERE, LINK_HERE, SOCKET, EXECUTE };

struct attempt {
    enum action action;
    int error; /* 0 where it is allowed */
    const char *path;
    int family;
    bool gpu, is_rank, is_on_one_host;
};

static char root[] = "/tmp/swathd-sandbox-XXXXXX";

static int make_files(void **state) {
    (void)state;
    if (!mkdtemp(root) || chdir(root) || mkdir("data", 0700) || mkdir("scratch", 0700) ||
        mkdir("other", 0700) || mkdir("mpi", 0700))
        return -1;
    return close(creat("data/scene", 0600)) || close(creat("other/scene", 0600)) ||
           symlink("../other/scene", "data/link") || symlink("unreachable", "unreachable");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int remove_files(void **state) {
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static int act(const struct attempt *attempt) {
    switch (attempt->action) {
    case READ:
        return open(attempt->path, O_RDONLY);
    case WRITE:
        return open(attempt->path, O_WRONLY);
    case CREATE:
        return creat(attempt->path, 0600);
    case REMOVE:
        return unlink(attempt->path);
    case TRUNCATE:
        return truncate(attempt->path, 0);
    case CHANGE_MODE:
        return chmod(attempt->path, 0644);
    case MOVE_HERE:
        return rename(attempt->path, "scratch/moved");
    case LINK_HERE:
        return symlink(attempt->path, "scratch/link");
    case SOCKET:
        return socket(attempt->family, SOCK_STREAM, 0);
    case EXECUTE:
        return execl(attempt->path, attempt->path, NULL);
    }
    return 0;
}

static int attempt_confined(const struct attempt *attempt) {
    struct sandbox sandbox = {(const char *[]){"data", "unmounted", "unreachable", NULL}, "scratch",
                              .gpu = attempt->gpu};
    sandbox.mpi_folder = attempt->is_rank ? "mpi" : NULL;
    if (!sandbox_enter(&sandbox, &(struct error){0}) ||
        (attempt->is_on_one_host && !sandbox_leave_network(&(struct error){0})))
        return NOT_ENTERED;
    if (strstr(sandbox.level, "NOT"))
        return NOT_ENFORCED;
    return act(attempt) < 0 ? errno : 0;
}

static void *sleep_on(void *unused) {
    (void)pause();
    return unused;
}

static int outcome(const struct attempt *attempt, bool after_a_thread) {
    pid_t child = fork();
    if (child == 0) {
        if (after_a_thread)
            (void)pthread_create(&(pthread_t){0}, NULL, sleep_on, NULL);
        _exit(attempt_confined(attempt));
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void test_only_the_named_folders_are_open(void **state) {
    (void)state;
    static const struct attempt attempts[] = {
        {READ, 0, .path = "data/scene"},
        {READ, 0, .path = "data"},
        {CREATE, 0, .path = "scratch/result"},
        {REMOVE, 0, .path = "scratch/result"},
        {READ, EACCES, .path = "other/scene"},
        {READ, EACCES, .path = "other/scene", .gpu = true},
        {READ, EACCES, .path = "other"},
        {READ, EACCES, .path = "data/link"},
        {WRITE, EACCES, .path = "data/scene"},
        {CREATE, EACCES, .path = "data/new"},
        {REMOVE, EACCES, .path = "data/scene"},
        {MOVE_HERE, EACCES, .path = "data/scene"},
        {LINK_HERE, EACCES, .path = "../other/scene"},
        {TRUNCATE, EPERM, .path = "data/scene"},
        {CHANGE_MODE, EPERM, .path = "other/scene"},
        {EXECUTE, EPERM, .path = "data/scene"},
        {SOCKET, EPERM, .family = AF_INET},
        {SOCKET, EPERM, .family = AF_UNIX},
        {SOCKET, EPERM, .family = AF_INET, .gpu = true},
        {SOCKET, EPERM, .family = AF_INET6, .gpu = true},
        {SOCKET, 0, .family = AF_UNIX, .gpu = true},
        {CREATE, EACCES, .path = "mpi/segment"},
        {CREATE, 0, .path = "mpi/segment", .is_rank = true},
        {READ, EACCES, .path = "other/scene", .is_rank = true},
        {EXECUTE, EPERM, .path = "data/scene", .is_rank = true},
        {SOCKET, 0, .family = AF_INET, .is_rank = true},
        {SOCKET, EPERM, .family = AF_INET, .is_rank = true, .is_on_one_host = true},
        {WRITE, EACCES, .path = "/proc/thread-self/comm"},
        {WRITE, 0, .path = "/proc/thread-self/comm", .gpu = true},
    };
    for (int i = 0; i < COUNT_OF(attempts); i++) {
        int error = outcome(&attempts[i], false);
        if (error == NOT_ENFORCED)
            skip();
        if (error != attempts[i].error)
            fail_msg("attempt %d ended with %d, not %d", i, error, attempts[i].error);
    }
}

static void test_a_thread_outside_the_sandbox_is_refused(void **state) {
    (void)state;
    assert_int_equal(outcome(&(struct attempt){READ, .path = "data"}, true), NOT_ENTERED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_the_named_folders_are_open),
        cmocka_unit_test(test_a_thread_outside_the_sandbox_is_refused),
    };
    return cmocka_run_group_tests(tests, make_files, remove_files);
}
