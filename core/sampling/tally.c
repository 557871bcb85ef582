#include "sampling/tally.h"

#include <stdio.h>

#include "base/sorted.h"
#include "symbols/place.h"

/* Of the places that are kept: so many as they are, and up to so many with those by function. */
#define EXACT_PLACES 128
#define NAMED_PLACES (SAMPLED_PLACE_LIMIT - SAMPLE_IN_CALL * SAMPLE_CHILD * (SAMPLE_DEVICE + 1))
#define KEPT_LINKS 4096

/* It is trimmed at this many times what is kept. */
#define GROWTH 2

/* A line that blocks on more files than this has one place for all the others. */
#define FILES_OF_A_LINE 4

/* What tells apart the things in the index. */
enum index_kind {
    INDEX_PLACE_TEXT,
    INDEX_FRAME_TEXT,
    INDEX_FRAME,
    INDEX_LINK,
    INDEX_PLACE,
    INDEX_STACK,
    INDEX_FILES,
    INDEX_SAMPLE,
};

struct indexed {
    uint64_t key;
    uint32_t value; /* 0 if it is new */
};

struct place_spread {
    float times[SAMPLED_PERIOD_LIMIT];
};

#define PLACE_KEY_SIZE offsetof(struct sampled_place, samples)

/* The value lasts until the next call. If memory has run out, it is a new one each time. */
static uint32_t *look_up(struct tally *tally, enum index_kind kind, const void *data, size_t size)
{
    static uint32_t lost;
    struct indexed *item = TABLE_ADD(&tally->index, struct indexed, table_key(data, size, kind));
    lost = 0;
    return item ? &item->value : &lost;
}

static uint32_t add_text(struct tally *tally, enum index_kind kind, const char *text)
{
    if (!*text)
        return 0;
    struct snapshot *holder = kind == INDEX_PLACE_TEXT ? &tally->rows.summary : &tally->rows.stacks;
    uint32_t *offset = look_up(tally, kind, text, strlen(text));
    return *offset = *offset ?: snapshot_add_text(holder, text);
}

static uint32_t add_link(struct tally *tally, const struct snapshot *names,
                         struct stack_frame frame, uint32_t caller)
{
    struct snapshot *stacks = &tally->rows.stacks;
    frame.function = add_text(tally, INDEX_FRAME_TEXT, snapshot_text(names, frame.function));
    frame.file = add_text(tally, INDEX_FRAME_TEXT, snapshot_text(names, frame.file));
    frame.object = add_text(tally, INDEX_FRAME_TEXT, snapshot_text(names, frame.object));
    frame.build_id = 0;
    uint32_t *row = look_up(tally, INDEX_FRAME, &frame, sizeof(frame));
    *row = *row ?: snapshot_add(stacks, SNAPSHOT_FRAMES, &frame);
    struct stack_link link = {*row, caller};
    row = look_up(tally, INDEX_LINK, &link, sizeof(link));
    return *row = *row ?: snapshot_add(stacks, SNAPSHOT_LINKS, &link);
}

/* Each gives NULL if there is no such row, as when memory has run out. */
static struct sampled_place *place_at(const struct tally *tally, uint32_t row)
{
    return (struct sampled_place *)samples_place(&tally->rows, row);
}

static struct place_spread *spread_at(const struct tally *tally, uint32_t row)
{
    return row && row <= BUFFER_COUNT(&tally->spreads, struct place_spread)
               ? &BUFFER_ITEMS(&tally->spreads, struct place_spread)[row - 1]
               : NULL;
}

/* Finds the place that has the first two groups of fields of `key`, or adds it empty. */
static uint32_t add_place(struct tally *tally, const struct sampled_place *key)
{
    uint32_t *row = look_up(tally, INDEX_PLACE, key, PLACE_KEY_SIZE);
    if (!*row) {
        struct sampled_place empty = {0};
        memcpy(&empty, key, PLACE_KEY_SIZE);
        *row = snapshot_add(&tally->rows.summary, SNAPSHOT_PLACES, &empty);
        buffer_append(&tally->spreads, &(struct place_spread){0}, sizeof(struct place_spread));
    }
    return *row;
}

static uint32_t add_stack(struct tally *tally, uint32_t link, uint32_t place)
{
    struct sampled_stack stack = {.link = link, .place = place};
    uint32_t *row = look_up(tally, INDEX_STACK, &stack, sizeof(stack));
    return *row = *row ?: snapshot_add(&tally->rows.stacks, SNAPSHOT_SAMPLES, &stack);
}

static void set_doing(struct tally *tally, struct sampled_place *key, const char *doing)
{
    char any_file[64];
    size_t name = MIN(strcspn(doing, "("), sizeof(any_file) - sizeof("(...)"));
    memcpy(mempcpy(any_file, doing, name), "(...)", sizeof("(...)"));
    key->doing = add_text(tally, INDEX_PLACE_TEXT, doing);
    if (!strchr(doing, '"') || *look_up(tally, INDEX_PLACE, key, PLACE_KEY_SIZE))
        return;
    struct sampled_place general = *key;
    general.doing = add_text(tally, INDEX_PLACE_TEXT, any_file);
    if (++*look_up(tally, INDEX_FILES, &general, PLACE_KEY_SIZE) > FILES_OF_A_LINE)
        *key = general;
}

static uint32_t find_place(struct tally *tally, const struct weighed_sample *sample,
                           const struct named_stack *stack)
{
    struct place place;
    place_of_frames(&place, stack->names, stack->frames, stack->depth);
    bool has_line = strchr(place.site, ':');
    struct sampled_place key = {
        .state = (uint8_t)sample->state,
        .role = (uint8_t)sample->role,
        .activity = (uint8_t)stack->activity,
        .is_users = place.is_users,
    };
    key.site = add_text(tally, INDEX_PLACE_TEXT, has_line ? place.site : "");
    key.function = add_text(tally, INDEX_PLACE_TEXT,
                            *place.function || has_line ? place.function : place.site);
    key.caller =
        add_text(tally, INDEX_PLACE_TEXT, strchr(place.callers[0], ':') ? place.callers[0] : "");
    set_doing(tally, &key, stack->doing);
    return add_place(tally, &key);
}

static struct sampled_stack *find_stack(struct tally *tally, const struct weighed_sample *sample,
                                        const struct named_stack *stack)
{
    const uint64_t key[] = {table_key(stack->doing, strlen(stack->doing), stack->identity),
                            sample->state, sample->role, stack->activity};
    uint32_t row = *look_up(tally, INDEX_SAMPLE, key, sizeof(key));
    if (!row) {
        uint32_t link = 0;
        for (size_t i = MIN(stack->depth, SAMPLED_DEPTH_LIMIT); i--;)
            link = add_link(tally, stack->names, stack->frames[i], link);
        row = add_stack(tally, link, find_place(tally, sample, stack));
        *look_up(tally, INDEX_SAMPLE, key, sizeof(key)) = row;
    }
    return (struct sampled_stack *)samples_stack(&tally->rows, row);
}

/* Adds the part `share` of `used`, whose memory, if it has any, is the later. */
static void add_usage(struct usage *sum, const struct usage *used, double share)
{
    sum->running += (int64_t)((double)used->running * share);
    sum->ready += (int64_t)((double)used->ready * share);
    sum->main_running += (int64_t)((double)used->main_running * share);
    sum->main_ready += (int64_t)((double)used->main_ready * share);
    sum->outside_running += (int64_t)((double)used->outside_running * share);
    sum->outside_ready += (int64_t)((double)used->outside_ready * share);
    sum->outside_blocked += (int64_t)((double)used->outside_blocked * share);
    sum->major_faults += (uint64_t)((double)used->major_faults * share + 0.5);
    sum->read += (uint64_t)((double)used->read * share + 0.5);
    sum->written += (uint64_t)((double)used->written * share + 0.5);
    sum->memory = used->memory ?: sum->memory;
}

static void double_periods(struct tally *tally)
{
    const size_t half = SAMPLED_PERIOD_LIMIT / 2;
    for (size_t i = 0; i < half; i++) {
        struct usage both = tally->periods[2 * i];
        add_usage(&both, &tally->periods[2 * i + 1], 1);
        tally->periods[i] = both;
    }
    memset(tally->periods + half, 0, sizeof(tally->periods) / 2);
    struct place_spread *spread;
    for (uint32_t row = 1; (spread = spread_at(tally, row)); row++) {
        for (size_t i = 0; i < half; i++)
            spread->times[i] = spread->times[2 * i] + spread->times[2 * i + 1];
        memset(spread->times + half, 0, sizeof(*spread) / 2);
    }
    tally->period *= 2;
}

/* Shares out `used`, and `time` of a place that may be NULL, evenly over the span. */
static void share_out(struct tally *tally, struct time_span span, const struct usage *used,
                      struct place_spread *spread, int64_t time)
{
    int64_t to = span.to - tally->began, from = MIN(span.from - tally->began, to - 1);
    while (to > SAMPLED_PERIOD_LIMIT * tally->period)
        double_periods(tally);
    add_usage(&tally->total, used, 1);
    for (int64_t at = MAX(from, 0), end; at < to; at = end) {
        int64_t period = at / tally->period;
        end = MIN(to, (period + 1) * tally->period);
        double share = (double)(end - at) / (double)(to - from);
        add_usage(&tally->periods[period], used, share);
        if (spread)
            spread->times[period] += (float)((double)time * share);
    }
}

void tally_begin_periods(struct tally *tally, int64_t began)
{
    tally->began = began;
    tally->period = SNAPSHOT_FIRST_PERIOD;
    memset(tally->periods, 0, sizeof(tally->periods));
    if (tally->spreads.size)
        memset(tally->spreads.data, 0, tally->spreads.size);
}

uint32_t tally_add(struct tally *tally, const struct weighed_sample *sample,
                   const struct named_stack *stack)
{
    struct sampled_stack *row = find_stack(tally, sample, stack);
    struct sampled_place *place = row ? place_at(tally, row->place) : NULL;
    if (!place)
        return 0;
    row->samples += sample->count;
    row->time += sample->time;
    place->samples += sample->count;
    place->time += sample->time;
    place->ready += sample->ready;
    place->threads |= sample->thread;

    struct usage used = {0};
    if (sample->role == SAMPLE_MAIN && sample->state == SAMPLE_RUNNING) {
        used.outside_running = sample->time - sample->ready;
        used.outside_ready = sample->ready;
    } else if (sample->role == SAMPLE_MAIN && sample->state != SAMPLE_IN_CALL) {
        used.outside_blocked = sample->time;
    }
    share_out(tally, sample->span, &used, spread_at(tally, row->place), sample->time);
    if (sample->role == SAMPLE_MAIN && sample->count)
        tally->last_place = row->place;
    return row->place;
}

void tally_add_outcome(struct tally *tally, uint32_t row, enum step_outcome outcome, int64_t time)
{
    struct sampled_place *place = place_at(tally, row);
    if (place && outcome == STEP_SHORT_WAIT)
        place->before_short_wait += time;
    else if (place && outcome == STEP_LONG_WAIT)
        place->before_long_wait += time;
}

void tally_add_usage(struct tally *tally, struct time_span span, const struct usage *used)
{
    share_out(tally, span, used, NULL, 0);
}

/* Copies the costliest rows of one tally into another, and sums up the rest there. */
struct tally_copy {
    const struct tally *from;
    struct tally *to;
    uint32_t *places, *links; /* for each row's number in `from`, that in `to`; or 0 */
};

struct ranked_row {
    int64_t time;
    uint32_t row;
};

static int costliest_first(const void *left, const void *right)
{
    const struct ranked_row *a = left, *b = right;
    return COMPARE(b->time, a->time) ?: COMPARE(a->row, b->row);
}

static uint32_t copy_text(const struct tally_copy *copy, uint32_t text)
{
    return add_text(copy->to, INDEX_PLACE_TEXT, snapshot_text(&copy->from->rows.summary, text));
}

/* The place that a row is summed into, given how many there are already. */
static uint32_t choose_place(const struct tally_copy *copy, uint32_t row)
{
    const struct sampled_place *place = place_at(copy->from, row);
    uint32_t count = snapshot_count(&copy->to->rows.summary, SNAPSHOT_PLACES);
    struct sampled_place key = {
        .state = place->state, .role = place->role, .activity = place->activity};
    const char *function = snapshot_text(&copy->from->rows.summary, place->function);
    bool is_exact = count < EXACT_PLACES || row == copy->from->last_place;
    if (!is_exact && count + 1 >= NAMED_PLACES &&
        !*look_up(copy->to, INDEX_PLACE_TEXT, function, strlen(function)))
        return add_place(copy->to, &key);
    struct sampled_place named = key;
    named.function = copy_text(copy, place->function);
    named.is_users = place->is_users;
    if (is_exact) {
        named.site = copy_text(copy, place->site);
        named.caller = copy_text(copy, place->caller);
        named.doing = copy_text(copy, place->doing);
        return add_place(copy->to, &named);
    }
    bool has_room =
        count + 1 < NAMED_PLACES || *look_up(copy->to, INDEX_PLACE, &named, PLACE_KEY_SIZE);
    return add_place(copy->to, has_room ? &named : &key);
}

static void copy_place(const struct tally_copy *copy, uint32_t row)
{
    copy->places[row] = choose_place(copy, row);
    const struct sampled_place *place = place_at(copy->from, row);
    const struct place_spread *spread = spread_at(copy->from, row);
    struct sampled_place *sum = place_at(copy->to, copy->places[row]);
    struct place_spread *spread_sum = spread_at(copy->to, copy->places[row]);
    if (!sum || !spread || !spread_sum)
        return;
    sum->samples += place->samples;
    sum->time += place->time;
    sum->ready += place->ready;
    sum->threads |= place->threads;
    sum->before_short_wait += place->before_short_wait;
    sum->before_long_wait += place->before_long_wait;
    for (size_t i = 0; i < SAMPLED_PERIOD_LIMIT; i++)
        spread_sum->times[i] += spread->times[i];
}

static uint32_t copy_link(const struct tally_copy *copy, uint32_t row)
{
    const struct snapshot *stacks = &copy->from->rows.stacks;
    const struct stack_link *link = snapshot_row(stacks, SNAPSHOT_LINKS, row);
    const struct stack_frame *frame =
        link ? snapshot_row(stacks, SNAPSHOT_FRAMES, link->frame) : NULL;
    if (frame && link->caller < row && !copy->links[row])
        copy->links[row] = add_link(copy->to, stacks, *frame, copy_link(copy, link->caller));
    return frame ? copy->links[row] : 0;
}

static void copy_stack(const struct tally_copy *copy, uint32_t row)
{
    const struct sampled_stack *stack = samples_stack(&copy->from->rows, row);
    const struct snapshot *kept = &copy->to->rows.stacks;
    bool has_room = snapshot_count(kept, SNAPSHOT_SAMPLES) < SAMPLED_STACK_LIMIT &&
                    snapshot_count(kept, SNAPSHOT_LINKS) < KEPT_LINKS;
    uint32_t link = has_room ? copy_link(copy, stack->link) : 0;
    struct sampled_stack *sum = (struct sampled_stack *)samples_stack(
        &copy->to->rows, add_stack(copy->to, link, copy->places[stack->place]));
    if (sum) {
        sum->samples += stack->samples;
        sum->time += stack->time;
    }
}

static void copy_in_order(const struct tally_copy *copy, struct buffer *ranked,
                          void (*copy_row)(const struct tally_copy *copy, uint32_t row))
{
    sorted_sort(ranked, sizeof(struct ranked_row), costliest_first);
    for (size_t i = 0; i < BUFFER_COUNT(ranked, struct ranked_row); i++)
        copy_row(copy, BUFFER_ITEMS(ranked, struct ranked_row)[i].row);
    buffer_free(ranked);
}

/* `to` has no rows yet. */
static void copy_costliest(struct tally *to, const struct tally *from)
{
    const struct rank_samples *rows = &from->rows;
    struct tally_copy copy = {
        .from = from,
        .to = to,
        .places = calloc(snapshot_count(&rows->summary, SNAPSHOT_PLACES) + 1, sizeof(uint32_t)),
        .links = calloc(snapshot_count(&rows->stacks, SNAPSHOT_LINKS) + 1, sizeof(uint32_t)),
    };
    if (copy.places && copy.links) {
        struct buffer ranked = {0};
        const struct sampled_place *place;
        for (uint32_t row = 1; (place = samples_place(rows, row)); row++)
            buffer_append(&ranked, &(struct ranked_row){place->time, row},
                          sizeof(struct ranked_row));
        copy_in_order(&copy, &ranked, copy_place);
        const struct sampled_stack *stack;
        for (uint32_t row = 1; (stack = samples_stack(rows, row)); row++)
            buffer_append(&ranked, &(struct ranked_row){stack->time, row},
                          sizeof(struct ranked_row));
        copy_in_order(&copy, &ranked, copy_stack);
        to->last_place = copy.places[from->last_place];
    }
    free(copy.places);
    free(copy.links);
}

bool tally_trim(struct tally *tally)
{
    const struct rank_samples *rows = &tally->rows;
    if (snapshot_count(&rows->summary, SNAPSHOT_PLACES) < GROWTH * SAMPLED_PLACE_LIMIT &&
        snapshot_count(&rows->stacks, SNAPSHOT_SAMPLES) < GROWTH * SAMPLED_STACK_LIMIT &&
        tally->index.count < (size_t)2 * GROWTH * KEPT_LINKS)
        return false;
    struct tally whole = *tally;
    tally->rows = (struct rank_samples){0};
    tally->spreads = (struct buffer){0};
    tally->index = (struct table){0};
    copy_costliest(tally, &whole);
    tally_free(&whole);
    return true;
}

void tally_describe(const struct tally *tally, int64_t now, struct rank_samples *samples,
                    struct resources *resources)
{
    struct tally kept = {0};
    copy_costliest(&kept, tally);
    const struct place_spread *spread;
    struct sampled_place *place;
    for (uint32_t row = 1; (spread = spread_at(&kept, row)) && (place = place_at(&kept, row));
         row++)
        for (size_t i = 0; i < SAMPLED_PERIOD_LIMIT; i++)
            place->shares[i] =
                (uint8_t)(MIN(spread->times[i] / (float)tally->period, 1) * SAMPLED_PLACE_FULL +
                          0.5F);
    for (int64_t i = 0; i < SAMPLED_PERIOD_LIMIT && tally->began + i * tally->period < now; i++)
        snapshot_add(&kept.rows.summary, SNAPSHOT_USAGE, &tally->periods[i]);
    resources->period = tally->period;
    resources->last_place = kept.last_place;
    resources->total = tally->total;
    *samples = kept.rows;
    kept.rows = (struct rank_samples){0};
    tally_free(&kept);
}

void tally_free(struct tally *tally)
{
    samples_free(&tally->rows);
    buffer_free(&tally->spreads);
    table_free(&tally->index);
}
