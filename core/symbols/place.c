#include "symbols/place.h"

#include <inttypes.h>
#include <stdio.h>

void place_name_frame(char name[160], const struct snapshot *names, const struct stack_frame *frame)
{
    const char *object = basename(snapshot_text(names, frame->object));
    if (frame->file && frame->line)
        snprintf(name, 160, "%.128s:%u", basename(snapshot_text(names, frame->file)), frame->line);
    else
        snprintf(name, 160, "%.128s%s0x%" PRIx64, object, *object ? "+" : "", frame->offset);
}

bool place_is_line(const char *site)
{
    const char *colon = strrchr(site, ':');
    return colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")];
}

void place_of_frames(struct place *place, const struct snapshot *names,
                     const struct stack_frame *frames, size_t count)
{
    *place = (struct place){0};
    if (!count)
        return;
    count = MIN(count, 4 * (size_t)STACK_DEPTH_LIMIT);
    struct line_choice choice = {0};
    for (size_t i = 0; i < count; i++)
        if (!line_choice_offer(&choice, &frames[i],
                               line_fit_of_frame(names, frames + i, count - i)))
            break;
    const struct stack_frame *site = choice.frames[0];
    place->is_users = choice.fit == FIT_USER;
    place_name_frame(place->site, names, site);
    snprintf(place->function, sizeof(place->function), "%s", snapshot_text(names, site->function));
    for (size_t i = 1; i < choice.count; i++)
        place_name_frame(place->callers[place->caller_count++], names, choice.frames[i]);
}

void place_of_thread(struct place *place, const struct snapshot *stacks, const struct stack *thread)
{
    place_of_frames(place, stacks, stacks_frame(stacks, thread, 0), thread->frames);
    place->state = thread->state <= STACK_CRASHED ? thread->state : STACK_UNKNOWN;
    snprintf(place->doing, sizeof(place->doing), "%s", snapshot_text(stacks, thread->doing));
    snprintf(place->cut, sizeof(place->cut), "%s", snapshot_text(stacks, thread->cut));
}
