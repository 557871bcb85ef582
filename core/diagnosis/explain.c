#include "diagnosis/explain.h"

#include <inttypes.h>
#include <stdlib.h>

#include "diagnosis/story.h"
#include "symbols/sites.h"

#define WORLD_ROW 1 /* it is the first communicator that a rank has */

struct teller {
    struct waits *waits;
    const struct job *job;
    struct diagnosis *finding;
    struct story story;
    struct sites sites;
    bool *accounted_for; /* by rank: a sentence already says where it is */
    bool has_one_fault;  /* so the evidence can call the rank of that wait "it" */
};

static struct site_name name_site(struct teller *teller, int rank, uint32_t site)
{
    const struct observation *seen = &job_member(teller->job, rank)->seen;
    return sites_name(&teller->sites, &seen->snapshot, site, seen->owner, seen->group);
}

static void put_site(struct teller *teller, struct buffer *out, int rank, uint32_t site)
{
    struct site_name name = name_site(teller, rank, site);
    if (*name.text)
        buffer_printf(out, " at %s", name.text);
}

/* The world communicator goes without saying, unless it is to be told from another. */
static void put_comm(struct buffer *out, const struct member *member, uint32_t row, bool always)
{
    const struct snapshot_comm *comm = member_comm(member, row);
    if (comm && (always || strcmp(member_text(member, comm->name), "world")))
        buffer_printf(out, " on %s", member_text(member, comm->name));
}

static void put_tag(struct buffer *out, int tag)
{
    if (tag >= 0)
        buffer_printf(out, " tag %d", tag);
    else
        buffer_puts(out, " a message");
}

static void put_source(struct buffer *out, const struct snapshot_request *receive)
{
    put_tag(out, receive->tag);
    if (receive->peer >= 0)
        buffer_printf(out, " from rank %d", receive->peer);
    else
        buffer_puts(out, " from any rank");
}

static void put_ranks(struct buffer *out, const char *before, struct ranks *ranks)
{
    if (ranks_count(ranks)) {
        buffer_puts(out, before);
        ranks_put_text(out, ranks);
    }
}

static void put_collective(struct buffer *out, const struct member *member, const struct wait *wait,
                           const struct need *need, struct ranks *targets)
{
    const char *call = member_text(member, need->request->call);
    bool is_other_call = strcmp(call, member_text(member, wait->thread->call));
    if (need->disputed || need->crowd->all_arrived) {
        if (is_other_call)
            buffer_printf(out, " for %s", call);
        return;
    }
    put_ranks(out, " for ", targets);
    if (is_other_call)
        buffer_printf(out, " to start %s", call);
}

/* Appends what a wait is for, going by one of its needs. */
static void put_need(struct buffer *out, const struct member *member, const struct wait *wait,
                     const struct need *need, struct ranks *targets)
{
    const struct snapshot_request *request = need->request;
    if (request->text) {
        put_ranks(out, " for ", targets);
        buffer_printf(out, " (%s)", member_text(member, request->text));
    } else if (request->kind == SNAPSHOT_COLLECTIVE && need->crowd) {
        put_collective(out, member, wait, need, targets);
    } else if (request->kind == SNAPSHOT_SEND && request->peer >= 0) {
        buffer_printf(out, " for rank %d to receive", request->peer);
        put_tag(out, request->tag);
    } else if (request->kind == SNAPSHOT_RECEIVE || request->kind == SNAPSHOT_PROBE) {
        buffer_puts(out, " for");
        put_source(out, request);
    }
}

/* The one need that explains a wait, or NULL if there are several. */
static const struct need *sole_need(const struct waits *waits, const struct wait *wait)
{
    const struct need *sole = wait->need_count == 1 ? wait_need(waits, wait, 0) : NULL;
    size_t count = 0;
    for (size_t i = 0; i < wait->need_count; i++) {
        if (wait_hinges_on(wait, wait_need(waits, wait, i))) {
            sole = wait_need(waits, wait, i);
            count++;
        }
    }
    return count <= 1 ? sole : NULL;
}

static void put_purpose(struct teller *teller, struct buffer *out, const struct wait *wait,
                        const struct fault *fault, struct ranks *targets)
{
    const struct member *member = job_member(teller->job, wait->rank);
    const struct need *need = fault && fault->need ? fault->need : sole_need(teller->waits, wait);
    if (need && need->request) {
        put_need(out, member, wait, need, targets);
        put_comm(out, member, need->request->comm, fault && fault->cause == CAUSE_COMM_MISMATCH);
        if (need->grip == GRIP_FLOWING && need->peer >= 0 && !need->request->text)
            buffer_puts(out, ", which may be under way");
        else if (need->grip == GRIP_FLOWING && need->crowd)
            buffer_puts(out, need->crowd->assembly->dispute.sequence == need->crowd->sequence
                                 ? ", which all ranks have started, with sizes that do not agree"
                                 : ", which all ranks have started");
    } else {
        bool any = wait->thread->needs_any && ranks_count(targets) > 1;
        put_ranks(out, any ? " for any of " : " for ", targets);
    }
}

static void tell_wait(struct teller *teller, const struct wait *wait, const struct fault *fault)
{
    const struct member *member = job_member(teller->job, wait->rank);
    const char *call = member_text(member, wait->thread->call);
    struct ranks scratch = {0};
    struct ranks *targets = wait_targets(teller->waits, wait, &scratch);
    finding_add_wait(teller->finding, wait->rank, call, targets,
                     name_site(teller, wait->rank, wait->thread->site).text);

    if (fault || !teller->accounted_for[wait->rank]) {
        bool polls = wait->thread->activity == SNAPSHOT_POLLING;
        struct remark remark = {
            .chapter = fault ? CHAPTER_FAULTS : CHAPTER_QUEUE,
            .rank = wait->rank,
            .verb_for_one = polls ? "polls" : "waits",
            .verb_for_several = polls ? "poll" : "wait",
            .duration = fault || !teller->finding->cause ? MAX(member->seen.waited, 0) : 0,
        };
        buffer_printf(&remark.gist, " in %s", call);
        if (!member_has_left(member))
            put_site(teller, &remark.gist, wait->rank, wait->thread->site);
        put_purpose(teller, &remark.detail, wait, fault, targets);
        story_add(&teller->story, &remark);
    }
    ranks_free(&scratch);
}

static bool is_in_finalize(const struct member *member)
{
    return member->phase == SNAPSHOT_FINALIZING && member->seen.state != RANK_COMPLETE;
}

static void tell_stray(struct teller *teller, const struct backlog *backlog, bool name_comm)
{
    const struct member *sender = job_member(teller->job, backlog->sender);
    struct remark remark = {CHAPTER_EVIDENCE, backlog->sender, "sent", "sent", .duration = 0};
    if (teller->has_one_fault)
        buffer_puts(&remark.detail, " it");
    put_tag(&remark.detail, backlog->tag);
    if (!teller->has_one_fault)
        buffer_printf(&remark.detail, " to rank %d", backlog->receiver);
    put_comm(&remark.detail, sender, backlog->channel->comm, name_comm);
    put_site(teller, &remark.detail, backlog->sender, backlog->channel->send_site);
    buffer_puts(&remark.detail, ", which was never received");
    if (member_has_left(sender)) {
        buffer_puts(&remark.detail,
                    is_in_finalize(sender) ? ", and is in MPI_Finalize" : ", and has finished");
        teller->accounted_for[backlog->sender] = true;
    }
    story_add(&teller->story, &remark);
}

/* Of a receive that was posted, but that nobody waits for. */
static void tell_posted(struct teller *teller, const struct backlog *backlog, bool name_comm)
{
    const struct snapshot_request *receive = backlog->mistaken_for;
    struct remark remark = {CHAPTER_EVIDENCE, backlog->receiver, "posted", "posted", .duration = 0};
    buffer_puts(&remark.gist, " a receive");
    put_site(teller, &remark.gist, backlog->receiver, receive->site);
    buffer_puts(&remark.detail, " for");
    put_source(&remark.detail, receive);
    put_comm(&remark.detail, job_member(teller->job, backlog->receiver), receive->comm, name_comm);
    story_add(&teller->story, &remark);
}

static void tell_dispute(struct teller *teller, const struct assembly *assembly,
                         enum chapter chapter)
{
    const struct seat *seats = BUFFER_ITEMS(&assembly->seats, struct seat);
    struct dispute dispute = assembly->dispute;
    for (size_t i = 0; i < BUFFER_COUNT(&assembly->seats, struct seat); i++) {
        struct collective_call call = seat_call(&seats[i], teller->job, dispute.sequence);
        if (!call.name)
            continue;
        struct remark remark = {chapter, call.rank, "called", "called", .duration = 0};
        buffer_printf(&remark.gist, " %s", call.name);
        put_site(teller, &remark.gist, call.rank, call.site);
        if (dispute.cause == CAUSE_ROOT_MISMATCH && call.root >= 0)
            buffer_printf(&remark.detail, " with root %d", call.root);
        if (dispute.in_size_only && !dispute.in_counts && call.bytes >= 0)
            buffer_printf(&remark.detail, " with %" PRId64 " bytes", call.bytes);
        buffer_printf(&remark.detail, " as collective %" PRIu64, dispute.sequence);
        put_comm(&remark.detail, job_member(teller->job, call.rank), seats[i].comm, true);
        if (dispute.in_counts)
            buffer_puts(&remark.detail, ", where the sizes sent are not those expected");
        story_add(&teller->story, &remark);
    }
}

/* A mismatch in the world communicator is worth knowing of, even if it has hung nobody. */
static int tell_idle_dispute(struct teller *teller)
{
    struct assembly world;
    int error = assembly_init(&world, teller->job, 0, WORLD_ROW);
    if (world.dispute.cause) {
        diagnosis_say(teller->finding, "these calls do not agree, though MPI need not notice:");
        tell_dispute(teller, &world, CHAPTER_FAULTS);
    }
    assembly_free(&world);
    return error;
}

static void tell_stray_calls(struct teller *teller, const struct crowd *crowd)
{
    for (size_t i = 0; i < BUFFER_COUNT(&crowd->strays, struct stray_call); i++) {
        struct stray_call stray = BUFFER_ITEMS(&crowd->strays, struct stray_call)[i];
        const struct member *member = job_member(teller->job, stray.rank);
        struct remark remark = {CHAPTER_EVIDENCE, stray.rank, "called", "called", .duration = 0};
        buffer_printf(&remark.gist, " %s", member_text(member, stray.call->call));
        put_site(teller, &remark.gist, stray.rank, stray.call->site);
        put_comm(&remark.detail, member, stray.call->comm, true);
        buffer_puts(&remark.detail, " instead");
        story_add(&teller->story, &remark);
    }
}

static void tell_evidence(struct teller *teller, const struct fault *fault)
{
    const struct need *need = fault->need;
    bool name_comm = fault->cause == CAUSE_COMM_MISMATCH;
    if (need && need->request->kind == SNAPSHOT_COLLECTIVE) {
        if (!need->crowd->told && name_comm)
            tell_stray_calls(teller, need->crowd);
        else if (!need->crowd->told && fault->cause != CAUSE_MISSING_COLLECTIVE)
            tell_dispute(teller, need->crowd->assembly, CHAPTER_EVIDENCE);
        need->crowd->told = true;
    } else if (fault->cause == CAUSE_MISSING_SEND) {
        /* It may have named the wrong source. */
        const struct backlog *stray =
            traffic_find_stray(&teller->waits->traffic, fault->wait->rank);
        if (stray)
            tell_stray(teller, stray, false);
    } else if (need && (fault->cause == CAUSE_TAG_MISMATCH || name_comm)) {
        if (need->request->kind != SNAPSHOT_SEND)
            tell_stray(teller, need->backlog, name_comm);
        else if (!need->backlog->mistaken_for->waiter)
            tell_posted(teller, need->backlog, name_comm);
    }
}

static void tell_state(struct teller *teller, enum chapter chapter, int rank, bool has,
                       const char *state)
{
    struct remark remark = {chapter, rank, has ? "has" : "is", has ? "have" : "are", .duration = 0};
    buffer_printf(&remark.gist, " %s", state);
    story_add(&teller->story, &remark);
}

/* Says what a rank is doing, if it is a suspect that does not wait or if its state is in doubt. */
static void tell_rank(struct teller *teller, int rank)
{
    const struct member *member = job_member(teller->job, rank);
    bool suspect = ranks_contain(&teller->finding->suspects, rank);
    enum chapter chapter = suspect ? CHAPTER_SUSPECTS : CHAPTER_ASIDES;
    if (member->seen.state == RANK_SILENT)
        tell_state(teller, chapter, rank, false,
                   "silent (stopped, cut off, or killed on another host), and judged by the last "
                   "state published");
    if (member->seen.state == RANK_MISSING)
        tell_state(teller, chapter, rank, true, "no trace: not started, or not traced");
    else if (member->seen.state == RANK_ERROR)
        tell_state(teller, chapter, rank, true, "a state file that cannot be read");
    else if (member->incomplete)
        tell_state(teller, chapter, rank, true, "more in flight than rankfs can track");

    if (!suspect || teller->accounted_for[rank] || teller->finding->verdict == VERDICT_CRASHED ||
        teller->finding->verdict == VERDICT_STRAGGLER)
        return;
    bool has_waits = teller->waits->first_wait[rank] < teller->waits->first_wait[rank + 1];
    if (member_has_left(member)) {
        tell_state(teller, chapter, rank, !is_in_finalize(member),
                   is_in_finalize(member) ? "in MPI_Finalize" : "finished");
        teller->accounted_for[rank] = true;
    } else if (teller->job->members[rank] && member->seen.state != RANK_ERROR &&
               !job_has_lost(teller->job, rank) && waits_rank_is_active(teller->waits, rank)) {
        tell_state(teller, chapter, rank, has_waits,
                   has_waits        ? "another thread that does not wait"
                   : member->is_mpi ? "not waiting in MPI: computing, or held up elsewhere"
                                    : "not waiting");
    }
}

static bool is_worth_telling(const struct teller *teller, const struct wait *wait)
{
    enum verdict verdict = teller->finding->verdict;
    return verdict == VERDICT_DEADLOCK || verdict == VERDICT_WAITING ||
           verdict == VERDICT_CRASHED ||
           job_member(teller->job, wait->rank)->seen.waited >= JOB_HOLD_TIME;
}

int explain_waits(struct waits *waits, const struct buffer *faults, struct diagnosis *finding)
{
    struct teller teller = {.waits = waits, .job = waits->job, .finding = finding};
    teller.has_one_fault = BUFFER_COUNT(faults, struct fault) == 1;
    teller.accounted_for = calloc((size_t)waits->job->size + 1, sizeof(bool));
    const struct fault **fault_of = calloc(waits_count(waits) + 1, sizeof(struct fault *));
    int error = -ENOMEM;
    if (teller.accounted_for && fault_of) {
        for (size_t i = 0; i < BUFFER_COUNT(faults, struct fault); i++) {
            const struct fault *fault = &BUFFER_ITEMS(faults, struct fault)[i];
            fault_of[fault->wait - waits_at(waits, 0)] = fault;
            tell_evidence(&teller, fault);
        }
        for (int rank = 0; rank < waits->job->size; rank++)
            tell_rank(&teller, rank);
        for (size_t i = 0; i < waits_count(waits); i++)
            if (is_worth_telling(&teller, waits_at(waits, i)))
                tell_wait(&teller, waits_at(waits, i), fault_of[i]);
        error = faults->size ? 0 : tell_idle_dispute(&teller);
        error = story_tell(&teller.story, finding) ?: error;
    }
    sites_close(&teller.sites);
    free(teller.accounted_for);
    free(fault_of);
    return error;
}
