/* The Range header, against RFC 9110's grammar as a regular expression. The input is a size of eight bytes,
 * then the header. */
#include "api/range.h"

#include "base/common.h"
#include "tests/fuzz/fuzz.h"

#include <regex.h>

/* Any position past 64 bits is as good as the last within them. */
static uint64_t position(const char *text, regmatch_t digits) {
    unsigned __int128 value = 0;
    for (regoff_t i = digits.rm_so; i < digits.rm_eo; i++)
        value = LESSER(value * 10 + (unsigned)(text[i] - '0'), UINT64_MAX);
    return (uint64_t)value;
}

void fuzz_one(struct scope *scope, const uint8_t *data, size_t size) {
    static regex_t grammar;
    if (!grammar.re_nsub)
        REQUIRE(regcomp(&grammar, "^bytes=([0-9]*)-([0-9]*)$", REG_EXTENDED | REG_ICASE) == 0);
    uint64_t length, first = 0, end = 0;
    if (size < sizeof length)
        return;
    memcpy(&length, data, sizeof length);
    const char *header = fuzz_text(scope, data + sizeof length, size - sizeof length);
    bool parsed = range_parse(header, length, &first, &end);
    regmatch_t parts[3];
    if (regexec(&grammar, header, COUNT_OF(parts), parts, 0) != 0) {
        REQUIRE(!parsed);
        return;
    }
    bool has_from = parts[1].rm_eo > parts[1].rm_so, has_to = parts[2].rm_eo > parts[2].rm_so;
    uint64_t from = position(header, parts[1]), to = has_to ? position(header, parts[2]) : UINT64_MAX;
    REQUIRE(parsed == ((has_from || has_to) && from <= to));
    REQUIRE(!parsed || (first <= end && end <= length));
    if (parsed && !has_from)
        REQUIRE(end == length && end - first == LESSER(to, length));
    else if (parsed)
        REQUIRE(from < length ? first == from && end - 1 == LESSER(to, length - 1) : first == end);
}
