#include "symbols/place.h"

#include <inttypes.h>
#include <stdio.h>

static bool has_line(const struct stack_frame *frame)
{
    return frame->file && frame->line;
}

void place_name_frame(char name[160], const struct snapshot *names, const struct stack_frame *frame)
{
    const char *object = basename(snapshot_text(names, frame->object));
    if (has_line(frame))
        snprintf(name, 160, "%.128s:%u", basename(snapshot_text(names, frame->file)), frame->line);
    else
        snprintf(name, 160, "%.128s%s0x%" PRIx64, object, *object ? "+" : "", frame->offset);
}

/*
 * Code that has no lines, in a program whose outer frames have them, is most likely a library that
 * was linked in statically.
 */
static bool is_users(const struct snapshot *names, const struct stack_frame *frames, size_t count)
{
    if (frames->owner != CODE_USER || has_line(frames))
        return frames->owner == CODE_USER;
    const char *object = snapshot_text(names, frames->object);
    for (size_t i = 1; i < count; i++)
        if (frames[i].owner == CODE_USER && has_line(&frames[i]) &&
            !strcmp(snapshot_text(names, frames[i].object), object))
            return false;
    return true;
}

/* Where no frame is the user's, the program is itself an installed one, such as LAMMPS. */
static int merit(const struct snapshot *names, const struct stack_frame *frames, size_t count)
{
    if (is_users(names, frames, count))
        return 3;
    bool named = frames->function || has_line(frames);
    return !named ? 0 : frames->owner == CODE_PACKAGE ? 2 : frames->owner != CODE_RANKFS;
}

void place_of_frames(struct place *place, const struct snapshot *names,
                     const struct stack_frame *frames, size_t count)
{
    *place = (struct place){0};
    if (!count)
        return;
    count = MIN(count, 4 * (size_t)STACK_DEPTH_LIMIT);
    size_t site = 0;
    int best = 0;
    for (size_t i = 0; i < count && best < 3; i++) {
        int own = merit(names, frames + i, count - i);
        if (own > best) {
            best = own;
            site = i;
        }
    }
    place->is_users = best == 3;
    place_name_frame(place->site, names, &frames[site]);
    snprintf(place->function, sizeof(place->function), "%s",
             snapshot_text(names, frames[site].function));
    for (size_t i = site + 1; best > 1 && i < count && place->caller_count < PLACE_CALLERS; i++)
        if (merit(names, frames + i, count - i) == best)
            place_name_frame(place->callers[place->caller_count++], names, &frames[i]);
}

void place_of_thread(struct place *place, const struct snapshot *stacks, const struct stack *thread)
{
    place_of_frames(place, stacks, stacks_frame(stacks, thread, 0), thread->frames);
    place->state = thread->state <= STACK_CRASHED ? thread->state : STACK_UNKNOWN;
    snprintf(place->doing, sizeof(place->doing), "%s", snapshot_text(stacks, thread->doing));
    snprintf(place->cut, sizeof(place->cut), "%s", snapshot_text(stacks, thread->cut));
}
