#include "export/drawing.h"

#include "json/write.h"

#define NANOSECONDS_PER_MICROSECOND 1000

/* With this many open, the oldest is given up before another begins. */
#define OPEN_SPAN_LIMIT 8192

/* Larger args are joined with no search for repeated keys, of which JSON readers take the last. */
#define SEARCHED_ARGS_LIMIT 4096

/* In a run with no times at all, events are this far apart. */
#define UNTIMED_STEP 1000

/* Viewers read ids as doubles, which hold this many bits. */
#define ID_BITS 53

#define END_OF_CYCLE "\"Record Window End\""
#define END_EXPIRED JSON_SPAN("{\"end_expired\":true}")
#define UNFINISHED JSON_SPAN("{\"unfinished\":true}")

static const struct json_span absent;

/* Writes the microseconds from `from` to `to`, with three decimals if it has a fraction. */
static ALWAYS_INLINE void write_time(struct buffer *out, const char *key, int64_t from, int64_t to)
{
    uint64_t time = (uint64_t)MAX(from, to) - (uint64_t)MIN(from, to);
    json_write_key(out, key);
    buffer_append(out, "-", to < from);
    json_put_unsigned(out, time / NANOSECONDS_PER_MICROSECOND);
    unsigned rest = (unsigned)(time % NANOSECONDS_PER_MICROSECOND);
    char fraction[] = {'.', (char)('0' + rest / 100), (char)('0' + rest / 10 % 10),
                       (char)('0' + rest % 10)};
    if (rest)
        buffer_append(out, fraction, sizeof(fraction));
}

static bool has_member(struct json_span object, struct json_span key)
{
    struct json_member member;
    for (struct json_walk walk = json_walk_object(object); json_next_member(&walk, &member);)
        if (member.key.size == key.size && !memcmp(member.key.data, key.data, key.size))
            return true;
    return false;
}

/* Writes the members of both objects. Where both have one, `later` wins. */
static void write_args(struct buffer *out, struct json_span earlier, struct json_span later)
{
    if (earlier.size && earlier.data[0] == '{' && !later.size) {
        json_write_raw(out, "args", earlier);
        return;
    }
    struct json_member member;
    json_begin_object(out, "args");
    for (struct json_walk walk = json_walk_object(earlier); json_next_member(&walk, &member);)
        if (later.size > SEARCHED_ARGS_LIMIT || !has_member(later, member.key))
            json_write_member(out, &member);
    for (struct json_walk walk = json_walk_object(later); json_next_member(&walk, &member);)
        json_write_member(out, &member);
    json_end_object(out);
}

/* Appends the line of a Kineto source as the event that it was, with `ts` counted from `base`. */
static void put_restored(struct buffer *out, const struct line *line, int64_t base)
{
    struct json_member member;
    buffer_puts(out, ",\n{");
    for (struct json_walk walk = json_walk_object(line->text); json_next_member(&walk, &member);) {
        if (line->has_ts && json_equals(member.key, "ts"))
            write_time(out, "ts", base, line->ts);
        else if (line->has_dur && json_equals(member.key, "dur"))
            write_time(out, "dur", 0, line->dur);
        else if (!json_equals(member.key, "rank"))
            json_write_member(out, &member);
    }
    json_end_object(out);
}

static void open_event(const struct drawing *drawing, char ph, int64_t track, struct buffer *out)
{
    buffer_puts(out, ",\n{");
    json_write_raw(out, "ph", (struct json_span){(char[]){'"', ph, '"'}, 3});
    json_write_integer(out, "pid", drawing->rank->input.rank);
    json_write_integer(out, "tid", track);
}

/* The caller goes on with the value of the one argument `key`, and two closing braces. */
static void open_metadata(const struct drawing *drawing, const char *name, int64_t track,
                          const char *key, struct buffer *out)
{
    open_event(drawing, 'M', track, out);
    json_write_integer(out, "ts", 0);
    json_write_text(out, "name", name);
    json_begin_object(out, "args");
    json_write_key(out, key);
}

void drawing_start(struct drawing *drawing, const struct plan *plan,
                   const struct planned_rank *rank, struct buffer *out)
{
    int number = rank->input.rank;
    *drawing = (struct drawing){.plan = plan,
                                .rank = rank,
                                .clock = plan->first_time,
                                .spans.format = plan->run->format,
                                .messages.rank = number};
    if (plan_is_round_trip(plan))
        return;
    open_metadata(drawing, "process_name", 0, "name", out);
    buffer_printf(out, "\"rank %d\"}}", number);
    open_metadata(drawing, "process_sort_index", 0, "sort_index", out);
    buffer_printf(out, "%d}}", number);
    if (rank->host.size) {
        open_metadata(drawing, "process_labels", 0, "labels", out);
        json_put(out, json_in_buffer(&rank->host));
        buffer_puts(out, "}}");
    }
}

/* Appends a string or a number as part of a longer string. */
static void put_unquoted(struct buffer *out, struct json_span value)
{
    if (json_is_string(value) || json_integer(value, &(int64_t){0}))
        json_put(out, json_inside(value));
}

/* If the source names the thread too, that event comes after this one and overrides it. */
static void name_track(const struct drawing *drawing, struct track track, const struct line *line,
                       struct buffer *out)
{
    struct json_span threads = json_in_buffer(&drawing->rank->threads);
    struct json_span name = json_find(json_element(threads, json_rank(line->tid)), "name");
    open_metadata(drawing, "thread_name", track.number, "name", out);
    buffer_putc(out, '"');
    if (name.size) {
        put_unquoted(out, name);
    } else {
        if (!json_is_string(line->tid) || !json_is_string(line->pid))
            buffer_puts(out, line->tid.size ? "thread " : "events");
        put_unquoted(out, line->tid);
    }
    if (track.lane)
        buffer_printf(out, " (lane %d)", track.lane + 1);
    buffer_puts(out, "\"}}");
}

/* An id ties events together only within its rank, its profiling cycle and its category. */
static uint64_t unique_id(const struct drawing *drawing, struct json_span cat, struct json_span id)
{
    uint64_t scope[] = {(uint64_t)drawing->rank->input.rank, drawing->cycle};
    uint64_t key = table_key(cat.data, cat.size, table_key(scope, sizeof(scope), 0));
    return table_key(id.data, id.size, key) >> (64 - ID_BITS);
}

static void put_others(const struct drawing *drawing, const struct line *line, struct buffer *out)
{
    struct json_member member;
    for (struct json_walk walk = json_walk_object(line->text); json_next_member(&walk, &member);) {
        if (json_equals(member.key, "id") && line->ph != 'C') /* there it is part of the name */
            json_write_unsigned(out, "id", unique_id(drawing, line->cat, member.value));
        else if (json_equals(member.key, "bind_id"))
            json_write_unsigned(out, "bind_id", unique_id(drawing, absent, member.value));
        else if (line_is_other(&member))
            json_write_member(out, &member);
    }
}

/* Draws `line` as an event of kind `ph`. `end` matters only to a span. */
static void put_event(const struct drawing *drawing, char ph, int64_t track,
                      const struct line *line, int64_t end, struct json_span more_args,
                      struct buffer *out)
{
    open_event(drawing, ph, track, out);
    write_time(out, "ts", drawing->plan->base, line->ts);
    if (ph == 'X')
        write_time(out, "dur", line->ts, MAX(end, line->ts));
    json_write_raw(out, "name", line->name.size ? line->name : JSON_SPAN("\"\""));
    if (line->cat.size)
        json_write_raw(out, "cat", line->cat);
    else if (ph != 'M')
        json_write_text(out, "cat", format_name(drawing->plan->run->format));
    if (line->has_others)
        put_others(drawing, line, out);
    if (line->args.size || more_args.size || ph == 'X')
        write_args(out, line->args, more_args);
    json_end_object(out);
}

static void parse_begin(struct line *line, const struct open_span *span)
{
    line_parse(line, (struct json_span){span->data, span->size});
    line->ts = span->time;
}

/* Draws a span as far as `end`, and removes it. It `crosses` one that began inside it. */
static int put_span(struct drawing *drawing, struct open_span *span, int64_t end, bool crosses,
                    struct json_span more_args, struct buffer *out)
{
    struct line line;
    parse_begin(&line, span);
    end = MAX(end, line.ts);

    /* PaRSEC's intervals have no parents, so two share no track even if one holds the other. */
    bool is_flat = drawing->plan->run->format == FORMAT_PARSEC;
    struct track track = {.number = span->thread};
    if (is_flat || crosses)
        track = tracks_book_lane(&drawing->tracks, span->thread, !is_flat, line.ts, end);
    if (track.is_new)
        name_track(drawing, track, &line, out);
    put_event(drawing, 'X', track.number, &line, end, more_args, out);
    open_spans_remove(&drawing->spans, span);
    return track.number < 0 ? -ENOMEM : 0;
}

static int begin_span(struct drawing *drawing, const struct line *line, int64_t track,
                      struct buffer *out)
{
    if (drawing->spans.count == OPEN_SPAN_LIMIT) {
        struct open_span *oldest = drawing->spans.oldest;
        struct line begin;
        parse_begin(&begin, oldest);
        put_event(drawing, 'i', oldest->thread, &begin, 0, JSON_SPAN("{\"unpaired\":\"B\"}"), out);
        open_spans_remove(&drawing->spans, oldest);
    }
    return open_spans_add(&drawing->spans, line, track, line->text.data, line->text.size);
}

static bool has_newer_on_track(const struct open_span *span)
{
    for (const struct open_span *newer = span->newer; newer; newer = newer->newer)
        if (newer->thread == span->thread)
            return true;
    return false;
}

static int end_span(struct drawing *drawing, struct line line, int64_t track, struct buffer *out)
{
    struct open_span *span = open_spans_find(&drawing->spans, &line, track);
    int64_t end = line.ts;
    if (span)
        return put_span(drawing, span, end, has_newer_on_track(span), line.args, out);

    if (drawing->rank->expired) {
        line.ts = MIN(MAX(drawing->rank->first_time, drawing->last_gap), end);
        put_event(drawing, 'X', track, &line, end, JSON_SPAN("{\"start_expired\":true}"), out);
    } else {
        put_event(drawing, 'i', track, &line, 0, JSON_SPAN("{\"unpaired\":\"E\"}"), out);
    }
    return 0;
}

/* The spans that are open at a gap may have ended in it. They are drawn as far as `known_until`. */
static int cut_spans(struct drawing *drawing, int64_t track, int64_t known_until,
                     struct buffer *out)
{
    int error = 0;
    for (struct open_span *span = drawing->spans.newest, *older; span && !error; span = older) {
        older = span->older;
        if (span->thread == track)
            error = put_span(drawing, span, known_until, false, END_EXPIRED, out);
    }
    return error;
}

/* Each end lies a nanosecond inside its call, since a viewer ties it to the span around it. */
static int put_arrows(struct drawing *drawing, const struct line *line, int64_t track,
                      struct buffer *out)
{
    const struct plan *plan = drawing->plan;
    int error = messages_follow(&drawing->messages, line);
    const struct buffer *found = &drawing->messages.found;
    for (size_t i = 0; i < BUFFER_COUNT(found, struct message); i++) {
        const struct message *message = BUFFER_ITEMS(found, struct message) + i;
        uint64_t id = plan_arrow(plan, message);
        if (!id)
            continue;
        int64_t time = message->is_send ? line->ts + (line->ts < plan->last_time)
                                        : line->ts - (line->ts > plan->first_time);
        open_event(drawing, message->is_send ? 's' : 'f', track, out);
        write_time(out, "ts", plan->base, time);
        json_write_raw(out, "name", JSON_SPAN("\"message\""));
        json_write_raw(out, "cat", JSON_SPAN("\"mpi\""));
        json_write_unsigned(out, "id", id);
        if (!message->is_send)
            json_write_raw(out, "bp", JSON_SPAN("\"e\""));
        json_end_object(out);
    }
    return error;
}

static void settle_time(struct drawing *drawing, struct line *line)
{
    if (line->ph == 'M')
        line->ts = drawing->plan->base;
    else if (line->has_ts)
        drawing->clock = line->ts;
    else
        line->ts = drawing->clock;
    if (!drawing->plan->timed)
        drawing->clock += UNTIMED_STEP;
}

static int64_t end_of_run(const struct drawing *drawing)
{
    return drawing->plan->timed ? drawing->plan->last_time : drawing->clock;
}

static int put_line(struct drawing *drawing, const struct line *line, int64_t track,
                    struct buffer *out)
{
    bool has_length = line->has_dur && line->dur >= 0;
    if (line->ph == 'B')
        return begin_span(drawing, line, track, out);
    if (line->ph == 'E')
        return end_span(drawing, *line, track, out);

    if (line->ph == 'X' && !has_length)
        put_event(drawing, 'X', track, line, end_of_run(drawing), UNFINISHED, out);
    else if (line->ph == 'i' && has_length)
        put_event(drawing, 'X', track, line, line_end(line), absent, out);
    else
        put_event(drawing, (char)(line->ph ?: 'i'), track, line, line_end(line), absent, out);
    drawing->cycle += line->ph == 'i' && json_equals(line->name, END_OF_CYCLE);
    return 0;
}

static bool describes_process(const struct line *line)
{
    return line->ph == 'M' && json_starts(line->name, "\"process_");
}

int drawing_add(struct drawing *drawing, struct line *line, struct buffer *out)
{
    if (plan_is_round_trip(drawing->plan)) {
        put_restored(out, line, drawing->plan->base);
        return 0;
    }
    if (describes_process(line)) /* the rank stands for all of its source's processes */
        return 0;
    struct track track = tracks_of_line(&drawing->tracks, line);
    if (track.number < 0)
        return -ENOMEM;
    if (track.is_new && !(line->ph == 'M' && json_equals(line->name, "\"thread_name\"")))
        name_track(drawing, track, line, out);

    int64_t last_time = drawing->clock;
    settle_time(drawing, line);
    int error = 0;
    if (drawing->plan->run->format == FORMAT_RANKFS && line_is_gap(line)) {
        drawing->last_gap = line->ts;
        error = cut_spans(drawing, track.number, MIN(last_time, line->ts), out);
    }
    error = error ?: put_line(drawing, line, track.number, out);
    if (!error && drawing->plan->channels.count)
        error = put_arrows(drawing, line, track.number, out);
    return error;
}

int drawing_finish(struct drawing *drawing, struct buffer *out)
{
    int error = 0;
    while (drawing->spans.newest && !error)
        error =
            put_span(drawing, drawing->spans.newest, end_of_run(drawing), false, UNFINISHED, out);
    return error;
}

int drawing_copy(struct drawing *copy, const struct drawing *drawing)
{
    *copy = (struct drawing){.plan = drawing->plan,
                             .rank = drawing->rank,
                             .clock = drawing->clock,
                             .last_gap = drawing->last_gap,
                             .cycle = drawing->cycle};
    return tracks_copy(&copy->tracks, &drawing->tracks)
               ?: open_spans_copy(&copy->spans, &drawing->spans)
               ?: messages_copy(&copy->messages, &drawing->messages);
}

void drawing_free(struct drawing *drawing)
{
    tracks_free(&drawing->tracks);
    open_spans_free(&drawing->spans);
    messages_free(&drawing->messages);
}

size_t drawing_weight(const struct drawing *drawing)
{
    return tracks_weight(&drawing->tracks) + drawing->spans.weight +
           messages_weight(&drawing->messages);
}
