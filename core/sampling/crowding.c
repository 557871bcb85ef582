#include "sampling/crowding.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/control_group.h"
#include "base/file.h"

/* A rank lacks a processor if its threads wait for one for this part of the time. */
#define LACKING_PART 16

/* The search for neighbours reads every process, so it is put off for as long as it has watched. */
#define FIRST_SEARCH_INTERVAL SECOND

#define STAT_SIZE_LIMIT (4 << 20)

struct processor_times {
    int64_t busy, idle, stolen;
};

static bool set_has(const struct processor_set *set, size_t processor)
{
    return CPU_ISSET_S(processor, sizeof(*set), set->parts);
}

static uint32_t add_set_text(struct snapshot *summary, const struct processor_set *set)
{
    struct buffer text = {0};
    for (size_t first = 0, last; first < PROCESSOR_LIMIT; first = last + 1) {
        for (last = first; set_has(set, last) && set_has(set, last + 1);)
            last++;
        if (set_has(set, first))
            buffer_printf(&text, "%s%zu", text.size ? "," : "", first);
        if (last > first)
            buffer_printf(&text, "-%zu", last);
    }
    uint32_t offset = snapshot_add_text(summary, buffer_string(&text));
    buffer_free(&text);
    return offset;
}

/* The threads of rankfs and of the runtime may have begun before the program bound itself. */
static void read_binding(struct crowding *crowding, const struct family *family)
{
    struct processor_set all = {0}, one;
    const struct family_thread *thread;
    for (size_t i = 0; (thread = family_thread_at(family->rank, i)); i++) {
        if (!thread->sampled.role || (thread->sampled.role != SAMPLE_MAIN && !thread->is_busy))
            continue;
        if (sched_getaffinity(thread->sampled.view.thread.tid, sizeof(one), one.parts))
            return;
        CPU_OR_S(sizeof(all), all.parts, all.parts, one.parts);
    }
    if (CPU_COUNT_S(sizeof(all), all.parts))
        crowding->own = all;
}

/* Each has a line "cpuN USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL ...". */
static void read_processor_times(struct buffer *times)
{
    struct buffer text = {0};
    int64_t tick = SECOND / sysconf(_SC_CLK_TCK);
    file_read_path("/proc/stat", STAT_SIZE_LIMIT, &text);
    times->size = 0;
    for (char *line = (char *)buffer_string(&text); (line = strstr(line, "\ncpu"));) {
        size_t processor = strtoul(line + strlen("\ncpu"), &line, 10);
        int64_t fields[8];
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = strtoll(line, &line, 10) * tick;
        struct processor_times one = {
            .busy = fields[0] + fields[1] + fields[2] + fields[5] + fields[6],
            .idle = fields[3] + fields[4],
            .stolen = fields[7],
        };
        /* Those that are offline have no line. */
        while (BUFFER_COUNT(times, struct processor_times) < MIN(processor, PROCESSOR_LIMIT) &&
               buffer_append(times, &(struct processor_times){0}, sizeof(one)))
            continue;
        buffer_append(times, &one, sizeof(one));
    }
    buffer_free(&text);
}

/* Any group above the rank's own may have the quota that binds. */
static int read_group(const struct control_group *group, void *context)
{
    struct crowding *crowding = context;
    int64_t limit, period, throttled;
    if (group->is_version_1) {
        limit = control_group_number(group, "cpu.cfs_quota_us", "");
        period = control_group_number(group, "cpu.cfs_period_us", "");
        throttled = control_group_number(group, "cpu.stat", "\nthrottled_time ");
    } else {
        limit = control_group_number(group, "cpu.max", "");
        period = control_group_number(group, "cpu.max", " ");
        throttled = control_group_number(group, "cpu.stat", "\nthrottled_usec ") * 1000;
    }
    uint32_t quota = limit > 0 && period > 0 ? (uint32_t)MIN(limit * 1000 / period, INT32_MAX) : 0;
    if (quota && (!crowding->quota || quota < crowding->quota)) {
        crowding->quota = quota;
        crowding->last_throttled = MAX(throttled, 0);
    }
    return 0;
}

static bool is_below(pid_t pid, pid_t ancestor)
{
    for (int steps = 0; pid > 1 && pid != ancestor && steps < 64; steps++)
        pid = proc_parent(pid);
    return pid == ancestor;
}

struct neighbour_search {
    struct crowding *crowding;
    pid_t rank;
};

/* One that runs takes the place of the one that has used the least. */
static int try_neighbour(const char *name, void *context)
{
    const struct neighbour_search *search = context;
    struct crowding *crowding = search->crowding;
    pid_t pid = (pid_t)strtol(name, NULL, 10);
    struct proc_stat stat;
    if (!isdigit(*name) || pid == search->rank || proc_stat(pid, 0, &stat) || stat.state != 'R' ||
        !set_has(&crowding->own, (size_t)stat.processor) || process_is_rank(pid))
        return 0;
    struct neighbour *least = NULL;
    for (struct neighbour *one = crowding->neighbours; one < crowding->neighbours + NEIGHBOUR_LIMIT;
         one++) {
        if (one->pid == pid)
            return 0;
        if (one->found_at != crowding->looked_at && (!least || one->share < least->share))
            least = one;
    }
    if (!least)
        return 1;
    *least = (struct neighbour){
        .pid = pid,
        .is_child = is_below(pid, search->rank),
        .found_at = crowding->looked_at,
        .time_then = stat.user_time + stat.kernel_time,
    };
    memcpy(least->name, stat.name, sizeof(least->name));
    return 0;
}

static void look_at_neighbours(struct crowding *crowding, pid_t rank, int64_t now)
{
    for (struct neighbour *one = crowding->neighbours; one < crowding->neighbours + NEIGHBOUR_LIMIT;
         one++) {
        struct proc_stat stat;
        if (!one->pid || proc_stat(one->pid, 0, &stat) || strcmp(stat.name, one->name))
            continue;
        int64_t used = MAX(stat.user_time + stat.kernel_time - one->time_then, 0);
        one->share = (uint32_t)(used / MAX((now - one->found_at) / 1000, 1));
    }
    if (now < crowding->search_at)
        return;
    crowding->search_at = now + MAX(now - crowding->watched_from, FIRST_SEARCH_INTERVAL);
    int all = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    file_list(all, try_neighbour, &(struct neighbour_search){crowding, rank});
    file_close(&all);
}

void crowding_look(struct crowding *crowding, const struct family *family)
{
    pid_t pid = family->rank->home.inspection.process.pid;
    int64_t now = time_now(CLOCK_MONOTONIC), ready = family->intake.used.ready;
    bool lacks = ready - crowding->ready_then > (now - crowding->looked_at) / LACKING_PART;
    crowding->looked_at = now;
    crowding->ready_then = ready;
    read_binding(crowding, family);
    if (!lacks || family->rank->has_ended)
        return;

    read_processor_times(&crowding->last_times);
    uint32_t last_quota = crowding->quota;
    crowding->quota = 0;
    if (control_group_visit(pid, "cpu", read_group, crowding) < 0)
        crowding->quota = last_quota;
    crowding->watched_until = now;
    if (!crowding->watched_from) {
        crowding->watched_from = now;
        crowding->first_throttled = crowding->last_throttled;
        buffer_append(&crowding->first_times, crowding->last_times.data, crowding->last_times.size);
    }
    look_at_neighbours(crowding, pid, now);
}

static void describe_processors(const struct crowding *crowding, struct snapshot *summary,
                                struct resources *resources)
{
    struct processor_set idle = {0};
    const struct processor_times *first =
                                     BUFFER_ITEMS(&crowding->first_times, struct processor_times),
                                 *last =
                                     BUFFER_ITEMS(&crowding->last_times, struct processor_times);
    size_t count = MIN(crowding->first_times.size, crowding->last_times.size) / sizeof(*first);
    for (size_t i = 0; i < count && resources->watched; i++) {
        if (set_has(&crowding->own, i)) {
            resources->own_busy += MAX(last[i].busy - first[i].busy, 0);
            resources->own_idle += MAX(last[i].idle - first[i].idle, 0);
            resources->own_stolen += MAX(last[i].stolen - first[i].stolen, 0);
        } else if (last[i].idle - first[i].idle > resources->watched / 4 * 3) {
            CPU_SET_S(i, sizeof(idle), idle.parts);
        }
    }
    resources->idle_processors = add_set_text(summary, &idle);
}

void crowding_describe(const struct crowding *crowding, struct snapshot *summary,
                       struct resources *resources)
{
    resources->processors = add_set_text(summary, &crowding->own);
    resources->processor_count = (uint32_t)CPU_COUNT_S(sizeof(crowding->own), crowding->own.parts);
    resources->host_processor_count = (uint32_t)MAX(sysconf(_SC_NPROCESSORS_ONLN), 0);
    resources->watched = crowding->watched_until - crowding->watched_from;
    resources->throttled = MAX(crowding->last_throttled - crowding->first_throttled, 0);
    resources->quota = crowding->quota;
    describe_processors(crowding, summary, resources);

    const struct neighbour *busiest = crowding->neighbours;
    for (size_t i = 1; i < NEIGHBOUR_LIMIT; i++)
        if (crowding->neighbours[i].share > busiest->share)
            busiest = &crowding->neighbours[i];
    if (!busiest->share)
        return;
    resources->neighbour = snapshot_add_text(summary, busiest->name);
    resources->neighbour_pid = busiest->pid;
    resources->neighbour_share = busiest->share;
    resources->neighbour_is_child = busiest->is_child;
}

void crowding_free(struct crowding *crowding)
{
    buffer_free(&crowding->first_times);
    buffer_free(&crowding->last_times);
}
