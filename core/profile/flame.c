#include "profile/flame.h"

#include <stdio.h>

#include "base/sorted.h"
#include "base/task.h"
#include "formats/native/native.h"
#include "profile/hotspots.h"
#include "symbols/place.h"

struct flame_number {
    uint64_t key;
    uint32_t number;
};

struct flame_pass {
    struct flame *flame;
    enum flame_naming naming;
    struct buffer name;
};

void flame_free(struct flame *flame)
{
    buffer_free(&flame->frames);
    buffer_free(&flame->names);
    table_free(&flame->numbers);
}

/* Gives the callee that has the pass's name, or with no room for it the caller itself. */
static uint32_t enter_frame(struct flame_pass *pass, struct flame_frame frame)
{
    struct flame *flame = pass->flame;
    const char *name = buffer_string(&pass->name);
    uint64_t key = table_key(name, pass->name.size, frame.caller);
    struct flame_number *entry = flame_count(flame) < FLAME_LIMIT
                                     ? TABLE_ADD(&flame->numbers, struct flame_number, key)
                                     : TABLE_FIND(&flame->numbers, struct flame_number, key);
    frame.name = (uint32_t)flame->names.size;
    if (entry && !entry->number && buffer_append(&flame->names, name, strlen(name) + 1) &&
        buffer_append(&flame->frames, &frame, sizeof(frame)))
        entry->number = flame_count(flame);
    pass->name.size = 0;
    return entry && entry->number ? entry->number : frame.caller;
}

static uint32_t enter_code(struct flame_pass *pass, uint32_t caller, const struct snapshot *names,
                           const struct stack_frame *frame)
{
    const char *function = snapshot_text(names, frame->function);
    bool with_line = pass->naming == FLAME_BY_LINE && frame->owner == CODE_USER && frame->line;
    buffer_append(&pass->name, function, strnlen(function, NAME_MAX));
    if (!*function || with_line) {
        char position[160];
        place_name_frame(position, names, frame);
        buffer_printf(&pass->name, *function ? " (%s)" : "%s", position);
    } else if (frame->flags & FRAME_PYTHON) {
        /* Python's names are bare, and a framework has many a "run" and "forward". */
        buffer_printf(&pass->name, " (%.128s)", basename(snapshot_text(names, frame->file)));
    }
    return enter_frame(
        pass, (struct flame_frame){.caller = caller, .owner = frame->owner ?: CODE_SYSTEM});
}

static uint32_t enter_remark(struct flame_pass *pass, uint32_t caller, const char *remark,
                             bool is_blocked)
{
    /* A system call goes without its file, which may differ from rank to rank. */
    buffer_printf(&pass->name, "[%.*s]", (int)MIN(strcspn(remark, "("), NAME_MAX), remark);
    return enter_frame(pass, (struct flame_frame){.caller = caller, .is_blocked = is_blocked});
}

/* Counts the frames that only start a thread: the C library's, after a program's _start. */
static size_t count_starting_frames(const struct stack_frame **frames, size_t depth)
{
    size_t count = depth > 1 && frames[1]->owner == CODE_SYSTEM &&
                   (!frames[0]->function || frames[0]->owner == CODE_INTERPRETER) &&
                   !(frames[0]->flags & FRAME_PYTHON);
    while (count < depth &&
           (frames[count]->owner == CODE_SYSTEM || frames[count]->owner == CODE_RANKFS))
        count++;
    return count < depth ? count : 0;
}

static void add_stack(struct flame_pass *pass, const struct rank_samples *samples,
                      const struct sampled_stack *stack)
{
    const struct sampled_place *place = samples_place(samples, stack->place);
    if (!place || !*hotspot_state_name(place->state) || stack->time <= 0)
        return;
    uint32_t number = 0;
    if (place->role != SAMPLE_MAIN)
        number = enter_remark(pass, 0, hotspot_role_name(place->role), false);

    const struct stack_frame *frames[SAMPLED_DEPTH_LIMIT];
    size_t depth = samples_frames(samples, stack, frames);
    for (size_t i = count_starting_frames(frames, depth); i < depth; i++)
        number = enter_code(pass, number, &samples->stacks, frames[i]);
    if (!depth) {
        number = enter_remark(pass, number, "other stacks", false);
        const char *function = snapshot_text(&samples->summary, place->function);
        buffer_append(&pass->name, function, strnlen(function, NAME_MAX));
        if (*function)
            number = enter_frame(
                pass, (struct flame_frame){.caller = number,
                                           .owner = place->is_users ? CODE_USER : CODE_PACKAGE});
    }
    if (place->state != SAMPLE_RUNNING) {
        const char *doing = snapshot_text(&samples->summary, place->doing);
        number =
            enter_remark(pass, number, *doing ? doing : hotspot_state_name(place->state), true);
    }
    if (number)
        flame_at(pass->flame, number)->own_time += (double)stack->time;
}

static int add_samples(struct rank_samples *samples, void *pass)
{
    /* Where running code could not be sampled, the rest would give a false picture. */
    const struct sampled_stack *stack;
    for (uint32_t i = 1;
         !samples_resources(samples)->missing && (stack = samples_stack(samples, i)); i++)
        add_stack(pass, samples, stack);
    return task_check();
}

static int compare_names(const void *left, const void *right, void *flame)
{
    return strverscmp(flame_name(flame, flame_at(flame, *(const uint32_t *)left)),
                      flame_name(flame, flame_at(flame, *(const uint32_t *)right)));
}

static int link_frames(struct flame *flame)
{
    uint32_t count = flame_count(flame), *by_name = calloc(count + 1, sizeof(*by_name));
    if (!by_name)
        return -ENOMEM;
    for (uint32_t number = count; number; number--) {
        struct flame_frame *frame = flame_at(flame, number);
        frame->time += frame->own_time;
        *(frame->caller ? &flame_at(flame, frame->caller)->time : &flame->time) += frame->time;
        by_name[number - 1] = number;
    }
    qsort_r(by_name, count, sizeof(*by_name), compare_names, flame);
    while (count--) {
        struct flame_frame *frame = flame_at(flame, by_name[count]);
        uint32_t *list =
            frame->caller ? &flame_at(flame, frame->caller)->first_callee : &flame->first;
        frame->next = *list;
        *list = by_name[count];
    }
    free(by_name);
    return 0;
}

int flame_take(struct flame *flame, struct run *run, enum flame_naming naming)
{
    if (!run || run->format != FORMAT_RANKFS)
        return 0;
    struct flame_pass pass = {.flame = flame, .naming = naming};
    bool failed = native_samples(run, SAMPLES_WHOLE, add_samples, &pass) == -ENOMEM ||
                  pass.name.failed || flame->frames.failed || flame->names.failed ||
                  flame->numbers.slots.failed;
    buffer_free(&pass.name);
    return failed ? -ENOMEM : task_check() ?: link_frames(flame);
}
