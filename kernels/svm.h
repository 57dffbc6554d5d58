/* Support vector machines: sequential minimal optimisation of many problems at once, and the kernel sums that
 * update their gradients and classify. Samples are rows of float32 features.
 *
 * A problem's weights carry their class's sign: w = y alpha. It minimises w'Kw / 2 - y'w with sum(w) = 0.
 * A sample's pull is y - Kw, the negated gradient. The weights are optimal once no sample whose weight can
 * rise pulls harder than one whose weight can fall; the greatest such difference is the gap. */
#pragma once
#include "kernels/arithmetic.h"

#include <stdbool.h>

enum svm_kernel_kind { SVM_RBF, SVM_LINEAR };

struct svm_kernel {
    enum svm_kernel_kind kind;
    float gamma;
    int features;
};

/* Distances from differences do not cancel where features are large or close. */
EVERYWHERE float svm_kernel_term(enum svm_kernel_kind kind, float a, float b, float sum) {
    return kind == SVM_RBF ? sum + (a - b) * (a - b) : sum + a * b;
}

EVERYWHERE float svm_kernel_value(const struct svm_kernel *kernel, float sum) {
    return kernel->kind == SVM_RBF ? exp_negative(-kernel->gamma * sum) : sum;
}

/* Some rows of a table of samples. */
struct svm_rows {
    const float *table;
    const int32_t *list; /* NULL for the first `count` */
    int count, stride;
};

EVERYWHERE const float *svm_row(const struct svm_rows *rows, int index) {
    return rows->table + (int64_t)(rows->list ? rows->list[index] : index) * rows->stride;
}

enum { SVM_MAX_CLASSES = 256, SVM_WORKING_SET = 4096, SVM_NO_KEY = INT32_MIN };

/* A pair of classes, or as much of one as is optimised at a time. */
struct svm_working_set {
    struct svm_kernel kernel;
    struct svm_rows rows; /* at most SVM_WORKING_SET; those of the positive class come first */
    int positives;
    double highest, lowest; /* a positive weight goes from 0 to `highest`, a negative from `lowest` to 0 */
    double tolerance;       /* of the gap */
    double strongest;       /* the greatest pull among the weights that can rise */
    double *weights, *pulls;
    int iterations;       /* the most to take, and then those taken */
    int64_t kernel_start; /* the sum of svm_kernel_size over the earlier sets */
};

EVERYWHERE int64_t svm_kernel_size(int count) {
    return (int64_t)count * ROUND_UP(count, 32);
}

EVERYWHERE double svm_ceiling(const struct svm_working_set *set, int index) {
    return index < set->positives ? set->highest : 0;
}

EVERYWHERE double svm_floor(const struct svm_working_set *set, int index) {
    return index < set->positives ? 0 : set->lowest;
}

/* The greatest key has the greatest value, to 11 bits, and holds its index: choosing is one reduction. */
EVERYWHERE int32_t svm_key(float value, int index) {
    int32_t bits = (int32_t)float_to_bits(value);
    return ((bits ^ ((bits >> 31) & INT32_MAX)) & -SVM_WORKING_SET) | index;
}

EVERYWHERE int svm_key_index(int32_t key) {
    return key & (SVM_WORKING_SET - 1);
}

/* Second-order selection (Fan, Chen and Lin, 2005): twice what a step along a pair would gain. */
EVERYWHERE float svm_gain(float difference, float curvature) {
    curvature = curvature > 1e-12F ? curvature : 1e-12F;
#ifdef __CUDA_ARCH__
    return __fdividef(difference * difference, curvature);
#else
    return difference * difference / curvature;
#endif
}

/* How far one weight rises and the other falls, given the room that each has. */
EVERYWHERE double svm_step(double difference, double curvature, double room_above, double room_below) {
    double step = difference / (curvature > 0 ? curvature : 1e-12), room = LESSER(room_above, room_below);
    return LESSER(step, room);
}

/* Lands exactly on the bound, which is `room` away in the direction of `step`. */
EVERYWHERE double svm_move(double weight, double step, double room, double bound) {
    return fabs(step) >= room ? bound : weight + step;
}

/* Improves each set's weights until its gap is below its tolerance or its iterations are spent. */
struct svm_solve {
    struct svm_working_set *sets;
    int count;
    int largest;         /* set's samples */
    int64_t kernel_size; /* the sum of svm_kernel_size over all the sets */
};

/* sums[group][output][query] = the sum over the group's vectors of weights[output][vector] K(query, vector)
 */
struct svm_sums {
    struct svm_kernel kernel;
    struct svm_rows queries, vectors;
    int groups, outputs;
    const int32_t *starts; /* [groups + 1] places among the vectors; NULL for one group of them all */
    const double *weights;
    double *sums;
    /* NULL, or the squared lengths of unlisted vectors, to have RBF values come from products. */
    const float *squares;
};

EVERYWHERE int svm_group_start(const struct svm_sums *args, int group) {
    return args->starts ? args->starts[group] : group * args->vectors.count;
}

/* The squared distance from each query to its nearest vector; infinite where there is none. */
struct svm_nearest {
    int features;
    struct svm_rows queries, vectors;
    bool skips_equal; /* a vector at no distance does not count */
    float *distances;
};

/* One against one, in LIBSVM's arrangement: a vector of class a weighs against class b in output b - (b > a).
 */
struct svm_vote {
    int classes, count;
    const double *sums;   /* [classes][classes - 1][count] */
    const double *biases; /* in the order of svm_pair */
    int32_t *winners;     /* the first of those with the most votes */
    float *confidence;    /* logistic(2 m), where m is the winner's least decision value against a rival */
};

/* For a < b: (0, 1), (0, 2), ..., (1, 2), ... */
EVERYWHERE int svm_pair(int classes, int a, int b) {
    return a * (2 * classes - a - 1) / 2 + b - a - 1;
}

/* Positive in favour of `own`. */
EVERYWHERE double svm_decision(const struct svm_vote *args, int query, int own, int rival) {
    int64_t a = LESSER(own, rival), b = GREATER(own, rival), outputs = args->classes - 1;
    double value = args->sums[(a * outputs + b - 1) * args->count + query] +
                   args->sums[(b * outputs + a) * args->count + query] +
                   args->biases[svm_pair(args->classes, (int)a, (int)b)];
    return value * (2 * (own < rival) - 1);
}

EVERYWHERE bool svm_wins(double decision, int own, int rival) {
    return (decision > 0) | ((own > rival) & (decision == 0));
}

/* A query's rivals are shared among a group of `lanes` threads of a warp. On the CPU that is one. */
#ifdef __CUDA_ARCH__
enum { SVM_LANE_CLASSES = SVM_MAX_CLASSES / 32 };
#define SVM_ACROSS_LANES(value, combined)                                                                  \
    for (int distance = lanes / 2; distance; distance /= 2) {                                              \
        auto other = __shfl_xor_sync((~0U >> (32 - lanes)) << (threadIdx.x % 32 - lane), value, distance); \
        value = combined;                                                                                  \
    }
#else
enum { SVM_LANE_CLASSES = SVM_MAX_CLASSES };
#define SVM_ACROSS_LANES(value, combined)
#endif

/* A lane's classes are `lane`, `lane + lanes` and so on. */
#define SVM_EACH_RIVAL(i, rival) \
    UNROLLED for (int i = 0, rival = lane; i < SVM_LANE_CLASSES && rival < args->classes; i++, rival += lanes)

/* A class is tried against all the others, which also counts one result for each of them. A knock-out among
 * one lane's classes picks the first. The next is the one with the fewest defeats so far that did best
 * against it, until none could still win. */
EVERYWHERE void svm_vote_one(const struct svm_vote *args, int query, int lane, int lanes) {
    int counted[SVM_LANE_CLASSES], winner = 0, fewest = SVM_MAX_CLASSES;
    float decisions[SVM_LANE_CLASSES], winning_margin = 0;
    int next = lane;
    SVM_EACH_RIVAL(i, rival) {
        counted[i] = 0;
        next += i > 0 ? (rival - next) * (svm_decision(args, query, next, rival) <= 0) : 0;
    }
    SVM_ACROSS_LANES(next, GREATER(next, other))
    while (next >= 0) {
        int own = next % SVM_MAX_CLASSES;
        int defeats = 0;
        float margin = INFINITY;
        SVM_EACH_RIVAL(i, rival) {
            double decision = rival == own ? INFINITY : svm_decision(args, query, own, rival);
            int wins = svm_wins(decision, own, rival);
            counted[i] += rival == own ? SVM_MAX_CLASSES : wins;
            defeats += !wins;
            decisions[i] = (float)decision;
            margin = LESSER(margin, decisions[i]);
        }
        SVM_ACROSS_LANES(defeats, defeats + other)
        SVM_ACROSS_LANES(margin, LESSER(margin, other))
        if (defeats < fewest + (own < winner))
            winner = own, fewest = defeats, winning_margin = margin;
        if (fewest == 0)
            break;
        next = -1;
        SVM_EACH_RIVAL(i, rival) {
            int lead = (int)(float_to_bits(clamp_float(-decisions[i], 0, INFINITY)) >> 16);
            int key = (SVM_MAX_CLASSES - 1 - counted[i] % SVM_MAX_CLASSES) << 23 | lead << 8 | rival;
            next = counted[i] < fewest + (rival < winner) ? GREATER(next, key) : next;
        }
        SVM_ACROSS_LANES(next, GREATER(next, other))
    }
    if (lane == 0) {
        float odds = exp_negative(-2 * fabsf(winning_margin));
        args->winners[query] = winner;
        args->confidence[query] = (winning_margin < 0 ? odds : 1) / (1 + odds);
    }
}
