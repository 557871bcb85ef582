#include "views/stacks.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "stacks/groups.h"
#include "symbols/owner.h"
#include "json/write.h"

/* A file may claim any size of job, so the ranks that have no trace are not all listed. */
#define MISSING_RANKS_LISTED 10000

static void put_group_text(struct buffer *out, struct stack_group *group)
{
    size_t count = ranks_count(&group->ranks);
    ranks_put_text(out, &group->ranks);
    if (count > 2)
        buffer_printf(out, " (%zu ranks)", count);
    buffer_puts(out, ", ");
    stack_group_put_occasion(out, group);
    buffer_puts(out, ":\n");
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

static void write_frame(struct buffer *out, const struct snapshot *stacks,
                        const struct stack_frame *frame)
{
    const char *file = snapshot_text(stacks, frame->file);
    char offset[sizeof("0x") + 2 * sizeof(frame->offset)];
    snprintf(offset, sizeof(offset), "0x%" PRIx64, frame->offset);
    json_begin_object(out, NULL);
    json_write_text_if_any(out, "function", snapshot_text(stacks, frame->function));
    json_write_text_if_any(out, "file", basename(file));
    json_write_integer_if(out, "line", frame->line, frame->line);
    json_write_text_if_any(out, "object", basename(snapshot_text(stacks, frame->object)));
    json_write_text(out, "offset", frame->flags & FRAME_PYTHON ? NULL : offset);
    json_write_text_if_any(out, "path", file);
    json_write_text(out, "owner", owner_name(frame->owner));
    json_write_boolean(out, "inlined", frame->flags & FRAME_INLINED);
    json_write_boolean(out, "python", frame->flags & FRAME_PYTHON);
    json_end_object(out);
}

static void write_thread(struct buffer *out, const struct snapshot *stacks,
                         const struct stack *thread)
{
    json_begin_object(out, NULL);
    json_write_text_if_any(out, "name", snapshot_text(stacks, thread->name));
    json_write_text(out, "state", stack_state_name(thread->state));
    json_write_text_if_any(out, "doing", snapshot_text(stacks, thread->doing));
    json_write_integer(out, "tid", thread->tid);
    json_write_boolean(out, "main", thread->flags & STACK_MAIN);
    json_write_boolean(out, "idle", rank_stacks_is_idle(stacks, thread));
    json_write_boolean(out, "holds_gil", thread->flags & STACK_HOLDS_GIL);
    json_write_real(out, "processor_seconds", (double)thread->processor_time / SECOND, 2);
    json_write_text_if_any(out, "cut", snapshot_text(stacks, thread->cut));
    json_begin_array(out, "frames");
    const struct stack_frame *frame;
    for (uint32_t depth = 0; (frame = stacks_frame(stacks, thread, depth)); depth++)
        write_frame(out, stacks, frame);
    json_end_array(out);
    json_end_object(out);
}

static void write_threads(struct buffer *out, const struct snapshot *stacks, uint32_t child)
{
    json_begin_array(out, "threads");
    const struct stack *thread;
    for (uint32_t row = 1; (thread = stacks_thread(stacks, row)); row++)
        if (thread->child == child)
            write_thread(out, stacks, thread);
    json_end_array(out);
}

static void write_children(struct buffer *out, const struct snapshot *stacks)
{
    json_begin_array(out, "children");
    const struct stack_child *child;
    for (uint32_t row = 1; (child = stacks_child(stacks, row)); row++) {
        const struct stack_child *parent = stacks_child(stacks, child->parent);
        json_begin_object(out, NULL);
        json_write_integer(out, "pid", child->pid);
        json_write_integer_if(out, "parent", parent, parent ? parent->pid : 0);
        json_write_text_if_any(out, "name", snapshot_text(stacks, child->name));
        json_write_text_if_any(out, "command", snapshot_text(stacks, child->command));
        json_write_boolean(out, "idle", rank_stacks_child_is_idle(stacks, row));
        write_threads(out, stacks, row);
        json_end_object(out);
    }
    json_end_array(out);
}

static void write_group(struct buffer *out, struct stack_group *group)
{
    static const char *const causes[] = {NULL,      "stall", "no-call",
                                         "request", "crash", "child-crash"};
    const struct stacks_capture *capture = stacks_capture(&group->stacks);
    json_begin_object(out, NULL);
    json_write_ranks(out, "ranks", &group->ranks, SIZE_MAX, -1);
    json_write_text(out, "cause",
                    capture->cause < COUNT_OF(causes) ? causes[capture->cause] : NULL);
    json_write_real(out, "time", (double)capture->time / SECOND, 3);
    json_write_real(out, "age", (double)group->age / SECOND, 3);
    json_write_boolean(out, "out_of_date", group->moved_on);
    write_threads(out, &group->stacks, 0);
    write_children(out, &group->stacks);
    json_end_object(out);
}

int stacks_json(struct run *run, struct buffer *out)
{
    struct stack_groups all;
    int error = stack_groups_take(&all, run);
    json_begin_object(out, NULL);
    json_begin_array(out, "groups");
    for (size_t i = 0; i < BUFFER_COUNT(&all.groups, struct stack_group) && !error; i++)
        write_group(out, &BUFFER_ITEMS(&all.groups, struct stack_group)[i]);
    json_end_array(out);
    json_begin_array(out, "without");
    for (size_t i = 0; i < BUFFER_COUNT(&all.without, struct stack_absence) && !error; i++) {
        struct stack_absence *absence = &BUFFER_ITEMS(&all.without, struct stack_absence)[i];
        json_begin_object(out, NULL);
        json_write_ranks(out, "ranks", &absence->ranks,
                         absence->has_files ? SIZE_MAX : MISSING_RANKS_LISTED, -1);
        json_write_text_if_any(out, "why", absence->why);
        json_end_object(out);
    }
    json_end_array(out);
    json_end_document(out);
    stack_groups_free(&all);
    return error ?: buffer_error(out);
}
