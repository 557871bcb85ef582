#include "stacks/text.h"

#include "base/text.h"
#include "stacks/rank_stacks.h"

static void put_text(struct buffer *out, const char *before, const struct snapshot *stacks,
                     uint32_t text)
{
    buffer_puts(out, before);
    text_put_printable(out, snapshot_text(stacks, text));
}

static void put_frame(struct buffer *out, const struct snapshot *stacks,
                      const struct stack_frame *frame, uint32_t repeats)
{
    char position[160];
    place_name_frame(position, stacks, frame);
    put_text(out, "    ", stacks, frame->function);
    buffer_puts(out, !frame->function ? "" : frame->line ? " at " : " in ");
    text_put_printable(out, position);
    buffer_puts(out, frame->flags & FRAME_INLINED ? " (inlined)" : "");
    if (repeats > 1)
        buffer_printf(out, " (%u times)", repeats);
    buffer_putc(out, '\n');
}

/* How many frames in a row are the same call, as in a recursion. */
static uint32_t count_repeats(const struct snapshot *stacks, const struct stack *thread,
                              uint32_t depth)
{
    const struct stack_frame *first = stacks_frame(stacks, thread, depth), *next;
    uint32_t count = 1;
    while ((next = stacks_frame(stacks, thread, depth + count)) && next->line == first->line &&
           next->offset == first->offset &&
           !strcmp(snapshot_text(stacks, next->function), snapshot_text(stacks, first->function)))
        count++;
    return count;
}

/* Python's standard library is shown, since `acquire` or `get` says what the thread waits for. */
static bool is_folded(const struct stack_frame *frame)
{
    return frame->owner == CODE_RANKFS ||
           (frame->owner == CODE_INTERPRETER && !(frame->flags & FRAME_PYTHON));
}

/* Leaves out the C library's frames that start every thread. */
static uint32_t shown_depth(const struct snapshot *stacks, const struct stack *thread)
{
    for (uint32_t end = thread->frames; end; end--) {
        const struct stack_frame *frame = stacks_frame(stacks, thread, end - 1);
        if (frame && frame->owner != CODE_SYSTEM && !is_folded(frame))
            return end;
    }
    return thread->frames;
}

static void put_frames(struct buffer *out, const struct snapshot *stacks,
                       const struct stack *thread)
{
    struct steady_part steady = rank_stacks_steady_part(stacks, thread);
    uint32_t depth = 0, end = shown_depth(stacks, thread);
    if (steady.in_mpi && thread->state != STACK_CRASHED) {
        const struct stack_frame *call = stacks_frame(stacks, thread, steady.depth);
        put_text(out, call->function ? "    " : "    MPI", stacks, call->function);
        if (steady.depth)
            buffer_printf(out, " (and %u frame%s inside it)", steady.depth,
                          steady.depth == 1 ? "" : "s");
        buffer_putc(out, '\n');
        depth = steady.depth + 1;
    }
    for (uint32_t repeats; depth < end; depth += repeats) {
        const struct stack_frame *frame = stacks_frame(stacks, thread, depth);
        repeats = count_repeats(stacks, thread, depth);
        if (!is_folded(frame) || (!depth && frame->owner != CODE_RANKFS))
            put_frame(out, stacks, frame, repeats);
    }
}

static void put_thread(struct buffer *out, const struct snapshot *stacks,
                       const struct stack *thread, bool doings_differ)
{
    put_text(out, thread->flags & STACK_MAIN ? "  main thread " : "  thread ", stacks,
             thread->name);
    buffer_printf(out, ": %s", stack_state_name(thread->state));
    if (thread->doing) {
        put_text(out, " in ", stacks, thread->doing);
        buffer_puts(out, doings_differ ? " or the like" : "");
    }
    buffer_puts(out, thread->flags & STACK_HOLDS_GIL ? ", holding the GIL\n" : "\n");
    put_frames(out, stacks, thread);
    if (thread->cut) {
        put_text(out, thread->frames ? "    no more frames: " : "    no frames: ", stacks,
                 thread->cut);
        buffer_putc(out, '\n');
    }
}

static void put_threads(struct buffer *out, const struct snapshot *stacks, uint32_t child,
                        bool doings_differ)
{
    uint32_t idle = 0;
    const struct stack *thread;
    for (uint32_t row = 1; (thread = stacks_thread(stacks, row)); row++) {
        if (thread->child != child)
            continue;
        if (!rank_stacks_is_idle(stacks, thread))
            put_thread(out, stacks, thread, doings_differ);
        else if (!(thread->flags & STACK_RANKFS))
            idle++;
    }
    if (idle)
        buffer_printf(out, "  and %u idle thread%s\n", idle, idle == 1 ? "" : "s");
}

static void put_child(struct buffer *out, const struct snapshot *stacks, uint32_t row,
                      bool doings_differ)
{
    const struct stack_child *child = stacks_child(stacks, row);
    const struct stack_child *parent = stacks_child(stacks, child->parent);
    buffer_printf(out, "  child process %d", child->pid);
    if (parent)
        buffer_printf(out, ", of %d", parent->pid);
    put_text(out, ": ", stacks, child->command ?: child->name);
    buffer_putc(out, '\n');

    struct buffer body = {0};
    if (child->exception) {
        put_text(&body, "  ", stacks, child->exception);
        buffer_putc(&body, '\n');
    }
    put_threads(&body, stacks, row, doings_differ);
    if (child->missing) {
        put_text(&body, "  ", stacks, child->missing);
        buffer_putc(&body, '\n');
    }
    for (const char *line = buffer_string(&body), *end; (end = strchr(line, '\n')); line = end + 1)
        buffer_printf(out, "  %.*s\n", (int)(end - line), line);
    out->failed |= body.failed;
    buffer_free(&body);
}

void stacks_put_text(struct buffer *out, const struct snapshot *stacks, bool doings_differ)
{
    put_threads(out, stacks, 0, doings_differ);
    const struct stacks_capture *capture = stacks_capture(stacks);
    if (capture && capture->missing) {
        put_text(out, "  ", stacks, capture->missing);
        buffer_putc(out, '\n');
    }
    uint32_t idle = 0;
    for (uint32_t row = 1; stacks_child(stacks, row); row++)
        if (rank_stacks_child_is_idle(stacks, row))
            idle++;
        else
            put_child(out, stacks, row, doings_differ);
    if (idle)
        buffer_printf(out, "  and %u idle child process%s\n", idle, idle == 1 ? "" : "es");
}
