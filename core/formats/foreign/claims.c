#include "formats/foreign/claims.h"

#include <stdlib.h>

#include "base/sorted.h"
#include "formats/foreign/names.h"

typedef int claim_order(const void *one, const void *other);

static int by_shape(const void *one, const void *other)
{
    return name_compare_shapes(((const struct rank_claim *)one)->stem,
                               ((const struct rank_claim *)other)->stem);
}

static int by_stem(const void *one, const void *other)
{
    return strcmp(((const struct rank_claim *)one)->stem, ((const struct rank_claim *)other)->stem);
}

static int by_run(const void *first, const void *second)
{
    const struct rank_claim *one = first, *other = second;
    if (!one->reader || !other->reader)
        return COMPARE(!one->reader, !other->reader);
    int order = COMPARE(one->reader->format, other->reader->format);
    return order ? order : strcmp(one->run, other->run);
}

static int by_run_and_name(const void *one, const void *other)
{
    int order = by_run(one, other);
    if (!order)
        order = by_shape(one, other);
    return order ? order : by_stem(one, other);
}

/* A cycle with no event yet is the newest. */
static uint64_t start_of(const struct rank_claim *claim)
{
    return (uint64_t)claim->file->probe.start_time - 1;
}

static int by_rank_and_time(const void *first, const void *second)
{
    const struct rank_claim *one = first, *other = second;
    int order = COMPARE(one->rank == NAME_NO_RANK, other->rank == NAME_NO_RANK);
    if (!order && one->rank != NAME_NO_RANK) {
        order = by_run(one, other);
        order = order ? order : COMPARE(one->rank, other->rank);
        order = order ? order : COMPARE(start_of(one), start_of(other));
    }
    return order ? order : strverscmp(one->file->path, other->file->path);
}

/* Calls `visit` with each stretch of claims that `order` takes for equal. */
static void each_group(struct rank_claim *claims, size_t count, claim_order *order,
                       void (*visit)(struct rank_claim *group, size_t count))
{
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && !order(&claims[start], &claims[end]))
            end++;
        visit(claims + start, end - start);
    }
}

/* A file that is empty or unreadable is a rank like those that are named like it. */
static void share_format(struct rank_claim *shape, size_t count)
{
    const struct rank_claim *model = NULL;
    for (size_t i = 0; i < count; i++) {
        if (model && shape[i].reader && by_run(model, &shape[i]))
            return;
        if (shape[i].reader)
            model = &shape[i];
    }
    for (size_t i = 0; i < count && model; i++) {
        if (!shape[i].reader && shape[i].file->probe.undecided) {
            shape[i].reader = model->reader;
            shape[i].run = model->run;
        }
    }
}

static void offer_rank(struct rank_claim *claim, int64_t rank)
{
    if (claim->rank != NAME_NO_RANK)
        return;
    if (rank >= RANK_LIMIT)
        claim->over_limit = true;
    else
        claim->rank = rank;
}

/* A cycle whose header has not come yet has the rank of its process's other cycles. */
static void share_rank(struct rank_claim *stem, size_t count)
{
    int64_t rank = NAME_NO_RANK;
    for (size_t i = 0; i < count; i++)
        rank = MAX(rank, stem[i].rank);
    for (size_t i = 0; i < count; i++)
        offer_rank(&stem[i], rank);
}

/* The one number that differs is the rank, unless a file shows it to be something else. */
static void rank_by_difference(struct rank_claim *shape, size_t count)
{
    uint64_t differences = 0;
    for (size_t i = 1; i < count; i++)
        differences |= name_differences(shape[0].stem, shape[i].stem);
    if (__builtin_popcountll(differences) != 1)
        return;
    unsigned index = (unsigned)__builtin_ctzll(differences);
    bool all_pids = true;
    for (size_t i = 0; i < count; i++) {
        int64_t number = name_number(shape[i].stem, index), pid = shape[i].file->probe.facts.pid;
        if (shape[i].rank != NAME_NO_RANK && shape[i].rank != number)
            return;
        all_pids &= number > (int64_t)count && (pid == number || !shape[i].file->probe.reader);
    }
    for (size_t i = 0; i < count && !all_pids; i++)
        offer_rank(&shape[i], name_number(shape[i].stem, index));
}

/* Whether the files are cycles of one process, which names no rank. */
static bool is_one_process(const struct rank_claim *run, size_t count)
{
    bool one_stem = true, one_pid = run->reader->format == FORMAT_KINETO;
    for (size_t i = 0; i < count; i++) {
        const struct facts *facts = &run[i].file->probe.facts;
        one_stem &= !by_stem(run, &run[i]);
        one_pid &= *facts->host && !strcmp(facts->host, run->file->probe.facts.host) &&
                   facts->pid > 1 && facts->pid == run->file->probe.facts.pid;
        if (run[i].rank != NAME_NO_RANK)
            return false;
    }
    return one_stem || one_pid;
}

static void rank_run(struct rank_claim *run, size_t count)
{
    if (!run->reader)
        return;
    for (size_t i = 0; i < count; i++) {
        offer_rank(&run[i], run[i].file->pattern_rank);
        offer_rank(&run[i], run[i].file->probe.facts.rank);
        offer_rank(&run[i], name_rank(run[i].file->path, run->reader->format));
    }
    each_group(run, count, by_stem, share_rank);
    if (!is_one_process(run, count)) {
        each_group(run, count, by_shape, rank_by_difference);
        return;
    }
    for (size_t i = 0; i < count; i++)
        run[i].rank = 0;
}

int claims_make(struct claims *claims, const struct inventory *inventory)
{
    struct found_file *const *files = BUFFER_ITEMS(&inventory->files, struct found_file *);
    size_t count = BUFFER_COUNT(&inventory->files, struct found_file *);
    struct rank_claim *items = calloc(count + 1, sizeof(*items));
    *claims = (struct claims){.items = items, .count = count};
    for (size_t i = 0; i < count; i++)
        name_put_stem(&claims->stems, files[i]->path);
    if (!items || claims->stems.failed)
        return -ENOMEM;

    const char *stem = claims->stems.data;
    for (size_t i = 0; i < count; i++, stem += strlen(stem) + 1) {
        const struct file_probe *probe = &files[i]->probe;
        items[i] =
            (struct rank_claim){files[i], probe->reader, probe->facts.run, stem, NAME_NO_RANK, 0};
    }
    qsort(items, count, sizeof(*items), by_shape);
    each_group(items, count, by_shape, share_format);
    qsort(items, count, sizeof(*items), by_run_and_name);
    each_group(items, count, by_run, rank_run);
    qsort(items, count, sizeof(*items), by_rank_and_time);
    while (claims->ranked < count && items[claims->ranked].rank != NAME_NO_RANK)
        claims->ranked++;
    return 0;
}

void claims_free(struct claims *claims)
{
    free(claims->items);
    buffer_free(&claims->stems);
}

bool claims_share_run(const struct rank_claim *one, const struct rank_claim *other)
{
    return !by_run(one, other);
}

/* Only the profiler has cycles. They come from one process, and do not start at the same time. */
static bool is_next_cycle(const struct rank_claim *earlier, const struct rank_claim *later)
{
    const struct file_probe *one = &earlier->file->probe, *other = &later->file->probe;
    if (earlier->reader->format != FORMAT_KINETO ||
        (one->start_time && one->start_time == other->start_time))
        return false;
    /* Only in releases that name the host is the first event's pid sure to be the process's. */
    bool pids_known = *one->facts.host && one->facts.pid > 0 && other->facts.pid > 0;
    if (!by_stem(earlier, later))
        return !pids_known || one->facts.pid == other->facts.pid;
    if (!by_shape(earlier, later) && !name_differences(earlier->stem, later->stem))
        return false;
    if (!other->start_time)
        return one->start_time && !by_shape(earlier, later);
    return one->facts.pid == other->facts.pid && !strcmp(one->facts.host, other->facts.host);
}

static void put_limit(struct buffer *out)
{
    buffer_printf(out, "its rank is over the rank number limit of %d", RANK_LIMIT - 1);
}

void claims_put_problem(const struct rank_claim *claims, size_t count, struct buffer *problem)
{
    for (size_t i = 0; i < count && !problem->size; i++) {
        const char *path = claims[i].file->path;
        if (claims[i].over_limit) {
            buffer_printf(problem, "%s: ", path);
            put_limit(problem);
        } else if (i && !is_next_cycle(&claims[i - 1], &claims[i])) {
            buffer_printf(problem, RANK_CONFLICT, path, (int)claims->rank,
                          claims[i - 1].file->path);
        }
    }
}

void claim_put_reason(const struct rank_claim *claim, struct buffer *reason)
{
    const struct found_file *file = claim->file;
    if (file->error == -EXDEV) {
        buffer_puts(reason, LINK_OUT_OF_SOURCE);
    } else if (file->error) {
        buffer_printf(reason, "cannot be read: %s", strerror(-file->error));
    } else if (!file->probe.reader) {
        buffer_puts(reason, file->probe.why_not);
    } else {
        buffer_printf(reason, "in the %s format, but ", format_name(claim->reader->format));
        if (claim->over_limit)
            put_limit(reason);
        else
            buffer_puts(reason, "neither it nor the names tell its rank");
        buffer_puts(reason, "; say where the rank is with -o pattern=, as in trace_{rank}.json");
    }
}
