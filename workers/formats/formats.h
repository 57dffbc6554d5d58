/* Start-up of the libraries behind the readers and writers. */
#pragma once

/* Call it before any other function of this folder. It starts no thread, and later calls do nothing. */
void formats_start(void);
