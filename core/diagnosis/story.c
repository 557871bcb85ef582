#include "diagnosis/story.h"

#include "base/sorted.h"

/* With more different details to one gist than the first, only the second many are said. */
#define DETAILS_IN_FULL 6
#define DETAILS_AS_EXAMPLES 3

/* Remarks that read the same but for the rank, or all those with one gist. */
struct passage {
    const struct remark *first, *end;
    int lowest_rank;
};

void story_add(struct story *story, struct remark *remark)
{
    buffer_string(&remark->gist);
    buffer_string(&remark->detail);
    if (!remark->gist.failed && !remark->detail.failed &&
        buffer_reserve(&story->remarks, sizeof(*remark))) {
        buffer_append(&story->remarks, remark, sizeof(*remark));
        return;
    }
    story->failed = true;
    buffer_free(&remark->gist);
    buffer_free(&remark->detail);
}

static int compare_gists(const void *left, const void *right)
{
    const struct remark *a = left, *b = right;
    return COMPARE(a->chapter, b->chapter) ?: strcmp(a->verb_for_one, b->verb_for_one)
           ?: strcmp(a->gist.data, b->gist.data);
}

static int compare_remarks(const void *left, const void *right)
{
    const struct remark *a = left, *b = right;
    return compare_gists(a, b) ?: strcmp(a->detail.data, b->detail.data);
}

static int compare_passages(const void *left, const void *right)
{
    const struct passage *a = left, *b = right;
    return COMPARE(a->first->chapter, b->first->chapter) ?: COMPARE(a->lowest_rank, b->lowest_rank);
}

/* Splits sorted remarks where `order` tells them apart, and lists the parts by rank. */
static struct buffer split(struct passage whole, sorted_order *order)
{
    struct buffer parts = {0};
    for (const struct remark *next = whole.first; next != whole.end;) {
        struct passage part = {.first = next, .lowest_rank = next->rank};
        for (; next != whole.end && !order(part.first, next); next++)
            part.lowest_rank = MIN(part.lowest_rank, next->rank);
        part.end = next;
        buffer_append(&parts, &part, sizeof(part));
    }
    sorted_sort(&parts, sizeof(struct passage), compare_passages);
    return parts;
}

/* Says `count` passages that have one gist in one sentence. */
static void say(struct diagnosis *finding, const struct passage *passages, size_t count)
{
    struct ranks ranks = {0};
    int64_t duration = 0;
    for (size_t i = 0; i < count; i++) {
        for (const struct remark *remark = passages[i].first; remark != passages[i].end; remark++) {
            ranks_add(&ranks, remark->rank);
            duration = MAX(duration, remark->duration);
        }
    }
    const struct remark *remark = passages->first;
    diagnosis_say_of(finding, &ranks, "%s%s%s%s%s",
                   ranks_word(&ranks, remark->verb_for_one, remark->verb_for_several),
                   remark->gist.data, count > 1 ? ", likewise" : remark->detail.data,
                   duration ? ", for " : "", duration ? duration_text(duration).text : "");
    ranks_free(&ranks);
}

static bool tell_gist(struct diagnosis *finding, struct passage gist)
{
    struct buffer parts = split(gist, compare_remarks);
    const struct passage *details = BUFFER_ITEMS(&parts, struct passage);
    size_t count = BUFFER_COUNT(&parts, struct passage);
    size_t in_full = count > DETAILS_IN_FULL ? DETAILS_AS_EXAMPLES : count;
    for (size_t i = 0; i < in_full; i++)
        say(finding, details + i, 1);
    if (in_full < count)
        say(finding, details + in_full, count - in_full);
    bool told = !parts.failed;
    buffer_free(&parts);
    return told;
}

int story_tell(struct story *story, struct diagnosis *finding)
{
    struct remark *remarks = BUFFER_ITEMS(&story->remarks, struct remark);
    size_t count = BUFFER_COUNT(&story->remarks, struct remark);
    sorted_sort(&story->remarks, sizeof(struct remark), compare_remarks);
    struct buffer gists = {0};
    if (count)
        gists = split((struct passage){.first = remarks, .end = remarks + count}, compare_gists);
    bool told = !story->failed && !gists.failed;
    for (size_t i = 0; i < BUFFER_COUNT(&gists, struct passage); i++)
        told &= tell_gist(finding, BUFFER_ITEMS(&gists, struct passage)[i]);

    for (size_t i = 0; i < count; i++) {
        buffer_free(&remarks[i].gist);
        buffer_free(&remarks[i].detail);
    }
    buffer_free(&story->remarks);
    buffer_free(&gists);
    return told ? 0 : -ENOMEM;
}
