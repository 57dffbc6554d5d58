/* How ranks talk to swathd-launcher. mpirun and srun forward text and mix their own in, so a message of
 * base/message.h goes as one line: RANK_LINE_MARK, then its JSON.
 *
 * The first rank reads "run" from its standard input, and ends when that closes. On its standard output it
 * writes "ready" once all the ranks have started, then "progress", "log" and "done". Any rank may write
 * "failed" on its standard error, and then waits to be stopped. */
#pragma once

#define RANK_LINE_MARK "swathd-rank "
