#include "export/drawing.h"

#include "export/trace_event.h"

/* In a run with no times at all, events are this far apart. */
#define UNTIMED_STEP 1000

/* Viewers read ids as doubles, which hold this many bits. */
#define ID_BITS 53

#define END_OF_CYCLE "\"Record Window End\""
#define UNFINISHED JSON_SPAN("{\"unfinished\":true}")

static const struct json_span absent;

static void open_event(const struct drawing *drawing, char ph, int64_t track, struct buffer *out)
{
    buffer_puts(out, ",\n{\"ph\":\"");
    buffer_putc(out, ph);
    trace_event_put_number(out, "\",\"pid\":", (uint64_t)drawing->rank->input.rank);
    trace_event_put_number(out, ",\"tid\":", (uint64_t)track);
}

/* The caller goes on with the value of the one argument `key`, and two closing braces. */
static void open_metadata(const struct drawing *drawing, const char *name, int64_t track,
                          const char *key, struct buffer *out)
{
    open_event(drawing, 'M', track, out);
    buffer_printf(out, ",\"ts\":0,\"name\":\"%s\",\"args\":{\"%s\":", name, key);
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
    int64_t number;
    if (json_is_string(value))
        buffer_append(out, value.data + 1, value.size - 2);
    else if (json_integer(value, &number))
        json_put(out, value);
}

static struct json_span name_in_header(const struct drawing *drawing, struct json_span tid)
{
    struct json_walk walk = json_walk_array(json_in_buffer(&drawing->rank->threads));
    struct json_span thread;
    int64_t place;
    if (json_integer(tid, &place))
        while (json_next_element(&walk, &thread))
            if (place-- == 0)
                return json_find(thread, "name");
    return absent;
}

/* If the source names the thread too, that event comes after this one and overrides it. */
static void name_track(const struct drawing *drawing, struct track track, const struct line *line,
                       struct buffer *out)
{
    struct json_span name = name_in_header(drawing, line->tid);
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
            trace_event_put_number(out, ",\"id\":", unique_id(drawing, line->cat, member.value));
        else if (json_equals(member.key, "bind_id"))
            trace_event_put_number(out, ",\"bind_id\":", unique_id(drawing, absent, member.value));
        else if (line_is_other(&member))
            trace_event_put_member(out, &member);
    }
}

/* Draws `line` as an event of kind `ph`. `end` matters only to a span. */
static void put_event(const struct drawing *drawing, char ph, int64_t track,
                      const struct line *line, int64_t end, struct json_span more_args,
                      struct buffer *out)
{
    open_event(drawing, ph, track, out);
    trace_event_put_time(out, ",\"ts\":", drawing->plan->base, line->ts);
    if (ph == 'X')
        trace_event_put_time(out, ",\"dur\":", line->ts, MAX(end, line->ts));
    trace_event_put_json(out, ",\"name\":", line->name.size ? line->name : JSON_SPAN("\"\""));
    if (line->cat.size)
        trace_event_put_json(out, ",\"cat\":", line->cat);
    else if (ph != 'M')
        buffer_printf(out, ",\"cat\":\"%s\"", format_name(drawing->plan->run->format));
    if (line->has_others)
        put_others(drawing, line, out);
    if (line->args.size || more_args.size || ph == 'X')
        trace_event_put_args(out, line->args, more_args);
    buffer_putc(out, '}');
}

/* Draws a span that has been taken out, as far as `end`. */
static int put_span(struct drawing *drawing, struct span *span, int64_t end, bool crosses,
                    struct json_span more_args, struct buffer *out)
{
    struct line line;
    line_parse(&line, json_in_buffer(&span->text));
    line.ts = span->start;
    end = MAX(end, span->start);

    /* PaRSEC's intervals have no parents, so two share no track even if one holds the other. */
    bool is_flat = drawing->plan->run->format == FORMAT_PARSEC;
    struct track track = {.number = span->track};
    if (is_flat || crosses)
        track = tracks_book_lane(&drawing->tracks, span->track, !is_flat, span->start, end);
    if (track.is_new)
        name_track(drawing, track, &line, out);
    put_event(drawing, 'X', track.number, &line, end, more_args, out);
    buffer_free(&span->text);
    return track.number < 0 ? -ENOMEM : 0;
}

static int begin_span(struct drawing *drawing, const struct line *line, int64_t track,
                      struct buffer *out)
{
    if (spans_count(&drawing->spans) == OPEN_SPAN_LIMIT) {
        struct span oldest = spans_take(&drawing->spans, 0);
        struct line begin;
        line_parse(&begin, json_in_buffer(&oldest.text));
        begin.ts = oldest.start;
        put_event(drawing, 'i', oldest.track, &begin, 0, JSON_SPAN("{\"unpaired\":\"B\"}"), out);
        buffer_free(&oldest.text);
    }
    return spans_begin(&drawing->spans, line, track);
}

static int end_span(struct drawing *drawing, struct line line, int64_t track, struct buffer *out)
{
    struct span span;
    bool crosses;
    int64_t end = line.ts;
    if (spans_end(&drawing->spans, &line, track, &span, &crosses))
        return put_span(drawing, &span, end, crosses, line.args, out);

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
    for (size_t i = spans_count(&drawing->spans); i-- && !error;) {
        if (BUFFER_ITEMS(&drawing->spans.open, struct span)[i].track != track)
            continue;
        struct span span = spans_take(&drawing->spans, i);
        error =
            put_span(drawing, &span, known_until, false, JSON_SPAN("{\"end_expired\":true}"), out);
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
        trace_event_put_time(out, ",\"ts\":", plan->base, time);
        trace_event_put_number(out, ",\"name\":\"message\",\"cat\":\"mpi\",\"id\":", id);
        buffer_puts(out, message->is_send ? "}" : ",\"bp\":\"e\"}");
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
    static const char prefix[] = "\"process_";
    return line->ph == 'M' && line->name.size > strlen(prefix) &&
           !memcmp(line->name.data, prefix, strlen(prefix));
}

int drawing_add(struct drawing *drawing, struct line *line, struct buffer *out)
{
    if (plan_is_round_trip(drawing->plan)) {
        buffer_puts(out, ",\n");
        trace_event_put_restored(out, line, drawing->plan->base);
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
    while (spans_count(&drawing->spans) && !error) {
        struct span span = spans_take(&drawing->spans, spans_count(&drawing->spans) - 1);
        error = put_span(drawing, &span, end_of_run(drawing), false, UNFINISHED, out);
    }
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
               ?: spans_copy(&copy->spans, &drawing->spans)
               ?: messages_copy(&copy->messages, &drawing->messages);
}

void drawing_free(struct drawing *drawing)
{
    tracks_free(&drawing->tracks);
    spans_free(&drawing->spans);
    messages_free(&drawing->messages);
}

size_t drawing_weight(const struct drawing *drawing)
{
    return tracks_weight(&drawing->tracks) + spans_weight(&drawing->spans) +
           messages_weight(&drawing->messages);
}
