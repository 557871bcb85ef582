/* Reads a run that rankfs-run --attach stored, where only samples show who is in a call. */
#include "base/task.h"
#include "diagnosis/inputs/inputs.h"
#include "formats/native/native.h"
#include "profile/hotspots.h"
#include "stacks/rank_stacks.h"
#include "symbols/call.h"

/* With fewer, a rank that comes and goes may well be found in the same place each time. */
#define LEAST_SAMPLES 8

/* The samples of a rank that agree in where they were. */
struct stay_place {
    uint64_t key;
    const struct job_site *site;
    const char *doing;
    enum sample_state state;
    enum call_kind call;
    bool is_uncertain; /* only Python's frames are known, and a call may lie inside them */
    uint64_t samples;
    int64_t time;
};

/* What the samples of a rank's main thread add up to, or those of its other threads. */
struct stay_sums {
    struct table places;
    uint64_t samples;
    int64_t time, in_call[CALL_WAITS + 1], asleep, on_lock;
    int64_t around_poll;          /* running on the line of `poll`, outside the call */
    int64_t unseen;               /* apart from `time`: nothing shows whether this was in a call */
    struct stay_place most, poll; /* the longest of all, and of those in calls that poll */
    size_t waits, others;         /* how many places are calls that wait, and how many are not */
};

struct attached_reading {
    struct job *job;
    struct hotspots hotspots;
    struct stack_frame frames[SAMPLED_DEPTH_LIMIT];
};

static void add_stack(struct attached_reading *reading, struct stay_sums *sums,
                      const struct rank_samples *samples, const struct sampled_stack *stack)
{
    const struct sampled_place *row = samples_place(samples, stack->place);
    const struct stack_frame *outermost_first[SAMPLED_DEPTH_LIMIT];
    size_t count = samples_frames(samples, stack, outermost_first);
    bool has_native_frames = false;
    for (size_t i = 0; i < count; i++) {
        reading->frames[i] = *outermost_first[count - 1 - i];
        has_native_frames |= !(reading->frames[i].flags & FRAME_PYTHON);
    }
    struct place place;
    place_of_frames(&place, &samples->stacks, reading->frames, count);
    struct stack_call call = call_of_frames(&samples->stacks, reading->frames, count);
    sums->unseen += count ? 0 : stack->time;
    /* Those are the threads of MPI and PyTorch, which are inside them all their lives. */
    if (!count || (row->role == SAMPLE_THREAD && !place.is_users))
        return;

    call.kind = row->state == SAMPLE_STOPPED ? CALL_NONE : call.kind;
    bool is_in_call = call.kind >= CALL_POLLS;
    struct stay_place found = {
        .site = job_site(reading->job, &place),
        .doing = texts_keep(reading->job->texts,
                            is_in_call ? call.name : snapshot_text(&samples->summary, row->doing)),
        .state = is_in_call ? SAMPLE_IN_CALL : row->state,
        .call = call.kind,
        .is_uncertain = !has_native_frames && !is_in_call,
    };
    const uintptr_t facts[] = {(uintptr_t)found.site, (uintptr_t)found.doing, found.state,
                               found.call, found.is_uncertain};
    found.key = table_key(facts, sizeof(facts), 0);
    struct stay_place *known = TABLE_ADD(&sums->places, struct stay_place, found.key);
    if (!known)
        return;
    found.samples = known->samples + stack->samples;
    found.time = known->time + stack->time;
    *known = found;
}

static void add_place(struct stay_sums *sums, const struct stay_place *place)
{
    if (place->is_uncertain) {
        sums->unseen += place->time;
        sums->others += place->site != sums->most.site;
        return;
    }
    sums->samples += place->samples;
    sums->time += place->time;
    sums->in_call[place->call] += place->time;
    if (place->state == SAMPLE_BLOCKED && owner_matches(NAPS, place->doing))
        sums->asleep += place->time;
    if (place->state == SAMPLE_BLOCKED && owner_matches("futex*", place->doing))
        sums->on_lock += place->time;
    if (place->call == CALL_POLLS && (!sums->poll.site || place->time > sums->poll.time))
        sums->poll = *place;
    sums->waits += place->call == CALL_WAITS;
    sums->others += place->call != CALL_WAITS;
}

/* Where most samples reach the user's code, one that does not was cut short, and shows nothing. */
static void finish_sums(struct stay_sums *sums)
{
    const struct stay_place *places = BUFFER_ITEMS(&sums->places.slots, struct stay_place);
    size_t count = BUFFER_COUNT(&sums->places.slots, struct stay_place);
    for (size_t i = 0; i < count; i++)
        if (places[i].site && !places[i].is_uncertain &&
            (!sums->most.site || places[i].time > sums->most.time))
            sums->most = places[i];
    for (size_t i = 0; i < count && sums->most.site; i++)
        if (places[i].site && (places[i].site->is_users || !sums->most.site->is_users))
            add_place(sums, &places[i]);
    for (size_t i = 0; i < count && sums->poll.site; i++)
        if (places[i].site == sums->poll.site && places[i].state == SAMPLE_RUNNING)
            sums->around_poll += places[i].time;
}

static enum stay_kind judge_sums(const struct stay_sums *sums)
{
    if (sums->samples < LEAST_SAMPLES || sums->unseen > sums->time / 2)
        return STAY_UNSEEN;
    if (sums->waits)
        return sums->waits == 1 && !sums->others ? STAY_IN_CALL : STAY_MOVING;
    int64_t polling = sums->in_call[CALL_POLLS] + sums->around_poll + sums->asleep;
    if (sums->poll.site)
        return polling >= sums->time / 4 * 3 ? STAY_POLLING : STAY_MOVING;
    if (sums->in_call[CALL_DEVICE])
        return sums->most.call == CALL_DEVICE ? STAY_ON_DEVICE : STAY_MOVING;
    return STAY_OUTSIDE;
}

static struct job_stay stay_of(const struct stay_sums *sums)
{
    return (struct job_stay){
        .kind = judge_sums(sums),
        .site = sums->most.site,
        .state = sums->most.state,
        .doing = sums->most.doing,
        .is_steady = sums->most.time >= sums->time / 10 * 9,
        .call = sums->poll.doing,
    };
}

/* A main thread may leave the calls to another, and wait for that. */
static struct job_stay choose_stay(const struct stay_sums *main, const struct stay_sums *threads)
{
    struct job_stay stay = stay_of(main), other = stay_of(threads);
    if (stay.kind != STAY_OUTSIDE || (!threads->waits && !threads->poll.site))
        return stay;
    if (main->on_lock == main->time && stay_is_waiting(&other))
        return other;
    stay.kind = STAY_MOVING;
    return stay;
}

static int read_samples(struct rank_samples *samples, void *context)
{
    struct attached_reading *reading = context;
    struct job *job = reading->job;
    const struct job_member *member = job_member(job, samples_resources(samples)->rank);
    if (member->rank < 0)
        return 0;
    hotspots_add_samples(&reading->hotspots, samples);

    struct stay_sums main = {0}, threads = {0};
    const struct sampled_stack *stack;
    for (uint32_t row = 1; (stack = samples_stack(samples, row)); row++) {
        const struct sampled_place *place = samples_place(samples, stack->place);
        if (place && place->role != SAMPLE_CHILD)
            add_stack(reading, place->role == SAMPLE_MAIN ? &main : &threads, samples, stack);
    }
    finish_sums(&main);
    finish_sums(&threads);
    struct job_stay *stay = &job->stays[job_index(job, member)];
    *stay = choose_stay(&main, &threads);
    if (stay_is_waiting(stay) && !member->since_progress)
        stay->kind = STAY_MOVING;
    if (samples_resources(samples)->elapsed < job->watched)
        stay->kind = STAY_ENDED;
    int error = buffer_error(&main.places.slots) ?: buffer_error(&threads.places.slots);
    table_free(&main.places);
    table_free(&threads.places);
    return error ?: task_check();
}

static bool locate(const struct job *job, const struct job_member *member, int tid,
                   struct place *place)
{
    struct snapshot stacks = {0};
    *place = (struct place){0};
    bool found = !rank_stacks_latest(job->run, member->rank, &stacks) &&
                 rank_stacks_place(&stacks, tid, place);
    snapshot_free(&stacks);
    return found;
}

static void find_children(const struct job *job, const struct job_member *member,
                          struct child_places *children)
{
    struct snapshot stacks = {0};
    if (!rank_stacks_latest(job->run, member->rank, &stacks))
        children_find_awaited(&stacks, children);
    snapshot_free(&stacks);
}

static int add_members(struct job *job, struct run *run)
{
    struct buffer list = {0};
    int size = run_ranks(run, &list), error = MIN(size, 0);
    job->size = MAX(size, 0);
    for (size_t i = 0; i < BUFFER_COUNT(&list, int) && !error; i++) {
        struct observation seen;
        int rank = BUFFER_ITEMS(&list, int)[i];
        native_observe(run, rank, &seen, NULL, NULL);
        struct job_member *member = job_add_member(job, rank);
        if (member) {
            member->state = (uint8_t)seen.state;
            member->since_progress = seen.heartbeat.since_progress;
            member->host = texts_keep(job->texts, seen.host);
        }
        job->watched = MAX(job->watched, seen.heartbeat.uptime);
        error = member ? task_check() : -ENOMEM;
    }
    buffer_free(&list);
    return error;
}

int attached_read(struct job *job, struct run *run)
{
    job->run = run;
    job->locate = locate;
    job->find_children = find_children;
    int error = add_members(job, run);
    job->stays = job_allocate(job, (job_member_count(job) + 1) * sizeof(*job->stays));
    struct attached_reading *reading = job_allocate(job, sizeof(*reading));
    if (error || !job->stays || !reading)
        return error ?: -ENOMEM;
    reading->job = job;

    /* A rank whose samples are lost or damaged stays unseen. */
    error = native_samples(run, SAMPLES_WHOLE, read_samples, reading);
    error = error == -ENOMEM || error == -EINTR ? error : hotspots_finish(&reading->hotspots);
    struct buffer first = {0};
    if (!error && hotspots_put_first(&first, &reading->hotspots))
        job->otherwise.advice = texts_keep(job->texts, buffer_string(&first));
    buffer_free(&first);
    hotspots_free(&reading->hotspots);
    return error;
}
