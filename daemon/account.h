/* A user as the scheduler sees one: the jobs that wait, the slots held, and the device time used of late. */
#pragma once
#include "daemon/line.h"

/* In the order of dispatch. A user's turn in one track is independent of the others. */
enum track { TRACK_CUDA, TRACK_CPU, TRACK_RANKS, TRACK_COUNT };

/* What keeps a job from starting. Where devices differ, the user is told the last of these that applies. */
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_QUOTA,
    OBSTACLE_BROKEN, /* no worker starts on the device, or no launcher for ranks */
    OBSTACLE_SLOTS,
    OBSTACLE_RANKS,         /* a job on ranks holds the device, or is about to */
    OBSTACLE_BUSY,          /* for a job on ranks: its devices are not empty yet */
    OBSTACLE_ALONE,         /* a suspect has the user's worker to itself, or waits to */
    OBSTACLE_HOST_MEMORY,   /* from here on, a smaller job may still start */
    OBSTACLE_DEVICE_MEMORY, /* our own jobs have it */
    OBSTACLE_FOREIGN,       /* the GPU has less free than our own jobs account for */
};

struct delay {
    enum obstacle obstacle;
    int64_t job;        /* its number */
    int64_t need, room; /* bytes; the room is negative when it is not known */
    int device;
};

/* So many of a user's jobs may wait for memory before those behind them wait too. */
enum { DELAYS_MOST = 4 };

struct standing {
    struct line line;
    int running;
    struct delay delays[DELAYS_MOST]; /* of the first jobs in the line, as of the last dispatch */
    int delay_count;
};

struct account {
    struct account *next;
    int64_t owner;
    struct standing tracks[TRACK_COUNT];
    struct line blocked; /* jobs that wait for other jobs' outputs */
    int admitted;        /* jobs on their way into the database */
    int weight;          /* device seconds that the running jobs use each second */
    double recent, recent_at;
};

/* TRACK_COUNT for a job that no device runs. */
enum track track_of(const struct job_record *job);

/* NULL for a user who has had no job; and when there is no memory for one. */
struct account *account_find(struct account *accounts, int64_t owner);
struct account *account_open(struct account **accounts, int64_t owner);
void account_free_all(struct account *accounts);

/* Puts an accepted job that is in none of the lines into the right one. False when there is no memory. */
bool account_add(struct account *account, const struct job_record *job);
/* False if the job was in none. */
bool account_remove(struct account *account, const struct job_record *job);
void account_clear(struct account *account);

int64_t account_waiting(const struct account *account);
int account_running(const struct account *account);

/* Notes that a job starts to use `weight` devices or, with a negative weight, stops. */
void account_use(struct account *account, enum track track, int weight);

/* Device seconds, each of which counts half as much after ACCOUNT_HALF_LIFE_SECONDS. */
enum { ACCOUNT_HALF_LIFE_SECONDS = 600 };
double account_recent(const struct account *account, double now);

/* Fair share: whether `account` is served before `other`. */
bool account_precedes(const struct account *account, const struct account *other, enum track track,
                      double now);
