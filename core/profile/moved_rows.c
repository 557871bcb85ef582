#include "profile/moved_rows.h"

#include "base/sorted.h"
#include "base/table.h"

/* These keep the work for one function in proportion to its rows. */
#define VOTER_LIMIT 32
#define SHIFT_LIMIT 16

/* One run's rows of one function, by kind and position. */
struct scope_rows {
    struct timed_row *rows;
    size_t count;
};

/* What speaks for the other run's lines being `shift` further down. */
struct shift_vote {
    int64_t shift;
    int sure_pairs;
    bool has_call;
    double common_time;
};

static uint64_t text_key(const char *text, uint64_t seed)
{
    return table_key(text, strlen(text), seed);
}

/* A site is "slow.c:25" or "liblammps.so.0+0x2b0cab". */
static void read_site(struct timed_row *row)
{
    const char *mark = strrchr(row->site, ':') ?: strrchr(row->site, '+');
    row->file = table_key(row->site, mark ? (size_t)(mark - row->site) : strlen(row->site), 0);
    row->position = mark ? (int64_t)(strtoull(mark + 1, NULL, 0) & UINT32_MAX) : 0;
    row->kind = text_key(row->call, text_key(row->state, !strcmp(row->role, "children")));
    /* A system call's file may differ, and so may the lines in the words for a stretch. */
    row->kind = table_key(row->doing, *row->state ? strcspn(row->doing, "(") : 0, row->kind);
}

static int compare_rows(const void *left, const void *right)
{
    const struct timed_row *a = left, *b = right;
    int order = COMPARE(a->scope, b->scope) ?: COMPARE(a->kind, b->kind);
    return order ?: COMPARE(a->position, b->position) ?: COMPARE(b->time, a->time);
}

/* A file that only one run has may have been renamed, so its functions go by their names alone. */
static int sort_into_scopes(struct buffer rows[2])
{
    struct table files[2] = {0};
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < BUFFER_COUNT(&rows[side], struct timed_row); i++) {
            struct timed_row *row = &BUFFER_ITEMS(&rows[side], struct timed_row)[i];
            read_site(row);
            TABLE_ADD(&files[side], uint64_t, row->file);
        }
    }
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < BUFFER_COUNT(&rows[side], struct timed_row); i++) {
            struct timed_row *row = &BUFFER_ITEMS(&rows[side], struct timed_row)[i];
            bool is_shared = TABLE_FIND(&files[!side], uint64_t, row->file);
            row->scope = text_key(row->function, is_shared || !*row->function ? row->file : 0);
        }
        sorted_sort(&rows[side], sizeof(struct timed_row), compare_rows);
    }
    int error = buffer_error(&files[0].slots) ?: buffer_error(&files[1].slots);
    table_free(&files[0]);
    table_free(&files[1]);
    return error;
}

/* Goes through the pairs of free rows that `shift` makes, and with `joins` makes them partners. */
static struct shift_vote try_shift(const struct scope_rows sides[2], int64_t shift, bool joins)
{
    struct shift_vote vote = {.shift = shift};
    struct timed_row *a = sides[0].rows, *b = sides[1].rows;
    while (a < sides[0].rows + sides[0].count && b < sides[1].rows + sides[1].count) {
        int order = a->partner   ? -1
                    : b->partner ? 1
                                 : COMPARE(a->kind, b->kind) ?: COMPARE(a->position + shift, b->position);
        if (!order) {
            vote.sure_pairs += a->is_sure && b->is_sure;
            vote.has_call |= *a->call != '\0';
            vote.common_time += MAX(MIN(a->time, b->time), 0) + 1;
        }
        if (!order && joins) {
            a->partner = b;
            b->partner = a;
        }
        a += order <= 0;
        b += order >= 0;
    }
    return vote;
}

static bool pairs_in_place(struct shift_vote vote)
{
    return !vote.shift && vote.common_time > 0;
}

/* On equal evidence, lines are taken to be where they were. Stray samples are no evidence. */
static bool is_better(struct shift_vote a, struct shift_vote b)
{
    int order =
        COMPARE(a.sure_pairs, b.sure_pairs) ?: COMPARE(pairs_in_place(a), pairs_in_place(b));
    return (order ?: COMPARE(a.common_time, b.common_time) ?: COMPARE(llabs(b.shift), llabs(a.shift))) > 0;
}

/* Gives the costliest of the rows that have no partner yet. */
static size_t choose_voters(struct scope_rows side, const struct timed_row *voters[VOTER_LIMIT])
{
    size_t count = 0;
    for (const struct timed_row *row = side.rows; row < side.rows + side.count; row++) {
        if (row->partner || (count == VOTER_LIMIT && row->time <= voters[count - 1]->time))
            continue;
        size_t place = count < VOTER_LIMIT ? count++ : count - 1;
        for (; place && voters[place - 1]->time < row->time; place--)
            voters[place] = voters[place - 1];
        voters[place] = row;
    }
    return count;
}

/*
 * Once part of a function is paired, a lone row that is left on each side is more likely other
 * code that ran than a line that moved.
 */
static struct shift_vote choose_shift(const struct scope_rows sides[2], bool is_first)
{
    const struct timed_row *voters[2][VOTER_LIMIT];
    size_t counts[] = {choose_voters(sides[0], voters[0]), choose_voters(sides[1], voters[1])};
    struct shift_vote best = try_shift(sides, 0, false);
    for (size_t i = 0; i < counts[0] * counts[1]; i++) {
        const struct timed_row *a = voters[0][i / counts[1]], *b = voters[1][i % counts[1]];
        if (a->kind != b->kind)
            continue;
        struct shift_vote vote = try_shift(sides, b->position - a->position, false);
        bool is_credible = (is_first && *a->function) || vote.has_call || vote.sure_pairs > 1;
        if (is_credible && is_better(vote, best))
            best = vote;
    }
    return best;
}

static void pair_scope(const struct scope_rows sides[2])
{
    for (int round = 0; round < SHIFT_LIMIT; round++)
        if (!(try_shift(sides, choose_shift(sides, !round).shift, true).common_time > 0))
            break;
}

static struct scope_rows scope_at(const struct buffer *rows, size_t first)
{
    struct scope_rows scope = {BUFFER_ITEMS(rows, struct timed_row) + first, 1};
    while (first + scope.count < BUFFER_COUNT(rows, struct timed_row) &&
           scope.rows[scope.count].scope == scope.rows->scope)
        scope.count++;
    return scope;
}

int moved_rows_pair(struct buffer rows[2])
{
    int error = sort_into_scopes(rows);
    for (size_t a = 0, b = 0; !error && a < BUFFER_COUNT(&rows[0], struct timed_row) &&
                              b < BUFFER_COUNT(&rows[1], struct timed_row);) {
        int order = COMPARE(BUFFER_ITEMS(&rows[0], struct timed_row)[a].scope,
                            BUFFER_ITEMS(&rows[1], struct timed_row)[b].scope);
        if (order) {
            a += order < 0;
            b += order > 0;
            continue;
        }
        struct scope_rows sides[] = {scope_at(&rows[0], a), scope_at(&rows[1], b)};
        pair_scope(sides);
        a += sides[0].count;
        b += sides[1].count;
    }
    return error;
}
