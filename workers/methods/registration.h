/* Finds the map between two images of the same ground, or says why there is none to trust. */
#pragma once
#include "workers/methods/pyramid.h"

/* From the reference to the target, by their georeferencing. */
struct placement {
    struct affine map;
    struct bend bend; /* on the host */
};

struct registration_request {
    struct pyramid_source images[2]; /* the reference, then the target */
    bool same_bands;
    const struct placement *placement; /* to start from, or NULL */
    bool hyfm_only;
    bool affine; /* allow stretch and shear too */
};

enum finder { FINDER_PLACEMENT, FINDER_HYFM, FINDER_WIDE };

/* Lengths are in pixels of the coarser image. */
struct registration {
    struct placement placement; /* as found; it is bent only where the request's placement led to it */
    enum finder finder;
    struct box overlap;   /* in the reference */
    double overlap_share; /* of the smaller footprint */
    double score;         /* of the evidence, beyond that for any other map; set on failure too */
    double confidence;    /* the chance that an unrelated pair has less */
    double agreement;     /* the share of the overlap that matches */
    double deviation;     /* the map's standard error */
    double misfit;        /* how far an affine map that fits clearly better lies from it, or 0 */
    bool has_fill[2];     /* as in struct pyramid */
};

bool registration_find(struct task *task, const struct team *team, const struct registration_request *request,
                       struct registration *found, struct error *err);
