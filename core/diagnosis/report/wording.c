#include "diagnosis/report/wording.h"

#include <inttypes.h>

#include "base/sorted.h"

#define CALLERS_TOLD 2

void wording_put_site(struct buffer *out, const struct site *site)
{
    if (*site->text)
        buffer_printf(out, " at %s", site->text);
}

void wording_put_callers(struct buffer *out, const struct site *site)
{
    wording_put_site(out, site);
    if (site->caller_count && *site->function)
        buffer_printf(out, " in %s", site->function);
    for (size_t i = 0; i < MIN(site->caller_count, CALLERS_TOLD); i++)
        buffer_printf(out, i ? " from %s" : ", called from %s", site->callers[i]);
}

void wording_put_group(struct buffer *out, const struct group *group, bool always)
{
    if (group && (always || !group->is_default))
        buffer_printf(out, " on %s", group->name);
}

void wording_put_tag(struct buffer *out, int tag)
{
    if (tag >= 0)
        buffer_printf(out, " tag %d", tag);
    else
        buffer_puts(out, " a message");
}

void wording_put_source(struct buffer *out, const struct operation *receive)
{
    buffer_puts(out, " for");
    wording_put_tag(out, receive->tag);
    if (receive->peer >= 0)
        buffer_printf(out, " from rank %d", receive->peer);
    else
        buffer_puts(out, " from any rank");
}

void wording_put_ranks(struct buffer *out, const char *before, struct ranks *ranks)
{
    if (ranks_count(ranks)) {
        buffer_puts(out, before);
        ranks_put_text(out, ranks);
    }
}

void wording_put_position(struct buffer *out, const struct operation *operation)
{
    if (operation->group && operation->kind == SNAPSHOT_COLLECTIVE)
        buffer_printf(out, ", collective %" PRIu64 " of %s", operation->sequence,
                      operation->group->name);
    else if (operation->group)
        buffer_printf(out, ", in %s", operation->group->name);
}

bool wording_is_finishing(const struct member *member)
{
    return member->phase == SNAPSHOT_FINALIZING && member->state != RANK_COMPLETE;
}

static int compare_places(const void *left, const void *right)
{
    const struct suspect_place *a = left, *b = right;
    return COMPARE(a->rank, b->rank);
}

void wording_add_place(struct report *report, const struct member *member, enum place_state state,
                       const char *doing, const struct site *site)
{
    struct buffer *places = &report->diagnosis->places;
    struct suspect_place place = {member->rank, state,          doing,
                                  site->text,   site->function, .caller_count = site->caller_count};
    size_t index = sorted_find(places, sizeof(place), &place, compare_places);
    bool is_known = index < BUFFER_COUNT(places, struct suspect_place) &&
                    BUFFER_ITEMS(places, struct suspect_place)[index].rank == member->rank;
    if (index >= PLACE_LIMIT || is_known ||
        !ranks_contain(&report->diagnosis->suspects, member->rank))
        return;
    memcpy(place.callers, site->callers, sizeof(place.callers));
    buffer_append(places, &place, sizeof(place));
    sorted_sort(places, sizeof(place), compare_places);
    places->size = MIN(places->size, PLACE_LIMIT * sizeof(place));
}
