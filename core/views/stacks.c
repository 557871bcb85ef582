#include "views/stacks.h"

#include <inttypes.h>

#include "base/text.h"
#include "stacks/groups.h"
#include "stacks/text.h"
#include "symbols/owner.h"

/* A file may claim any size of job, so the ranks that have no trace are not all listed. */
#define MISSING_RANKS_LISTED 10000

static void put_group_text(struct buffer *out, struct stack_group *group)
{
    size_t count = ranks_count(&group->ranks);
    ranks_put_text(out, &group->ranks);
    if (count > 2)
        buffer_printf(out, " (%zu ranks)", count);
    buffer_printf(out, ", %s:\n", stacks_cause_text(stacks_capture(&group->stacks)->cause));
    stack_group_put_text(out, group);
}

int stacks_text(struct run *run, struct buffer *out)
{
    struct stack_groups all;
    int error = stack_groups_take(&all, run);
    for (size_t i = 0; i < BUFFER_COUNT(&all.groups, struct stack_group) && !error; i++) {
        buffer_puts(out, i ? "\n" : "");
        put_group_text(out, &BUFFER_ITEMS(&all.groups, struct stack_group)[i]);
    }
    buffer_puts(out, all.groups.size && all.without.size ? "\n" : "");
    for (size_t i = 0; i < BUFFER_COUNT(&all.without, struct stack_absence) && !error; i++) {
        struct stack_absence *absence = &BUFFER_ITEMS(&all.without, struct stack_absence)[i];
        buffer_puts(out, "no stacks of ");
        ranks_put_text(out, &absence->ranks);
        buffer_puts(out, ": ");
        text_put_printable(out, absence->why);
        buffer_putc(out, '\n');
    }
    buffer_puts(out, all.groups.size || all.without.size ? "" : "no stacks: there are no ranks\n");
    stack_groups_free(&all);
    return error ?: buffer_error(out);
}

/* Empty text is null. */
static void put_member(struct buffer *out, const char *before, const char *text)
{
    buffer_puts(out, before);
    if (*text)
        text_put_json(out, text, strlen(text));
    else
        buffer_puts(out, "null");
}

static const char *boolean(bool value)
{
    return value ? "true" : "false";
}

static void put_frame_json(struct buffer *out, const struct snapshot *stacks,
                           const struct stack_frame *frame)
{
    const char *file = snapshot_text(stacks, frame->file);
    put_member(out, "{\"function\":", snapshot_text(stacks, frame->function));
    put_member(out, ",\"file\":", basename(file));
    if (frame->line)
        buffer_printf(out, ",\"line\":%u", frame->line);
    else
        buffer_puts(out, ",\"line\":null");
    put_member(out, ",\"object\":", basename(snapshot_text(stacks, frame->object)));
    if (frame->flags & FRAME_PYTHON)
        buffer_puts(out, ",\"offset\":null");
    else
        buffer_printf(out, ",\"offset\":\"0x%" PRIx64 "\"", frame->offset);
    put_member(out, ",\"path\":", file);
    buffer_printf(out, ",\"owner\":\"%s\",\"inlined\":%s,\"python\":%s}", owner_name(frame->owner),
                  boolean(frame->flags & FRAME_INLINED), boolean(frame->flags & FRAME_PYTHON));
}

static void put_thread_json(struct buffer *out, const struct snapshot *stacks,
                            const struct stack *thread)
{
    put_member(out, "{\"name\":", snapshot_text(stacks, thread->name));
    buffer_printf(out, ",\"state\":\"%s\"", stack_state_name(thread->state));
    put_member(out, ",\"doing\":", snapshot_text(stacks, thread->doing));
    buffer_printf(out, ",\"tid\":%d,\"main\":%s,\"idle\":%s,\"holds_gil\":%s", thread->tid,
                  boolean(thread->flags & STACK_MAIN), boolean(rank_stacks_is_idle(stacks, thread)),
                  boolean(thread->flags & STACK_HOLDS_GIL));
    buffer_printf(out, ",\"processor_seconds\":%.2f", (double)thread->processor_time / SECOND);
    put_member(out, ",\"cut\":", snapshot_text(stacks, thread->cut));
    buffer_puts(out, ",\"frames\":[");
    const struct stack_frame *frame;
    for (uint32_t depth = 0; (frame = stacks_frame(stacks, thread, depth)); depth++) {
        buffer_puts(out, depth ? "," : "");
        put_frame_json(out, stacks, frame);
    }
    buffer_puts(out, "]}");
}

static void put_group_json(struct buffer *out, struct stack_group *group)
{
    static const char *const causes[] = {"", "stall", "no-call", "request", "crash"};
    const struct stacks_capture *capture = stacks_capture(&group->stacks);
    buffer_puts(out, "{\"ranks\":");
    ranks_put_json(out, &group->ranks, SIZE_MAX);
    put_member(out, ",\"cause\":", causes[capture->cause < COUNT_OF(causes) ? capture->cause : 0]);
    buffer_printf(out, ",\"time\":%.3f,\"threads\":[", (double)capture->time / SECOND);
    const struct stack *thread;
    for (uint32_t row = 1; (thread = stacks_thread(&group->stacks, row)); row++) {
        buffer_puts(out, row > 1 ? "," : "");
        put_thread_json(out, &group->stacks, thread);
    }
    buffer_puts(out, "]}");
}

int stacks_json(struct run *run, struct buffer *out)
{
    struct stack_groups all;
    int error = stack_groups_take(&all, run);
    buffer_puts(out, "{\"groups\":[");
    for (size_t i = 0; i < BUFFER_COUNT(&all.groups, struct stack_group) && !error; i++) {
        buffer_puts(out, i ? "," : "");
        put_group_json(out, &BUFFER_ITEMS(&all.groups, struct stack_group)[i]);
    }
    buffer_puts(out, "],\"without\":[");
    for (size_t i = 0; i < BUFFER_COUNT(&all.without, struct stack_absence) && !error; i++) {
        struct stack_absence *absence = &BUFFER_ITEMS(&all.without, struct stack_absence)[i];
        buffer_puts(out, i ? ",{\"ranks\":" : "{\"ranks\":");
        size_t count = ranks_count(&absence->ranks);
        size_t listed = absence->has_files ? count : MIN(count, MISSING_RANKS_LISTED);
        ranks_put_json(out, &absence->ranks, listed);
        if (listed < count)
            buffer_printf(out, ",\"ranks_more\":%zu", count - listed);
        put_member(out, ",\"why\":", absence->why);
        buffer_putc(out, '}');
    }
    buffer_puts(out, "]}\n");
    stack_groups_free(&all);
    return error ?: buffer_error(out);
}
