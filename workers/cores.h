/* A worker's running jobs share its cores evenly, by the sizes of their OpenMP teams. */
#pragma once

/* Before any job, and again whenever the daemon changes the worker's share of the machine. */
void cores_start(int count);

/* A job's thread calls these at its start, now and then outside parallel regions, and at its end. */
void cores_join(void);
void cores_adjust(void);
void cores_leave(void);

/* Ends the calling thread's idle team. */
void cores_rest(void);
