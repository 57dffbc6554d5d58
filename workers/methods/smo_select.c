#include "workers/methods/smo_select.h"

#include "workers/methods/random.h"

/* Ties go by lot: at the start all of a class pulls alike, and its first samples may all be alike too. */
struct candidate {
    double merit;
    uint32_t lot;
    int32_t index;
};

static bool is_better(struct candidate a, struct candidate b) {
    return a.merit > b.merit || (a.merit == b.merit && a.lot > b.lot);
}

/* Moves the `wanted` best to the front, by Hoare's selection. */
static void bring_best_forward(struct candidate *items, int count, int wanted) {
    for (int low = 0, high = count - 1; wanted < count && low < high;) {
        struct candidate pivot =
            items[low + (int)(random_hash((uint64_t)low << 32 | high) % (high - low + 1))];
        int left = low, right = high;
        while (left <= right) {
            while (is_better(items[left], pivot))
                left++;
            while (is_better(pivot, items[right]))
                right--;
            if (left <= right) {
                struct candidate held = items[left];
                items[left++] = items[right];
                items[right--] = held;
            }
        }
        low = wanted >= left ? left : low;
        high = wanted <= right ? right : wanted < left ? low : high;
    }
}

/* Marks the best of the candidates, and returns how many that is. */
static int take(struct candidate *candidates, int count, int wanted, bool *taken) {
    bring_best_forward(candidates, count, wanted);
    for (int i = 0; i < LESSER(count, wanted); i++)
        taken[candidates[i].index] = true;
    return LESSER(count, wanted);
}

static struct candidate candidate_of(int index, int round, double merit) {
    return (struct candidate){merit, (uint32_t)random_hash((uint64_t)round << 32 | index), index};
}

bool smo_select(const struct smo_problem *problem, int round, int32_t *chosen, int count, struct error *err) {
    SCOPED struct scope scope = {0};
    struct candidate *candidates = SCOPE_NEW(&scope, struct candidate, problem->count, err);
    bool *taken = SCOPE_NEW(&scope, bool, problem->count, err);
    if (!candidates || !taken)
        return false;
    int found = 0;
    for (int i = 0; i < count; i++)
        if (smo_can_rise(problem, chosen[i]) && smo_can_fall(problem, chosen[i]))
            candidates[found++] = candidate_of(chosen[i], round, 0);
    int room = SVM_WORKING_SET - take(candidates, found, SVM_WORKING_SET / 2, taken);
    for (int sides = 2; sides > 0; sides--) {
        found = 0;
        for (int i = 0; i < problem->count; i++) {
            bool can = sides == 2 ? smo_can_rise(problem, i) : smo_can_fall(problem, i);
            double merit = !can ? -INFINITY : sides == 2 ? problem->pulls[i] : -problem->pulls[i];
            if (!taken[i] && (can || sides == 1))
                candidates[found++] = candidate_of(i, round, merit);
        }
        room -= take(candidates, found, room / sides, taken);
    }
    for (int i = 0; i < problem->count; i++)
        if (taken[i])
            *chosen++ = i;
    return true;
}
