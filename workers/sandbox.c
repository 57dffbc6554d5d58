/* Landlock limits files to an allow-list. A short seccomp deny-list covers what Landlock does not: a list of
 * allowed calls would break with each new NVIDIA driver. */
#include "workers/sandbox.h"

#include "base/common.h"
#include "base/scope.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <link.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Debian 12's header stops at version 2 of Landlock, so later rights are spelled out. */
enum {
    RIGHTS_OF_VERSION_1 = (1 << 13) - 1,
    RIGHT_TRUNCATE = 1 << 14,                   /* version 3 */
    SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS = 1 | 2, /* version 6 */
    READ = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    MODIFY = READ | LANDLOCK_ACCESS_FS_WRITE_FILE | RIGHT_TRUNCATE,
    OWN = MODIFY | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR |
          LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR | LANDLOCK_ACCESS_FS_REFER,
};

struct ruleset_attributes {
    uint64_t files, network, scoped;
};

struct ruleset {
    int descriptor;
    uint64_t handled;
};

static bool refused(struct error *err, const char *step) {
    return FAIL(err, ERROR_INTERNAL, NULL, "The worker could not %s: %s.", step, strerror(errno));
}

static bool allow(const struct ruleset *rules, const char *path, uint64_t rights) {
    struct landlock_path_beneath_attr rule = {rights & rules->handled, open(path, O_PATH | O_CLOEXEC)};
    if (rule.parent_fd < 0)
        return false;
    struct stat status;
    if (fstat(rule.parent_fd, &status) == 0 && !S_ISDIR(status.st_mode))
        rule.allowed_access &= MODIFY & ~LANDLOCK_ACCESS_FS_READ_DIR;
    bool added = syscall(SYS_landlock_add_rule, rules->descriptor, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
    (void)close(rule.parent_fd);
    return added;
}

/* Allows whichever of the files matching the pattern this machine has. */
static void allow_matching(const struct ruleset *rules, const char *pattern, uint64_t rights) {
    glob_t found = {0};
    if (glob(pattern, GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            (void)allow(rules, found.gl_pathv[i], rights);
    globfree(&found);
}

/* Relative entries are left out: they would open up whatever folder the daemon was started in. */
static void allow_search_path(const struct ruleset *rules, const char *variable) {
    const char *value = getenv(variable);
    char *copy = value ? strdup(value) : NULL;
    for (char *rest = copy; rest;) {
        const char *folder = strsep(&rest, ":");
        if (folder[0] == '/')
            (void)allow(rules, folder, READ);
    }
    free(copy);
}

static void allow_system(const struct ruleset *rules) {
    static const char *const variables[] = {"LD_LIBRARY_PATH", "PROJ_DATA", "PROJ_LIB", "GDAL_DATA"};
    allow_matching(rules, "/{usr,lib,lib64,sys,proc,proc/self/exe,etc/ld.so.cache,dev/urandom,dev/random}",
                   READ);
    allow_matching(rules, "/dev/{null,zero}", MODIFY);
    for (int i = 0; i < COUNT_OF(variables); i++)
        allow_search_path(rules, variables[i]);
}

static void allow_gpu(const struct ruleset *rules) {
    allow_matching(rules, "/dev/{nvidia*,dxg}", MODIFY);
    allow_matching(rules, "/{opt/nvidia*,opt/cuda*,etc/nvidia}", READ);
    (void)allow(rules, "/dev", LANDLOCK_ACCESS_FS_READ_DIR);

    /* The driver names its threads here, and finds no GPU if it cannot. A rule follows an inode, and /proc
     * keeps the same one only while it is open, so this descriptor stays open. */
    if (open("/proc/self/task", O_PATH | O_CLOEXEC) >= 0)
        (void)allow(rules, "/proc/self/task", MODIFY);

    /* The driver loads further libraries from its own folder, wherever that is. */
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
    struct link_map *map = NULL;
    char *path =
        driver && dlinfo(driver, RTLD_DI_LINKMAP, (void *)&map) == 0 ? realpath(map->l_name, NULL) : NULL;
    if (path)
        (void)allow(rules, dirname(path), READ);
    free(path);
}

/* Name look-ups, fabrics, and Open MPI's settings and modules, wherever it is installed. */
static bool allow_mpi(const struct ruleset *rules, const struct sandbox *sandbox, struct error *err) {
    SCOPED struct scope scope = {0};
    allow_matching(rules, "/etc/{openmpi*,pmix*,ucx,libibverbs.d,{hosts,{host,resolv,nsswitch,gai}.conf}}",
                   READ);
    allow_matching(rules, "/dev/infiniband/*", MODIFY);
    char *library = sandbox->mpi_library ? realpath(sandbox->mpi_library, NULL) : NULL;
    if (!scope_defer(&scope, free, library, err))
        return false;
    const char *installed =
        library ? scope_printf(&scope, err, "%s/{.,../share/{openmpi,pmix},../etc/{openmpi,pmix}*}",
                               dirname(library))
                : NULL;
    if (installed)
        allow_matching(rules, installed, READ);
    return allow(rules, sandbox->mpi_folder, OWN) || refused(err, "open MPI's folder");
}

static bool allow_user(const struct ruleset *rules, const struct sandbox *sandbox, struct error *err) {
    /* A data folder that is not mounted, or whose mount has gone stale, must not stop the jobs that do not
     * use it. */
    for (const char *const *folder = sandbox->readable; *folder; folder++)
        if (!allow(rules, *folder, READ) && access(*folder, F_OK) == 0)
            return refused(err, "open a folder that it is to read");
    return !sandbox->writable || allow(rules, sandbox->writable, OWN) ||
           refused(err, "open its scratch folder");
}

static bool is_single_threaded(struct error *err) {
    glob_t threads = {0};
    size_t count = glob("/proc/self/task/*", 0, NULL, &threads) == 0 ? threads.gl_pathc : 1;
    globfree(&threads);
    return count == 1 ||
           FAIL(err, ERROR_INTERNAL, NULL, "The worker started %zu threads before its sandbox.", count);
}

static bool restrict_files(const struct sandbox *sandbox, int version, struct error *err) {
    struct ruleset_attributes attributes = {
        .files = RIGHTS_OF_VERSION_1 | (version >= 2 ? LANDLOCK_ACCESS_FS_REFER : 0) |
                 (version >= 3 ? RIGHT_TRUNCATE : 0),
        .scoped = version >= 6 ? SCOPE_ABSTRACT_SOCKETS_AND_SIGNALS : 0,
    };
    struct ruleset rules = {(int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0),
                            attributes.files};
    if (rules.descriptor < 0)
        return refused(err, "create its Landlock rules");
    allow_system(&rules);
    if (sandbox->gpu)
        allow_gpu(&rules);
    bool done =
        allow_user(&rules, sandbox, err) && (!sandbox->mpi_folder || allow_mpi(&rules, sandbox, err)) &&
        (syscall(SYS_landlock_restrict_self, rules.descriptor, 0) == 0 || refused(err, "apply Landlock"));
    (void)close(rules.descriptor);
    return done;
}

/* Other programs, other processes, ways round the file rules, and the changes to files that Landlock ignores.
 */
static const char denied_calls[] =
#ifndef __SANITIZE_ADDRESS__ /* the leak checker traces its own process */
    "ptrace "
#endif
    "execve execveat process_vm_readv process_vm_writev pidfd_getfd io_uring_setup bpf perf_event_open "
    "mount umount2 pivot_root chroot unshare setns open_by_handle_at keyctl add_key request_key "
    "init_module finit_module delete_module kexec_load reboot "
    "truncate chmod fchmodat chown lchown fchownat setxattr lsetxattr removexattr lremovexattr";

enum sockets { SOCKETS_NONE, SOCKETS_LOCAL, SOCKETS_ALL };

static bool restrict_calls(enum sockets sockets, bool is_threaded, struct error *err) {
    SCOPED struct scope scope = {0};
    char *names = scope_printf(&scope, err, "%s", denied_calls);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    if (!filter)
        return refused(err, "create its seccomp filter");
    if (!scope_defer(&scope, seccomp_release, filter, err) || !names)
        return false;
    int status = is_threaded ? seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) : 0;
    if (status == 0 && sockets == SOCKETS_LOCAL)
        status = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(socket), 1,
                                  SCMP_A0(SCMP_CMP_NE, AF_UNIX, 0));
    if (status == 0 && sockets == SOCKETS_NONE)
        status = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(socket), 0);
    while (names && status == 0)
        status = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM),
                                  seccomp_syscall_resolve_name(strsep(&names, " ")), 0);
    if (status == 0)
        status = seccomp_load(filter);
    errno = -status;
    return status == 0 || refused(err, "apply its seccomp filter");
}

/* One that has gets as far as the bad pointer. */
static bool kernel_has_seccomp(void) {
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL, 0, 0) < 0 && errno == EFAULT;
}

bool sandbox_leave_network(struct error *err) {
    return !kernel_has_seccomp() || restrict_calls(SOCKETS_LOCAL, true, err);
}

bool sandbox_enter(struct sandbox *sandbox, struct error *err) {
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return refused(err, "give up new privileges");
    int version = (int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    bool has_seccomp = kernel_has_seccomp();
    /* The NVIDIA driver needs local sockets. */
    enum sockets sockets = sandbox->mpi_folder ? SOCKETS_ALL : sandbox->gpu ? SOCKETS_LOCAL : SOCKETS_NONE;
    if ((version > 0 && !restrict_files(sandbox, version, err)) ||
        (has_seccomp && !restrict_calls(sockets, false, err)))
        return false;

    char files[80] = "files NOT confined (this kernel lacks Landlock)";
    if (version > 0)
        (void)snprintf(files, sizeof files, "files confined (Landlock version %d)", version);
    (void)snprintf(sandbox->level, sizeof sandbox->level, "%s, %s", files,
                   has_seccomp ? "network denied (seccomp)"
                               : "network NOT denied (this kernel lacks seccomp)");
    return is_single_threaded(err);
}
