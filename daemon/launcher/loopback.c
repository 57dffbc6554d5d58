/* swathd-loopback.so, preloaded into an mpirun whose ranks all run on this host. mpirun listens on every
 * address for daemons of its own on other hosts, takes their commands on trust, and has no setting to stop
 * that. This moves such a socket to the loopback address. */
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A wrapper script must pass the library on to mpirun, but the ranks have no use for it. */
__attribute__((constructor)) static void spare_the_ranks(void) {
    extern char *program_invocation_short_name;
    const char *name = program_invocation_short_name;
    if (strncmp(name, "mpi", 3) == 0 || strncmp(name, "orterun", 7) == 0 || strncmp(name, "prte", 4) == 0)
        (void)unsetenv("LD_PRELOAD");
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's names are reserved
int bind(int socket, __CONST_SOCKADDR_ARG given, socklen_t size) {
    union {
        struct sockaddr_storage any;
        struct sockaddr_in four;
        struct sockaddr_in6 six;
    } address = {0};
    if (size > sizeof address)
        return (int)syscall(SYS_bind, socket, given.__sockaddr__, size);
    memcpy(&address, given.__sockaddr__, size);
    if (address.any.ss_family == AF_INET && address.four.sin_addr.s_addr == htonl(INADDR_ANY))
        address.four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (address.any.ss_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&address.six.sin6_addr))
        address.six.sin6_addr = in6addr_loopback;
    return (int)syscall(SYS_bind, socket, &address, size);
}
