#include "rank/relay/relay.h"

#include "base/file.h"
#include "store/part.h"
#include "store/run_folder.h"

#define LOOK_INTERVAL (200 * MILLISECOND)

/* After the last round: its rank does the next; then any rank does; then each goes alone. */
#define ROUND_INTERVAL SECOND
#define TAKEOVER_DELAY (1500 * MILLISECOND)
#define ROUND_PATIENCE (2500 * MILLISECOND)

#define CHECK_INTERVAL (10 * SECOND)

/* The snapshots of a whole job are relayed at about so many bytes a second, and no less often. */
#define SNAPSHOT_BUDGET (64 << 20)
#define LONGEST_SNAPSHOT_INTERVAL (30 * SECOND)

#define SNAPSHOTS_OFFSET ((uint64_t)POST_FILE_SLOTS * RELAYED_BEAT_SIZE)

/* What one round writes to the host's beats. */
struct relay_delivery {
    uint32_t slots;
    struct buffer posts; /* of struct relay_post; zeros for one that was not whole */
    struct buffer beats; /* RELAYED_BEAT_SIZE bytes for each slot */
    struct buffer snapshots;
    bool with_snapshots;
    uint64_t snapshots_offset;
};

void relay_join(struct relay *relay, struct trace *trace)
{
    struct identity *identity = &trace->state.identity;
    *relay = (struct relay){.post_file.fd = -1, .beats = -1};
    if (trace->shared && trace->manifest.size != 1 && identity->relay)
        post_file_open(&relay->post_file, trace->store.share.locks);
    identity->relay_offset = relay->post_file.slot * RELAYED_BEAT_SIZE;
}

static bool all_have_closed(const struct post_file *post_file)
{
    struct relay_post post;
    for (uint32_t slot = post_file_count_slots(post_file); slot--;)
        if (!post_file_read_post(post_file, slot, &post) || post.heartbeat.phase == WRITER_OPEN)
            return false;
    return true;
}

void relay_leave(struct relay *relay, const struct trace *trace)
{
    const struct identity *identity = &trace->state.identity;
    file_close(&relay->beats);
    if (relay->post_file.fd < 0)
        return;
    post_file_post(&relay->post_file, &trace->state, NULL);
    if (all_have_closed(&relay->post_file))
        run_file_remove(trace->run, HOST_FILE(FILE_BEATS, identity->relay));
    relay->post_file.fd = -1;
}

static struct heartbeat last_relayed(const struct relay_delivery *delivery, uint32_t slot)
{
    struct heartbeat beat;
    part_decode(delivery->beats.data, delivery->beats.size,
                (struct part_place){.offset = slot * RELAYED_BEAT_SIZE}, &beat, sizeof(beat),
                BUFFER_ITEMS(&delivery->posts, struct relay_post)[slot].trace);
    return beat;
}

static int read_posts(const struct post_file *post_file, struct relay_delivery *delivery)
{
    for (uint32_t slot = 0; slot < delivery->slots; slot++) {
        struct relay_post post = {0};
        post_file_read_post(post_file, slot, &post);
        buffer_append(&delivery->posts, &post, sizeof(post));
    }
    size_t size = (size_t)delivery->slots * RELAYED_BEAT_SIZE;
    if (delivery->posts.failed || !buffer_reserve(&delivery->beats, size))
        return -ENOMEM;
    post_file_read_relayed(post_file, delivery->beats.data, size);
    delivery->beats.size = size;
    return 0;
}

/* How long to wait between snapshots, if all of the job's ranks have one of this size. */
static int64_t snapshot_interval(uint64_t size, const struct trace *trace)
{
    int64_t seconds = (int64_t)size * trace->manifest.size / SNAPSHOT_BUDGET;
    return MIN(seconds * SECOND, LONGEST_SNAPSHOT_INTERVAL);
}

/* Snapshots are written together, when one is new and the budget allows. */
static void plan_snapshots(struct relay_delivery *delivery, const struct relay_round *last,
                           const struct trace *trace, int64_t now)
{
    uint64_t size = 0;
    bool any_new = false;
    for (uint32_t slot = 0; slot < delivery->slots; slot++) {
        const struct relay_post *post = &BUFFER_ITEMS(&delivery->posts, struct relay_post)[slot];
        size += post->snapshot_size;
        any_new |= post->has_snapshot &&
                   post->snapshot_checksum != last_relayed(delivery, slot).snapshot_checksum;
    }
    delivery->with_snapshots =
        any_new && now - last->snapshots_at >= snapshot_interval(size / delivery->slots, trace);

    /* As in a slot, the new ones never overlap those that the heartbeats point to. */
    bool fit_before = !last->snapshots[1] || SNAPSHOTS_OFFSET + size <= last->snapshots[0];
    delivery->snapshots_offset =
        fit_before ? SNAPSHOTS_OFFSET : last->snapshots[0] + last->snapshots[1];
}

static void point_at_relayed(struct heartbeat *beat, uint64_t offset, uint32_t size, uint64_t sum)
{
    beat->snapshot_relayed = true;
    beat->snapshot_offset = offset;
    beat->snapshot_size = size;
    beat->snapshot_checksum = sum;
}

static void deliver_post(const struct post_file *post_file, struct relay_delivery *delivery,
                         uint32_t slot)
{
    const struct relay_post *post = &BUFFER_ITEMS(&delivery->posts, struct relay_post)[slot];
    struct heartbeat beat = post->heartbeat, before = last_relayed(delivery, slot);
    uint64_t offset = delivery->snapshots_offset + delivery->snapshots.size;
    if (post->has_snapshot) {
        if (!delivery->with_snapshots && before.snapshot_relayed)
            point_at_relayed(&beat, before.snapshot_offset, before.snapshot_size,
                             before.snapshot_checksum);
        if (delivery->with_snapshots &&
            post_file_read_snapshot(post_file, slot, post, &delivery->snapshots))
            point_at_relayed(&beat, offset, post->snapshot_size, post->snapshot_checksum);
        if (beat.snapshot_checksum != post->snapshot_checksum)
            beat.waited = 0; /* an older snapshot does not describe this wait */
    }
    if (post->trace)
        part_store(delivery->beats.data, slot * RELAYED_BEAT_SIZE, &beat, sizeof(beat),
                   post->trace);
}

static int write_delivery(struct relay *relay, const struct trace *trace,
                          const struct relay_delivery *delivery)
{
    const struct buffer *snapshots = &delivery->snapshots, *beats = &delivery->beats;
    if (relay->beats < 0)
        relay->beats = run_file_open(trace->run, HOST_FILE(FILE_BEATS, trace->state.identity.relay),
                                     O_WRONLY | O_CREAT, NULL);
    int fd = relay->beats;
    int error =
        fd < 0 ? fd : file_write(fd, snapshots->data, snapshots->size, delivery->snapshots_offset);
    if (!error)
        error = file_write(fd, beats->data, beats->size, 0);
    if (error)
        return error;
    trace_push(trace, fd);
    return post_file_write_relayed(&relay->post_file, beats->data, beats->size);
}

static int do_round(struct relay *relay, const struct trace *trace, uint32_t slots, int64_t now)
{
    struct relay_round round = relay->round;
    struct relay_delivery delivery = {.slots = slots};
    int error = read_posts(&relay->post_file, &delivery);
    if (!error) {
        plan_snapshots(&delivery, &round, trace, now);
        for (uint32_t slot = 0; slot < slots; slot++)
            deliver_post(&relay->post_file, &delivery, slot);
        error = write_delivery(relay, trace, &delivery);
    }
    if (delivery.with_snapshots) {
        round.snapshots_at = now;
        round.snapshots[0] = delivery.snapshots_offset;
        round.snapshots[1] = delivery.snapshots.size;
    }
    buffer_free(&delivery.posts);
    buffer_free(&delivery.beats);
    buffer_free(&delivery.snapshots);
    if (error)
        return error;

    round.time = now;
    round.slots = slots;
    round.control_size = trace_control_size(trace);
    if (now - round.checked_at >= CHECK_INTERVAL) {
        round.checked_at = now;
        round.control_size = trace_is_gone(trace) ? -1 : round.control_size;
    }
    relay->round = round;
    return post_file_write_round(&relay->post_file, &relay->round);
}

static bool round_is_due(struct relay *relay, int64_t now)
{
    int64_t seen = relay->round.time;
    post_file_read_round(&relay->post_file, &relay->round);
    if (relay->round.time != seen)
        file_close(&relay->beats); /* another rank has taken over */
    return now - relay->round.time >= (relay->beats < 0 ? TAKEOVER_DELAY : ROUND_INTERVAL);
}

void relay_work(struct relay *relay, const struct trace *trace)
{
    int64_t now = time_now(CLOCK_MONOTONIC);
    if (relay->post_file.fd < 0 || (now - relay->looked_at < LOOK_INTERVAL && relay->beats < 0))
        return;
    relay->looked_at = now;
    uint32_t slots = round_is_due(relay, now) ? post_file_count_slots(&relay->post_file) : 0;
    if (slots < 2 || !post_file_begin_round(&relay->post_file))
        return;
    /* Errors such as ESTALE stick to a descriptor. */
    if (round_is_due(relay, now) && do_round(relay, trace, slots, now))
        file_close(&relay->beats);
    post_file_end_round(&relay->post_file);
}

bool relay_is_working(const struct relay *relay)
{
    return relay->post_file.fd >= 0 && relay->post_file.slot < relay->round.slots &&
           time_now(CLOCK_MONOTONIC) - relay->round.time < ROUND_PATIENCE;
}

bool relay_post(struct relay *relay, const struct trace *trace)
{
    const struct buffer *snapshot = &trace->unwritten_snapshot;
    if (!relay_is_working(relay))
        return false;
    if (snapshot->size <= POSTED_SNAPSHOT_LIMIT)
        return !post_file_post(&relay->post_file, &trace->state,
                               trace->has_unwritten_snapshot ? snapshot : NULL);

    /* The rank writes so large a snapshot itself, as often as the budget allows. */
    int64_t now = time_now(CLOCK_MONOTONIC);
    if (trace->state.heartbeat.waited ||
        now - relay->large_snapshot_at >= snapshot_interval(snapshot->size, trace)) {
        relay->large_snapshot_at = now;
        return false;
    }
    return !post_file_post(&relay->post_file, &trace->state, NULL);
}

bool relay_found_no_change(const struct relay *relay, const struct trace *trace)
{
    return relay_is_working(relay) &&
           relay->round.control_size == (int64_t)trace->state.heartbeat.control_offset;
}
