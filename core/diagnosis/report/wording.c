#include "diagnosis/report/wording.h"

#include <inttypes.h>

#include "base/sorted.h"

#define CALLERS_TOLD 2

/* With more different details to one gist than the first, only the second many are said. */
#define DETAILS_IN_FULL 6
#define DETAILS_AS_EXAMPLES 3

/* The ranks whose statements read the same. */
struct detail {
    char *before, *after;
    struct ranks ranks;
    int64_t duration;
};

/* All the statements with one gist. */
struct topic {
    uint64_t key;
    enum section section;
    int lowest_rank;
    const char *verb_for_one, *verb_for_several, *before_duration;
    char *gist;
    struct buffer details; /* the one after DETAILS_IN_FULL takes all the rest */
};

struct statement *statements_draft(struct statements *statements, enum section section,
                                   const char *verb_for_one, const char *verb_for_several)
{
    struct statement *draft = &statements->draft;
    draft->section = section;
    draft->verb_for_one = verb_for_one;
    draft->verb_for_several = verb_for_several;
    draft->before.size = draft->gist.size = draft->after.size = 0;
    draft->before_duration = ", for ";
    draft->duration = 0;
    return draft;
}

static struct topic *find_topic(struct statements *statements)
{
    struct statement *draft = &statements->draft;
    const char *gist = buffer_string(&draft->gist);
    uint64_t key = table_key(draft->verb_for_one, strlen(draft->verb_for_one), draft->section);
    struct topic *topic =
        TABLE_ADD(&statements->topics, struct topic, table_key(gist, draft->gist.size, key));
    if (topic && !topic->gist)
        *topic =
            (struct topic){topic->key,          draft->section,          RANK_LIMIT,
                           draft->verb_for_one, draft->verb_for_several, draft->before_duration,
                           .gist = strdup(gist)};
    return topic && topic->gist ? topic : NULL;
}

static struct detail *find_detail(struct topic *topic, struct statement *draft)
{
    const char *before = buffer_string(&draft->before), *after = buffer_string(&draft->after);
    struct detail *details = BUFFER_ITEMS(&topic->details, struct detail);
    size_t count = BUFFER_COUNT(&topic->details, struct detail);
    for (size_t i = 0; i < count; i++)
        if (i == DETAILS_IN_FULL ||
            (!strcmp(details[i].before, before) && !strcmp(details[i].after, after)))
            return &details[i];

    struct detail detail = {.before = strdup(before), .after = strdup(after)};
    if (detail.before && detail.after && buffer_append(&topic->details, &detail, sizeof(detail)))
        return BUFFER_ITEMS(&topic->details, struct detail) + count;
    free(detail.before);
    free(detail.after);
    return NULL;
}

/* The set to which those belong that the draft is about, or NULL. */
static struct ranks *find_subject(struct statements *statements, int lowest_rank)
{
    struct statement *draft = &statements->draft;
    struct topic *topic = find_topic(statements);
    struct detail *detail = topic ? find_detail(topic, draft) : NULL;
    statements->failed |=
        !detail || draft->before.failed || draft->gist.failed || draft->after.failed;
    if (!detail)
        return NULL;
    topic->lowest_rank = MIN(topic->lowest_rank, lowest_rank);
    detail->duration = MAX(detail->duration, draft->duration);
    return &detail->ranks;
}

void statements_add(struct statements *statements, int rank)
{
    struct ranks *subject = find_subject(statements, rank);
    if (subject)
        ranks_add(subject, rank);
}

void statements_add_all(struct statements *statements, struct ranks *ranks)
{
    struct ranks *subject =
        ranks_count(ranks) ? find_subject(statements, ranks_lowest(ranks)) : NULL;
    if (subject)
        ranks_add_all(subject, ranks);
}

static void say(struct diagnosis *diagnosis, const struct topic *topic, struct detail *detail,
                bool is_rest)
{
    int64_t duration = detail->duration;
    const char *likewise =
        *topic->gist && strchr(topic->gist, '\0')[-1] == ',' ? " likewise" : ", likewise";
    diagnosis_say_of(diagnosis, &detail->ranks, "%s%s%s%s%s%s",
                     ranks_word(&detail->ranks, topic->verb_for_one, topic->verb_for_several),
                     is_rest ? "" : detail->before, topic->gist, is_rest ? likewise : detail->after,
                     duration ? topic->before_duration : "",
                     duration ? duration_text(duration).text : "");
}

static int compare_details(const void *left, const void *right)
{
    return COMPARE(ranks_lowest(&((struct detail *)left)->ranks),
                   ranks_lowest(&((struct detail *)right)->ranks));
}

static void say_and_free(struct diagnosis *diagnosis, struct topic *topic)
{
    struct detail *details = BUFFER_ITEMS(&topic->details, struct detail), rest = {0};
    size_t count = BUFFER_COUNT(&topic->details, struct detail);
    size_t in_full = count > DETAILS_IN_FULL ? DETAILS_AS_EXAMPLES : count;
    for (size_t i = 0; i < count; i++)
        ranks_count(&details[i].ranks); /* puts them in order, so that comparing changes nothing */
    if (count)
        qsort(details, MIN(count, DETAILS_IN_FULL), sizeof(*details), compare_details);
    for (size_t i = 0; i < count; i++) {
        if (i < in_full) {
            say(diagnosis, topic, &details[i], false);
        } else {
            ranks_add_all(&rest.ranks, &details[i].ranks);
            rest.duration = MAX(rest.duration, details[i].duration);
        }
        free(details[i].before);
        free(details[i].after);
        ranks_free(&details[i].ranks);
    }
    if (in_full < count)
        say(diagnosis, topic, &rest, true);
    ranks_free(&rest.ranks);
    buffer_free(&topic->details);
    free(topic->gist);
}

static int compare_topics(const void *left, const void *right)
{
    const struct topic *a = left, *b = right;
    if (!a->gist || !b->gist)
        return COMPARE(!a->gist, !b->gist);
    return COMPARE(a->section, b->section) ?: COMPARE(a->lowest_rank, b->lowest_rank)
           ?: strcmp(a->verb_for_one, b->verb_for_one) ?: strcmp(a->gist, b->gist);
}

int statements_say(struct statements *statements, struct diagnosis *diagnosis)
{
    struct buffer *slots = &statements->topics.slots;
    sorted_sort(slots, sizeof(struct topic), compare_topics);
    struct topic *topics = BUFFER_ITEMS(slots, struct topic);
    for (size_t i = 0; i < BUFFER_COUNT(slots, struct topic) && topics[i].gist; i++)
        say_and_free(diagnosis, &topics[i]);

    int error = statements->failed ? -ENOMEM : 0;
    table_free(&statements->topics);
    buffer_free(&statements->draft.before);
    buffer_free(&statements->draft.gist);
    buffer_free(&statements->draft.after);
    statements->failed = false;
    return error;
}

/* An address says nothing to a reader, so it never goes without its function. */
static void put_site(struct buffer *out, const struct job_site *site, bool with_function)
{
    if (!*site->text)
        return;
    buffer_printf(out, " at %s", site->text);
    if (*site->function && (with_function || !place_is_line(site->text)))
        buffer_printf(out, " in %s", site->function);
}

static void put_callers(struct buffer *out, const struct job_site *site)
{
    for (size_t i = 0; i < MIN(site->caller_count, CALLERS_TOLD); i++)
        buffer_printf(out, i ? " from %s" : ", called from %s", site->callers[i]);
}

void wording_put_site(struct buffer *out, const struct job_site *site)
{
    put_site(out, site, false);
}

void wording_put_callers(struct buffer *out, const struct job_site *site)
{
    put_site(out, site, site->caller_count);
    put_callers(out, site);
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

void wording_put_source(struct buffer *out, const struct job_operation *receive)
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

void wording_put_position(struct buffer *out, const struct job_operation *operation)
{
    if (operation->group && operation->kind == SNAPSHOT_COLLECTIVE)
        buffer_printf(out, ", collective %" PRIu64 " of %s", operation->sequence,
                      operation->group->name);
    else if (operation->group)
        buffer_printf(out, ", in %s", operation->group->name);
}

void wording_put_place(struct buffer *out, const struct job_site *site)
{
    put_site(out, site, true);
    put_callers(out, site);
}

void wording_put_signal(struct buffer *out, int signal)
{
    if (signal_name(signal))
        buffer_printf(out, "SIG%s", signal_name(signal));
    else
        buffer_printf(out, "signal %d", signal);
}

const char *wording_start_call(const struct job *job)
{
    return job->runtime ? job->runtime->start_call : "MPI_Init or init_process_group";
}

bool wording_is_finishing(const struct job_member *member)
{
    return member->phase == SNAPSHOT_FINALIZING && member->state != RANK_COMPLETE;
}

static int compare_places(const void *left, const void *right)
{
    const struct suspect_place *a = left, *b = right;
    return COMPARE(a->rank, b->rank);
}

void wording_add_place(struct report_draft *report, const struct job_member *member,
                       enum place_state state, const char *doing, const struct job_site *site)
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
