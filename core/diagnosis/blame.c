#include "diagnosis/blame.h"

#include "base/sorted.h"

static const int specificity[] = {
    [CAUSE_NONE] = 0,
    [CAUSE_CYCLE] = 1,
    [CAUSE_MISSING_RECEIVE] = 2,
    [CAUSE_MISSING_SEND] = 3,
    [CAUSE_MISSING_COLLECTIVE] = 4,
    [CAUSE_COMM_MISMATCH] = 5,
    [CAUSE_TAG_MISMATCH] = 6,
    [CAUSE_COLLECTIVE_MISMATCH] = 7,
    [CAUSE_ROOT_MISMATCH] = 8,
};

struct inquiry {
    struct waits *waits;
    struct diagnosis *finding;
    struct buffer *faults;
};

struct stuck_wait {
    uint32_t knot;
    const struct wait *wait;
};

static void record(struct inquiry *inquiry, struct fault fault)
{
    buffer_append(inquiry->faults, &fault, sizeof(fault));
    if (specificity[fault.cause] > specificity[inquiry->finding->cause])
        inquiry->finding->cause = fault.cause;
}

static bool is_send(const struct need *need)
{
    return need->request->kind == SNAPSHOT_SEND;
}

static bool is_collective(const struct need *need)
{
    return need->request->kind == SNAPSHOT_COLLECTIVE;
}

static void blame_callers(struct inquiry *inquiry, const struct assembly *assembly,
                          uint64_t sequence)
{
    const struct seat *seats = BUFFER_ITEMS(&assembly->seats, struct seat);
    for (size_t i = 0; i < BUFFER_COUNT(&assembly->seats, struct seat); i++)
        if (seats[i].started >= sequence)
            ranks_add(&inquiry->finding->suspects, seats[i].rank);
}

/* Blames every member that made a call where they disagree: nothing says which side is right. */
static enum cause blame_dispute(struct inquiry *inquiry, struct crowd *crowd)
{
    if (!crowd->blamed)
        blame_callers(inquiry, crowd->assembly, crowd->assembly->dispute.sequence);
    crowd->blamed = true;
    return crowd->assembly->dispute.cause;
}

/* Those that left without a collective may have made it on another communicator instead. */
static enum cause blame_other_comm(struct inquiry *inquiry, const struct wait *wait,
                                   const struct need *need)
{
    const struct job *job = inquiry->waits->job;
    const char *call = member_text(job_member(job, wait->rank), need->request->call);
    struct crowd *crowd = need->crowd;
    const struct rank_range *ranges;
    size_t count = crowd->searched ? 0 : ranks_ranges(&crowd->left, &ranges);
    for (size_t i = 0; i < count; i++) {
        for (int rank = ranges[i].first; rank <= ranges[i].last; rank++) {
            struct stray_call stray = {
                rank, collectives_find_stray(job, rank, wait->rank, crowd->comm, call)};
            if (stray.call)
                buffer_append(&crowd->strays, &stray, sizeof(stray));
        }
    }
    if (count && crowd->strays.size) {
        ranks_add_all(&inquiry->finding->suspects, &crowd->left);
        blame_callers(inquiry, crowd->assembly, crowd->sequence);
    }
    crowd->searched = true;
    return crowd->strays.size ? CAUSE_COMM_MISMATCH : CAUSE_NONE;
}

static enum cause blame_absence(struct inquiry *inquiry, const struct need *need)
{
    if (need->crowd && ranks_count(&need->crowd->left)) {
        if (!need->crowd->blamed)
            ranks_add_all(&inquiry->finding->suspects, &need->crowd->left);
        need->crowd->blamed = true;
    } else if (member_has_left(job_member(inquiry->waits->job, need->peer))) {
        ranks_add(&inquiry->finding->suspects, need->peer);
    } else {
        return CAUSE_NONE;
    }
    return is_collective(need) ? CAUSE_MISSING_COLLECTIVE
           : is_send(need)     ? CAUSE_MISSING_RECEIVE
                               : CAUSE_MISSING_SEND;
}

static enum cause blame_near_miss(struct inquiry *inquiry, const struct need *need)
{
    const struct backlog *backlog = need->backlog;
    const struct snapshot_request *receive =
        backlog && is_send(need) ? backlog->mistaken_for : need->request;
    if (!backlog || !receive)
        return CAUSE_NONE;
    ranks_add(&inquiry->finding->suspects, backlog->sender);
    ranks_add(&inquiry->finding->suspects, backlog->receiver);
    const struct member *receiver = job_member(inquiry->waits->job, backlog->receiver);
    return member_comm_key(receiver, receive->comm) == backlog->comm ? CAUSE_TAG_MISMATCH
                                                                     : CAUSE_COMM_MISMATCH;
}

/*
 * Outside a knot, a wait is at fault only if it would stay stuck with the knot undone. A stray
 * message proves nothing there: its receive may come later.
 */
static enum cause blame_need(struct inquiry *inquiry, const struct wait *wait,
                             const struct need *need, bool in_knot)
{
    if (is_collective(need)) {
        struct dispute dispute = need->crowd->assembly->dispute;
        bool strayed_before = dispute.cause && !dispute.in_size_only &&
                              dispute.sequence <= need->crowd->sequence && in_knot;
        if (need->disputed || strayed_before)
            return blame_dispute(inquiry, need->crowd);
        return blame_other_comm(inquiry, wait, need) ?: blame_absence(inquiry, need);
    }
    bool hopeless = !wait->thread->needs_any && (in_knot || need->grip == GRIP_FIRM) &&
                    member_has_left(job_member(inquiry->waits->job, need->peer));
    enum cause cause = in_knot || hopeless ? blame_near_miss(inquiry, need) : CAUSE_NONE;
    return cause || !hopeless ? cause : blame_absence(inquiry, need);
}

static enum cause blame_any_absence(struct inquiry *inquiry, const struct wait *wait,
                                    const struct need *need, bool in_knot)
{
    (void)wait, (void)in_knot;
    return blame_absence(inquiry, need);
}

typedef enum cause need_judge(struct inquiry *inquiry, const struct wait *wait,
                              const struct need *need, bool in_knot);

/* Returns whether `judge` found fault with any of these waits. */
static bool blame_each(struct inquiry *inquiry, const struct stuck_wait *stuck, size_t count,
                       need_judge *judge)
{
    bool found = false;
    for (size_t i = 0; i < count; i++) {
        struct fault fault = {.wait = stuck[i].wait};
        for (size_t n = 0; n < fault.wait->need_count; n++) {
            const struct need *need = wait_need(inquiry->waits, fault.wait, n);
            if (!need->request || !wait_hinges_on(fault.wait, need))
                continue;
            enum cause cause = judge(inquiry, fault.wait, need, stuck[i].knot != 0);
            if (specificity[cause] > specificity[fault.cause])
                fault = (struct fault){cause, fault.wait, need};
        }
        if (fault.cause)
            record(inquiry, fault);
        found |= fault.cause != CAUSE_NONE;
    }
    return found;
}

/* Whether some wait is for a particular rank of the knot, not just for whoever will send. */
static bool is_true_cycle(const struct waits *waits, const struct stuck_wait *knot, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t n = 0; n < knot[i].wait->need_count; n++) {
            const struct need *need = wait_need(waits, knot[i].wait, n);
            if (!need->request || !wait_hinges_on(knot[i].wait, need))
                continue;
            if (is_collective(need) ||
                (need->peer >= 0 && graph_knot(&waits->graph, need->node) == knot->knot))
                return true;
        }
    }
    return false;
}

static bool have_same_members(const struct assembly *a, const struct assembly *b)
{
    const struct seat *ours = BUFFER_ITEMS(&a->seats, struct seat);
    const struct seat *theirs = BUFFER_ITEMS(&b->seats, struct seat);
    bool same = a->seats.size == b->seats.size;
    for (size_t i = 0; same && i < BUFFER_COUNT(&a->seats, struct seat); i++)
        same = ours[i].rank == theirs[i].rank;
    return same;
}

/* Whether all are in the same collective call, on two communicators of the same ranks. */
static bool differ_in_comm_only(const struct waits *waits, const struct stuck_wait *knot,
                                size_t count)
{
    const struct assembly *one = NULL, *other = NULL;
    const char *first_call = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct need *need = wait_need(waits, knot[i].wait, 0);
        if (knot[i].wait->need_count > 1 || !need->request || !is_collective(need))
            return false;
        const struct assembly *assembly = need->crowd->assembly;
        const char *call =
            member_text(job_member(waits->job, knot[i].wait->rank), need->request->call);
        first_call = first_call ?: call;
        one = one ?: assembly;
        if (assembly != one)
            other = other ?: assembly;
        if (strcmp(call, first_call) || (assembly != one && assembly != other))
            return false;
    }
    return other && have_same_members(one, other);
}

static void blame_knot(struct inquiry *inquiry, const struct stuck_wait *knot, size_t count)
{
    if (blame_each(inquiry, knot, count, blame_need) || knot->knot == 0)
        return;
    if (!is_true_cycle(inquiry->waits, knot, count) &&
        blame_each(inquiry, knot, count, blame_any_absence))
        return;
    enum cause cause =
        differ_in_comm_only(inquiry->waits, knot, count) ? CAUSE_COMM_MISMATCH : CAUSE_CYCLE;
    for (size_t i = 0; i < count; i++) {
        ranks_add(&inquiry->finding->suspects, knot[i].wait->rank);
        record(inquiry, (struct fault){.cause = cause, .wait = knot[i].wait});
    }
}

static int compare_stuck_waits(const void *left, const void *right)
{
    const struct stuck_wait *a = left, *b = right;
    return COMPARE(a->knot, b->knot) ?: COMPARE(a->wait, b->wait);
}

int blame_deadlock(struct waits *waits, struct diagnosis *finding, struct buffer *faults)
{
    struct buffer list = {0};
    for (size_t i = 0; i < waits_count(waits); i++) {
        const struct wait *wait = waits_at(waits, i);
        struct stuck_wait stuck = {graph_knot(&waits->graph, wait->node), wait};
        if (graph_is_stuck(&waits->graph, wait->node))
            buffer_append(&list, &stuck, sizeof(stuck));
    }
    sorted_sort(&list, sizeof(struct stuck_wait), compare_stuck_waits);

    struct inquiry inquiry = {waits, finding, faults};
    const struct stuck_wait *stuck = BUFFER_ITEMS(&list, struct stuck_wait);
    size_t count = BUFFER_COUNT(&list, struct stuck_wait);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && stuck[end].knot == stuck[first].knot)
            end++;
        blame_knot(&inquiry, stuck + first, end - first);
    }
    int error = buffer_error(&list) ?: buffer_error(faults);
    buffer_free(&list);
    return error;
}
