/* Gives the verdict on a job's Flight Recorder dumps, and tells it. */
#include <inttypes.h>

#include "base/sorted.h"
#include "diagnosis/analyses.h"
#include "diagnosis/pytorch/stalls.h"

/* The first collective of a group on which its members disagree. */
struct mismatch {
    size_t group;
    int64_t sequence; /* 0 if there is none */
    bool is_past;     /* all members have since ended one that they agree on */
};

struct side {
    text_id signature;
    struct ranks ranks;
};

static struct mismatch mismatch_in(const struct recording *recording, size_t index)
{
    const struct buffer *members = &recording_group(recording, index)->members;
    struct mismatch mismatch = {.group = index};
    int64_t ended = INT64_MAX;
    for (size_t i = 0; i < BUFFER_COUNT(members, struct member); i++) {
        const struct member *member = BUFFER_ITEMS(members, struct member) + i;
        ended = MIN(ended, member->last_ended);
        if (member->odd && (!mismatch.sequence || member->odd < mismatch.sequence))
            mismatch.sequence = member->odd;
    }
    bool disputed;
    recording_signature(recording, index, ended, &disputed);
    mismatch.is_past = ended > mismatch.sequence && !disputed;
    return mismatch;
}

static struct mismatch find_mismatch(const struct recording *recording)
{
    struct mismatch found = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&recording->groups, struct group); i++) {
        struct mismatch mismatch = mismatch_in(recording, i);
        if (mismatch.sequence && (!found.sequence || (found.is_past && !mismatch.is_past)))
            found = mismatch;
    }
    return found;
}

static void join_side(struct buffer *sides, text_id signature, int rank)
{
    size_t place = 0;
    while (place < BUFFER_COUNT(sides, struct side) &&
           BUFFER_ITEMS(sides, struct side)[place].signature != signature)
        place++;
    if (place == BUFFER_COUNT(sides, struct side))
        buffer_append(sides, &(struct side){.signature = signature}, sizeof(struct side));
    if (!sides->failed)
        ranks_add(&BUFFER_ITEMS(sides, struct side)[place].ranks, rank);
}

static int compare_sides(const void *left, const void *right)
{
    const struct side *a = left, *b = right;
    return COMPARE(a->ranks.count, b->ranks.count) ?: COMPARE(a->signature, b->signature);
}

/* Tells what each side issued, the smallest first, and adds them all to `involved`. */
static void tell_mismatch(struct diagnosis *finding, const struct recording *recording,
                          struct mismatch mismatch, struct ranks *involved)
{
    const struct group *group = recording_group(recording, mismatch.group);
    struct buffer sides = {0};
    bool disputed;
    text_id usual = recording_signature(recording, mismatch.group, mismatch.sequence, &disputed);
    for (size_t i = 0; i < BUFFER_COUNT(&group->members, struct member); i++) {
        const struct member *member = BUFFER_ITEMS(&group->members, struct member) + i;
        if (member->first <= mismatch.sequence && mismatch.sequence <= member->last)
            join_side(&sides, member->odd == mismatch.sequence ? member->odd_signature : usual,
                      member->rank);
    }
    for (size_t i = 0; i < BUFFER_COUNT(&sides, struct side); i++)
        ranks_count(&BUFFER_ITEMS(&sides, struct side)[i].ranks);
    sorted_sort(&sides, sizeof(struct side), compare_sides);

    diagnosis_say(finding, "ranks %s on collective %" PRId64 " of %s%s",
                mismatch.is_past ? "disagreed" : "disagree", mismatch.sequence,
                recording_text(recording, group->label), mismatch.is_past ? ", and went on" : "");
    for (size_t i = 0; i < BUFFER_COUNT(&sides, struct side); i++) {
        struct side *side = BUFFER_ITEMS(&sides, struct side) + i;
        diagnosis_say_of(finding, &side->ranks, "issued %s",
                       recording_text(recording, side->signature));
        if (involved)
            ranks_add_all(involved, &side->ranks);
        ranks_free(&side->ranks);
    }
    buffer_free(&sides);
}

/* Appends "gloo:all_reduce at train.py:23, collective 11 of the default group". */
static void put_operation(struct buffer *out, const struct recording *recording,
                          const struct operation *operation)
{
    buffer_puts(out, recording_text(recording, operation->call));
    if (operation->site)
        buffer_printf(out, " at %s", recording_text(recording, operation->site));
    if (operation->kind == ENTRY_COLLECTIVE)
        buffer_printf(out, ", collective %" PRId64 " of ", operation->sequence);
    else
        buffer_puts(out, ", in ");
    buffer_puts(out,
                recording_text(recording, recording_group(recording, operation->group)->label));
}

static void tell_stall(struct diagnosis *finding, const struct recording *recording,
                       struct stall *stall)
{
    const struct operation *operation = &stall->operation;
    struct buffer text = {0};
    if (ranks_count(&stall->on)) {
        buffer_puts(&text, operation->ended ? "gave up waiting"
                                            : ranks_word(&stall->ranks, "waits", "wait"));
        buffer_puts(&text, stall->presumed ? ", presumably for " : " for ");
        ranks_put_text(&text, &stall->on);
        buffer_puts(&text, stall->presumed ? ", in " : stall->is_missed ? " in " : " to start ");
    } else {
        buffer_puts(&text, ranks_word(&stall->ranks, "is in ", "are in "));
    }
    put_operation(&text, recording, operation);
    diagnosis_say_of(finding, &stall->ranks, "%s", buffer_string(&text));
    buffer_free(&text);

    const struct rank_range *ranges;
    for (size_t i = 0, count = ranks_ranges(&stall->ranks, &ranges); i < count; i++)
        for (int rank = ranges[i].first; rank <= ranges[i].last; rank++)
            if (!ranks_contain(&stall->on, rank))
                finding_add_wait(finding, rank, recording_text(recording, operation->call),
                                 &stall->on, recording_text(recording, operation->site));
}

/* Tells where each suspect was last seen. */
static void tell_latest(struct diagnosis *finding, const struct recording *recording)
{
    struct stalls places = {0};
    for (size_t i = 0; i < BUFFER_COUNT(&recording->latest, struct operation); i++) {
        const struct operation *latest = BUFFER_ITEMS(&recording->latest, struct operation) + i;
        if (ranks_contain(&finding->suspects, latest->rank))
            stalls_join(&places, latest);
    }
    for (size_t i = 0; i < stalls_count(&places); i++) {
        struct buffer text = {0};
        put_operation(&text, recording, &stalls_at(&places, i)->operation);
        diagnosis_say_of(finding, &stalls_at(&places, i)->ranks, "last issued %s",
                       buffer_string(&text));
        buffer_free(&text);
    }
    stalls_free(&places);
}

static void tell_lost(struct diagnosis *finding, struct recording *recording)
{
    if (ranks_count(&recording->absent))
        diagnosis_say_of(finding, &recording->absent, "left no dump, as when a rank dies or hangs");
    if (ranks_count(&recording->unreadable))
        diagnosis_say_of(finding, &recording->unreadable, "left no whole dump; status says why");
}

/* What the suspects have left out, going by the waits for them. */
static enum cause find_omission(const struct stalls *stalls, struct ranks *suspects)
{
    enum cause cause = CAUSE_NONE;
    for (size_t i = 0; i < stalls_count(stalls); i++) {
        struct stall *stall = stalls_at(stalls, i);
        if (!stall->is_missed || !ranks_overlap(&stall->on, suspects))
            continue;
        if (stall->operation.kind == ENTRY_COLLECTIVE)
            return CAUSE_MISSING_COLLECTIVE;
        cause = stall->operation.kind == ENTRY_SEND ? CAUSE_MISSING_RECEIVE : CAUSE_MISSING_SEND;
    }
    return cause;
}

static void judge_waits(struct diagnosis *finding, struct recording *recording,
                        const struct stalls *stalls)
{
    struct ranks *suspects = &finding->suspects;
    if (stalls_blame(stalls, suspects)) {
        finding->verdict = VERDICT_DEADLOCK;
        finding->cause = CAUSE_CYCLE;
        diagnosis_say_of(finding, suspects, "wait for each other");
    } else if (ranks_count(suspects)) {
        finding->verdict = VERDICT_WAITING;
        finding->cause = find_omission(stalls, suspects);
        diagnosis_say_of(finding, suspects, "%s not reached a %s that others wait for",
                       ranks_word(suspects, "has", "have"),
                       finding->cause == CAUSE_MISSING_SEND      ? "send"
                       : finding->cause == CAUSE_MISSING_RECEIVE ? "receive"
                                                                 : "collective");
    } else if (ranks_count(&recording->absent) || ranks_count(&recording->unreadable)) {
        finding->verdict = VERDICT_WAITING; /* tell_lost gives the headline */
    } else if (recording->pending.size) {
        finding->verdict = VERDICT_UNKNOWN;
        diagnosis_say(finding, "operations are under way, but no rank that left a dump is behind");
        diagnosis_say(finding, "if the job hung, look for a further rank that left no dump, or for "
                             "a fault in a GPU or the network (NCCL_DEBUG=INFO)");
    } else if (recording->latest.size) {
        diagnosis_say_of(finding, &recording->dumped, "ended every operation that %s issued",
                       ranks_word(&recording->dumped, "it", "they"));
    } else {
        finding->verdict = VERDICT_UNKNOWN;
        diagnosis_say(finding, "the dumps hold no entries");
        diagnosis_say(finding, "set TORCH_FR_BUFFER_SIZE=2000 before the job starts");
    }
}

static void judge(struct diagnosis *finding, struct recording *recording, const struct stalls *stalls)
{
    struct mismatch mismatch = find_mismatch(recording);
    if (mismatch.sequence && !mismatch.is_past) {
        finding->verdict = VERDICT_DEADLOCK;
        finding->cause = CAUSE_COLLECTIVE_MISMATCH;
        tell_mismatch(finding, recording, mismatch, &finding->suspects);
    } else {
        judge_waits(finding, recording, stalls);
    }
    tell_lost(finding, recording);
    if (mismatch.sequence && mismatch.is_past) {
        tell_mismatch(finding, recording, mismatch, NULL);
        if (finding->cause != CAUSE_NONE)
            finding->cause = CAUSE_COLLECTIVE_MISMATCH;
    }
    if (finding->verdict == VERDICT_WAITING)
        tell_latest(finding, recording);
    for (size_t i = 0; i < stalls_count(stalls); i++)
        tell_stall(finding, recording, stalls_at(stalls, i));
    ranks_add_all(&finding->suspects, &recording->absent);
    ranks_add_all(&finding->suspects, &recording->unreadable);
}

int analyse_flight_recorder(struct run *run, struct diagnosis *finding)
{
    struct recording recording = {0};
    struct stalls stalls = {0};
    int error = recording_read(&recording, run) ?: stalls_find(&stalls, &recording);
    if (!error && ranks_count(&recording.dumped)) {
        judge(finding, &recording, &stalls);
    } else if (!error) {
        finding->verdict = VERDICT_UNKNOWN;
        diagnosis_say(finding, "no rank has left a whole dump; status says why");
    }
    stalls_free(&stalls);
    recording_free(&recording);
    return error;
}
