#include "formats/foreign/names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "json/walk.h"

#define DIGITS "0123456789"
#define SEPARATORS "-_=. "
#define PLACEHOLDER "{rank}"
#define PLACEHOLDER_LIMIT 4

static bool ends_with(const char *start, const char *end, const char *suffix)
{
    size_t size = strlen(suffix);
    return (size_t)(end - start) >= size && !strncasecmp(end - size, suffix, size);
}

static const char *end_before_gz(const char *name)
{
    const char *end = name + strlen(name);
    return ends_with(name, end, ".gz") ? end - strlen(".gz") : end;
}

bool name_ends_with(const char *name, const char *suffix)
{
    return ends_with(name, end_before_gz(name), suffix);
}

static const char *after_number(const char *digits)
{
    return digits + strspn(digits, DIGITS);
}

static const char *next_number(const char *text)
{
    return strpbrk(text, DIGITS);
}

/* One that is too large is INT64_MAX. */
static int64_t value_of(const char *digits)
{
    return strtoll(digits, NULL, 10);
}

/* Where `word` starts, if it is just before `position` or one separator away; else NULL. */
static const char *word_before(const char *start, const char *position, const char *word)
{
    if (position > start && strchr(SEPARATORS, position[-1]))
        position--;
    return ends_with(start, position, word) ? position - strlen(word) : NULL;
}

/* A local rank counts only where there is no other. Two that disagree say nothing. */
static int64_t labelled_rank(const char *path)
{
    int64_t rank = NAME_NO_RANK, local = NAME_NO_RANK;
    for (const char *digits = path; (digits = next_number(digits)); digits = after_number(digits)) {
        const char *word = word_before(path, digits, "rank");
        if (word && word_before(path, word, "local"))
            local = value_of(digits);
        else if (word && rank != NAME_NO_RANK && rank != value_of(digits))
            return NAME_NO_RANK;
        else if (word)
            rank = value_of(digits);
    }
    return rank == NAME_NO_RANK ? local : rank;
}

/* The number that ends just before `suffix`, at the end of the name. */
static int64_t last_number(const char *name, const char *suffix)
{
    if (!name_ends_with(name, suffix))
        return NAME_NO_RANK;
    const char *end = end_before_gz(name) - strlen(suffix), *digits = end;
    while (digits > name && json_is_digit(digits[-1]))
        digits--;
    return digits < end ? value_of(digits) : NAME_NO_RANK;
}

int64_t name_rank(const char *path, enum format format)
{
    int64_t rank = format == FORMAT_PARSEC ? last_number(path, ".prof") : labelled_rank(path);
    if (rank == NAME_NO_RANK && format == FORMAT_FLIGHT_RECORDER)
        rank = last_number(path, "");

    const char *extension = after_number(path);
    if (rank == NAME_NO_RANK && extension > path && *extension == '.' && !next_number(extension) &&
        value_of(path) < RANK_LIMIT)
        rank = value_of(path);
    return rank;
}

/* torch.profiler's handler puts the time in each name, and hand-written ones put the step. */
static bool counts_cycles(const char *path, const char *digits)
{
    static const char *const words[] = {"step", "iter", "iteration", "epoch", "cycle"};
    const char *after = after_number(digits);
    if (digits > path && digits[-1] == '.' && value_of(digits) >= RANK_LIMIT &&
        !strncasecmp(after, ".pt.trace.", strlen(".pt.trace.")))
        return true;
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (word_before(path, digits, words[i]))
            return true;
    return false;
}

bool name_is_cycle(const char *name)
{
    const char *digits = next_number(name);
    return *name != '.' && digits && !*after_number(digits) && counts_cycles(name, digits);
}

void name_put_stem(struct buffer *out, const char *path)
{
    for (const char *next = path, *end = end_before_gz(path); next < end;) {
        if (!json_is_digit(*next)) {
            buffer_putc(out, (char)tolower((unsigned char)*next++));
            continue;
        }
        if (!counts_cycles(path, next))
            json_put(out, json_between(next, after_number(next)));
        next = after_number(next);
    }
    buffer_putc(out, '\0');
}

/* Takes one byte, or a whole number as '0'. */
static int next_in_shape(const char **stem)
{
    if (!json_is_digit(**stem))
        return (unsigned char)*(*stem)++;
    while (json_is_digit(**stem))
        ++*stem;
    return '0';
}

int name_compare_shapes(const char *one, const char *other)
{
    for (;;) {
        int byte = next_in_shape(&one), difference = byte - next_in_shape(&other);
        if (difference || !byte)
            return difference;
    }
}

int64_t name_number(const char *stem, unsigned index)
{
    for (; (stem = next_number(stem)); stem = after_number(stem))
        if (!index--)
            return value_of(stem);
    return NAME_NO_RANK;
}

uint64_t name_differences(const char *one, const char *other)
{
    uint64_t differences = 0;
    for (uint64_t bit = 1; (one = next_number(one)) && (other = next_number(other)); bit <<= 1) {
        if (value_of(one) != value_of(other))
            differences |= bit ? bit : UINT64_MAX;
        one = after_number(one);
        other = after_number(other);
    }
    return differences;
}

const char *pattern_fault(const char *pattern)
{
    if (*pattern == '/')
        return "it must be relative to SOURCE";
    if (strlen(pattern) >= PATH_MAX)
        return "it is too long";
    if (name_ends_with(pattern, "/"))
        return "it must name files, not folders";
    for (const char *dots = pattern; (dots = strstr(dots, "..")); dots++)
        if ((dots == pattern || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
            return "it may not lead out of SOURCE";
    int count = 0;
    for (const char *brace = pattern; (brace = strchr(brace, '{')); brace++, count++)
        if (strncmp(brace, PLACEHOLDER, strlen(PLACEHOLDER)))
            return "the only placeholder is " PLACEHOLDER;
    return count > PLACEHOLDER_LIMIT ? "it has " PLACEHOLDER " too often" : NULL;
}

bool pattern_matches(const char *component, const char *name, int64_t *rank)
{
    const char *placeholder = strstr(component, PLACEHOLDER);
    if (!placeholder)
        return !fnmatch(component, name, 0);

    char wanted[PATH_MAX], found[NAME_MAX + 1];
    snprintf(wanted, sizeof(wanted), "%.*s", (int)(placeholder - component), component);
    for (const char *digits = name; (digits = next_number(digits)); digits = after_number(digits)) {
        int64_t value = value_of(digits);
        snprintf(found, sizeof(found), "%.*s", (int)(digits - name), name);
        if ((*rank == NAME_NO_RANK || *rank == value) && !fnmatch(wanted, found, 0) &&
            pattern_matches(placeholder + strlen(PLACEHOLDER), after_number(digits), &value)) {
            *rank = value;
            return true;
        }
    }
    return false;
}
