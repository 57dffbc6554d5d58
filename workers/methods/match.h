/* What the stages of registration share. Two searches propose candidates, and one refinement measures them
 * all.
 *
 * Every figure that a decision rests on is worked out by one rank and gathered, so the ranks stay in step. */
#pragma once
#include "workers/methods/registration.h"

enum { REFERENCE, TARGET };

struct match_pair {
    struct task *task;
    const struct team *team;
    struct pyramid images[2];
    int most_side; /* of HYFM's canvases, a power of two */
    bool shared;   /* the two have the same components */
};

/* The planes that templates and tiles compare. */
static inline int match_planes(const struct pyramid *image) {
    return LESSER(image->levels[0].count, MATCH_PLANES);
}

/* Draws views, which are in host memory, then high-passes and equalises them. `canvases` gives their shape,
 * and gets the values. */
enum texture { TEXTURE_PLAIN, TEXTURE_PAIRED, TEXTURE_WINDOWED };
bool match_texture(struct stream *stream, struct scope *scope, const struct view *views, enum texture texture,
                   struct canvases *canvases, struct error *err);

/* The `most` highest peaks of each surface, highest first, into peaks[count][most] on the host. */
bool match_peaks(struct stream *stream, struct peaks_find search, int most, struct peak *peaks,
                 struct error *err);

/* How well the images agree under a map, on a grid of one spacing. */
struct match_fit {
    double span;        /* as asked of match_measure */
    double step;        /* of the grid, in reference pixels */
    double pixel;       /* the coarser image's, in reference pixels */
    struct box overlap; /* in the reference */
    double area;        /* that has data in both, in reference pixels */
    double evidence; /* the log likelihood ratio against unrelated images, in nats, less what chance gives */
    /* The same, over the root of the tiles' worth of pixels. Look-alike roads and rivers give evidence in
     * proportion to the overlap's side, and a true match in proportion to its area. */
    double score;
    double density;         /* mutual information, in nats a sample */
    double agreement;       /* the share of the area whose tiles match */
    double deviation;       /* the map's standard error over the overlap, in reference pixels */
    double move;            /* from the map to `next`, in steps */
    double affine_move;     /* the same, if it could stretch and shear */
    struct affine next;     /* a better map */
    struct affine aside[2]; /* the map, moved some steps either way along what the images fix least well */
};

struct candidate {
    struct affine map; /* from the reference to the target */
    struct bend bend;  /* on the host */
    enum finder finder;
    double rank;            /* for the search's own use */
    bool is_affine;         /* refinement may stretch and shear it */
    bool is_softened;       /* the tiles are drawn without their finest detail */
    bool is_idle;           /* match_measure passes it over */
    bool is_final;          /* finer grids would add nothing */
    double evidence, score; /* the most on any grid */
    struct match_fit fit;
};

struct candidates {
    struct candidate *items;
    int count;
    double span; /* a grid with so many steps across the overlap is coarse enough for their errors */
};

/* Fits each candidate that is not idle, on a grid of about `span` steps across its overlap, or else of the
 * coarser image's pixels. */
bool match_measure(const struct match_pair *pair, struct candidate *items, int count, double span,
                   struct error *err);

/* How far apart two maps put the overlap, as a root mean square in reference pixels. */
double match_distance(struct affine a, struct affine b, struct box overlap);

/* Refines the candidates on ever finer grids, dropping the weak and the repeated, and sorts them by evidence.
 */
bool match_refine(const struct match_pair *pair, struct candidates *candidates, struct error *err);

/* A last refinement of a verified candidate. Detail near the pixel's own size is good evidence, but
 * interpolation moves it by some hundredths of a pixel, so here it is left out. */
bool match_polish(const struct match_pair *pair, struct candidate *candidate, struct error *err);

/* A guess at the scale and rotation, whose shift phase correlation is to find. */
struct trial_map {
    struct affine map;
    struct box box; /* of the reference: the part to compare */
};

/* Compares a square that holds both footprints, centre on centre. */
struct trial_map match_centred_trial(const struct match_pair *pair, double scale, double angle);

enum { HYFM_PEAKS = 50 };

/* HYFM's log-polar correlation. Fills two trials, a half turn apart, for each peak, best first. */
bool match_log_polar(const struct match_pair *pair, struct trial_map trials[2 * HYFM_PEAKS],
                     struct error *err);

/* HYFM's peak testing: candidates from the trials with the highest Cartesian peaks. */
bool match_shifts(const struct match_pair *pair, struct scope *scope, const struct trial_map *trials,
                  int count, struct candidates *candidates, struct error *err);

/* The wide search. Each stage looks for smaller footprints than the last, at several times the cost. */
enum { LADDER_STAGES = 3 };
bool match_ladder(const struct match_pair *pair, struct scope *scope, int stage,
                  struct candidates *candidates, struct error *err);

/* Keeps the `most` of the highest rank, in order. */
void match_keep_best(struct candidates *candidates, int most);
