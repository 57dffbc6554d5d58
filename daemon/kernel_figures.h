/* What Linux tells about memory. Each figure is 0 where it does not. */
#pragma once
#include <stdint.h>
#include <sys/types.h>

/* The memory that would be free without the process: what it has in RAM, but for mapped files. */
int64_t kernel_private_bytes(pid_t process);

/* How many processes the kernel has killed for lack of memory since it started. */
int64_t kernel_memory_kills(void);
