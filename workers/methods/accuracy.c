#include "workers/methods/accuracy.h"

#include <math.h>

static double ratio(double part, double whole) {
    return whole > 0 ? part / whole : NAN;
}

struct class_accuracy accuracy_of_class(const struct confusion *confusion, int index) {
    struct class_accuracy made = {0};
    int64_t classes = confusion->classes;
    for (int64_t other = 0; other < classes; other++) {
        made.actual += confusion->counts[index * classes + other];
        made.predicted += confusion->counts[other * classes + index];
    }
    double right = (double)confusion->counts[index * classes + index];
    made.recall = ratio(right, (double)made.actual);
    made.precision = ratio(right, (double)made.predicted);
    made.f1 = ratio(2 * right, (double)(made.actual + made.predicted));
    return made;
}

struct accuracy accuracy_of(const struct confusion *confusion) {
    double all = 0, right = 0, by_chance = 0, recalls = 0, occurring = 0;
    for (int index = 0; index < confusion->classes; index++) {
        struct class_accuracy one = accuracy_of_class(confusion, index);
        all += (double)one.actual;
        right += (double)confusion->counts[(int64_t)index * confusion->classes + index];
        by_chance += (double)one.actual * (double)one.predicted;
        recalls += one.actual ? one.recall : 0;
        occurring += one.actual > 0;
    }
    return (struct accuracy){ratio(right, all), ratio(recalls, occurring),
                             ratio(right * all - by_chance, all * all - by_chance)};
}
