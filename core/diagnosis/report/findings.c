#include "diagnosis/report/findings.h"

#include <inttypes.h>

#include "diagnosis/solve/shortages.h"

#define FINDINGS_TOLD 4
#define RANKS_TOLD 32

/* A function is where the time goes if it has this share of it. */
#define NEARLY_ALL 0.85

struct findings_draft {
    struct slowness *slowness;
    const struct time_uses *uses;
    struct diagnosis *diagnosis;
    struct buffer line;
};

static int64_t whole_time(double time)
{
    return (int64_t)MIN(MAX(time, 0), (double)(INT64_MAX / 2));
}

static struct duration_text time_text(double time)
{
    return duration_text(whole_time(time));
}

static void put_subject(struct buffer *out, struct ranks *ranks, const char *one,
                        const char *several)
{
    ranks_put_text(out, ranks);
    buffer_printf(out, " %s", ranks_word(ranks, one, several));
}

/* Such as " in refine at a.c:2", " in read("a.dat") at a.c:9" or " between A at a.c:1 and B". */
static void put_place(struct buffer *out, const struct work_place *place)
{
    bool has_doing = *place->doing && place->cause != CAUSE_INPUT;
    if (has_doing)
        buffer_printf(out, *place->until ? " between %s" : " in %s", place->doing);
    if (*place->function && (!*place->site || (!has_doing && *place->function != '<')))
        buffer_printf(out, " in %s", place->function);
    if (*place->site)
        buffer_printf(out, " at %s", place->site);
    if (*place->until)
        buffer_printf(out, " and %s", place->until);
}

static void put_places(struct buffer *out, const struct excess *excess, const char *before)
{
    if (!excess->place)
        return;
    double share = excess->at_place / MAX(excess->time, 1);
    buffer_puts(out, share >= NEARLY_ALL ? before : share > 0.5 ? ", mostly" : ", most of all");
    put_place(out, excess->place);
    if (excess->second) {
        buffer_puts(out, " and");
        put_place(out, excess->second);
    } else if (*excess->place->caller && excess->place->caller != excess->place->site) {
        buffer_printf(out, ", called from %s", excess->place->caller);
    }
}

static void put_work(struct buffer *out, struct delay *delay)
{
    static const struct {
        const char *one, *several, *rest, *in_turn;
    } words[] = {
        [CAUSE_COMPUTE] = {"computes", "compute", "", "computing"},
        [CAUSE_BLOCKED] = {"is blocked", "are blocked", "", "blocked"},
        [CAUSE_INPUT] = {"waits", "wait", " for the DataLoader", "waiting for the DataLoader"},
        [CAUSE_GARBAGE_COLLECTION] = {"spends", "spend", " in Python's garbage collector",
                                      "in Python's garbage collector"},
        [CAUSE_PAGING] = {"waits", "wait", " for memory to be read in",
                          "waiting for memory to be read in"},
    };
    bool is_compared = delay->cause != CAUSE_INPUT && delay->cause != CAUSE_PAGING;
    if (delay->in_turn && !delay->call) {
        put_subject(out, &delay->ranks, "is", "are");
        buffer_printf(out, " late in turn, %s", words[delay->cause].in_turn);
    } else {
        put_subject(out, &delay->ranks, words[delay->cause].one, words[delay->cause].several);
        buffer_printf(out, " %s%s%s%s", ranks_word(&delay->ranks, "", "up to "),
                      time_text(delay->cost).text, is_compared ? " longer than the others" : "",
                      words[delay->cause].rest);
    }
    put_places(out, &delay->excess,
               delay->cause == CAUSE_COMPUTE || delay->cause == CAUSE_BLOCKED ? "" : ",");
}

static int put_loaders(struct buffer *out, const struct time_uses *uses, struct delay *delay)
{
    struct breakdown workers = {0};
    size_t busy = 0;
    for (size_t i = 0; i < time_uses_count(uses); i++) {
        const struct time_use *use = time_uses_at(uses, i);
        if (!ranks_contain(&delay->ranks, use->rank))
            continue;
        busy += use->loaders_busy >= BUSY_LOADERS;
        for (const struct spot *spot = NULL; (spot = time_use_next(use, SPOT_CHILDREN, spot));)
            breakdown_add(&workers, spot, spot->time);
    }
    const struct work_place *place =
        excess_find(&workers, &(struct breakdown){0}, CAUSE_INPUT).place;
    if (busy == time_uses_count(uses) && busy > 1)
        buffer_puts(out, "; all ranks' workers are busy");
    else if (busy == ranks_count(&delay->ranks))
        buffer_printf(out, "; %s workers are all busy", ranks_word(&delay->ranks, "its", "their"));
    else if (place)
        buffer_puts(out, "; the workers' time goes");
    if (place) {
        buffer_puts(out, busy == ranks_count(&delay->ranks) ? ", mostly" : " mostly");
        put_place(out, place);
    }
    return breakdown_free(&workers);
}

static const char *processors_word(const char *list)
{
    return strpbrk(list, ",-") ? "processors" : "processor";
}

/* Tells of the worst rank, and of those that may run on the same processors of its host. */
static int put_processors(struct buffer *out, const struct time_uses *uses, struct delay *delay)
{
    const struct processor_facts *facts = &time_uses_find(uses, delay->worst)->processors;
    struct ranks sharers = {0};
    uint64_t threads = 0;
    for (size_t i = 0; i < time_uses_count(uses); i++) {
        const struct time_use *use = time_uses_at(uses, i);
        if (use->has_sums && use->processors.host == facts->host &&
            use->processors.processors == facts->processors) {
            ranks_add(&sharers, use->rank);
            threads += MAX(use->processors.busy_threads, 1);
        }
    }
    if (!ranks_include(&sharers, &delay->ranks)) {
        put_subject(out, &delay->ranks, "is", "are");
        buffer_puts(out, " short of processors: ");
    }

    const char *word = processors_word(facts->processors);
    if (facts->quota > 0) {
        put_subject(out, &sharers, "is", "are");
        buffer_printf(out, " held to a control group's quota of %.3g processors on %s",
                      facts->quota, facts->host);
    } else if (threads <= facts->processor_count) {
        put_subject(out, &sharers, "shares", "share");
        buffer_printf(out, " %s %s of %s with another process", word, facts->processors,
                      facts->host);
        if (*facts->neighbour)
            buffer_printf(out, ", %s (pid %d)", facts->neighbour, facts->neighbour_pid);
    } else if (threads > ranks_count(&sharers)) {
        put_subject(out, &sharers, "has", "have");
        buffer_printf(out, " too many threads: %" PRIu64 " are busy on %s %s of %s", threads, word,
                      facts->processors, facts->host);
    } else {
        put_subject(out, &sharers, "shares", "share");
        buffer_printf(out, " %s %s of %s", word, facts->processors, facts->host);
    }
    if (*facts->idle_processors && facts->quota <= 0)
        buffer_printf(out, ", while %s %s %s idle", processors_word(facts->idle_processors),
                      facts->idle_processors, strpbrk(facts->idle_processors, ",-") ? "are" : "is");
    int error = buffer_error(&sharers.ranges);
    ranks_free(&sharers);
    return error;
}

static void put_late_send(struct buffer *out, const struct time_use *use, struct delay *delay)
{
    put_subject(out, &delay->ranks, "starts", "start");
    buffer_puts(out, " a send");
    put_place(out, delay->excess.place);
    buffer_printf(out, " that moves only in %s next call, so rank %d waits %s for it",
                  ranks_word(&delay->ranks, "its", "their"), use->send.peer,
                  time_text(MIN(use->send.held, use->send.awaited)).text);
}

static void put_growth(struct buffer *out, const struct time_use *use, struct delay *delay)
{
    int first = shortages_growth_start(use), last = MEMORY_READINGS - 1;
    buffer_puts(out, "the memory of ");
    ranks_put_text(out, &delay->ranks);
    buffer_puts(out, " grows steadily");
    if (ranks_count(&delay->ranks) > 1)
        buffer_printf(out, ", that of rank %d", use->rank);
    buffer_puts(out, " from ");
    text_put_bytes(out, use->memory[first]);
    buffer_puts(out, " to ");
    text_put_bytes(out, use->memory[last]);
    buffer_printf(out, " in %s", time_text(use->memory_time * (last - first) / last).text);
}

static int add_finding(struct findings_draft *draft, struct delay *delay)
{
    struct diagnosis *diagnosis = draft->diagnosis;
    const struct time_use *use = time_uses_find(draft->uses, delay->worst);
    struct buffer *out = &draft->line;
    int error = 0;
    out->size = 0;
    if (delay->cause == CAUSE_SHARED_PROCESSOR)
        error = put_processors(out, draft->uses, delay);
    else if (delay->cause == CAUSE_LATE_SEND)
        put_late_send(out, use, delay);
    else if (delay->cause == CAUSE_MEMORY_GROWTH)
        put_growth(out, use, delay);
    else
        put_work(out, delay);
    if (delay->since >= 0)
        buffer_printf(out, ", since %s into the run", time_text(delay->since).text);
    if (delay->cause == CAUSE_INPUT)
        error = put_loaders(out, draft->uses, delay);

    const struct work_place *place = delay->excess.place;
    struct finding finding = {
        .cause = delay->cause,
        .in_turn = delay->in_turn,
        .cost = whole_time(delay->cost),
        .since = delay->since < 0 ? FROM_THE_START : whole_time(delay->since),
        .site = place ? place->site : "",
        .function = place ? place->function : "",
        .doing = place && place->cause == CAUSE_BLOCKED ? place->doing : "",
        .sentence = texts_keep(&diagnosis->texts, buffer_string(out)),
    };
    if (!buffer_reserve(&diagnosis->findings, sizeof(finding)))
        return -ENOMEM;
    ranks_add_all(&finding.ranks, &delay->ranks);
    buffer_append(&diagnosis->findings, &finding, sizeof(finding));
    return error ?: buffer_error(&finding.ranks.ranges);
}

static const char *sentence_of(const struct findings_draft *draft, size_t index)
{
    return BUFFER_ITEMS(&draft->diagnosis->findings, struct finding)[index].sentence;
}

static void say_line(struct findings_draft *draft)
{
    diagnosis_say(draft->diagnosis, "%s", buffer_string(&draft->line));
    draft->line.size = 0;
}

static double percent_of_run(const struct findings_draft *draft, double cost)
{
    return 100 * cost / MAX(MAX(draft->slowness->window.until, cost), 1);
}

static void put_wait(struct buffer *out, const struct work_place *call)
{
    if (!call)
        return;
    buffer_puts(out, "; the others wait");
    put_place(out, call);
}

/* The finding, and on a line of its own its cost. */
static void say_chief(struct findings_draft *draft, size_t index)
{
    const struct delay *delay = slowness_at(draft->slowness, index);
    diagnosis_say(draft->diagnosis, "%s", sentence_of(draft, index));
    buffer_printf(&draft->line, "that has cost the job %s, or %.0f%% of its %s",
                  time_text(delay->cost).text, percent_of_run(draft, delay->cost),
                  time_text(draft->slowness->window.until).text);
    if (delay->is_lateness || delay->in_turn)
        put_wait(&draft->line, delay->call ?: draft->slowness->wait);
    say_line(draft);
}

/* What is known of a straggler that no finding explains. */
static void say_lateness(struct findings_draft *draft, const struct late_rank *late, bool is_first)
{
    double percent = 100 * late->cost / MAX(late->sums.time, late->cost);
    if (late->by_periods)
        buffer_printf(&draft->line, "rank %d has cost the job about %s, or %.0f%% of %s %s",
                      late->rank, time_text(late->cost).text, percent,
                      late->is_lately ? "the last" : "its", time_text(late->sums.time).text);
    else
        buffer_printf(&draft->line,
                      "rank %d was late for %d of %s%d collectives, which cost each of the others "
                      "about %s, or %.0f%% of that time",
                      late->rank, late->sums.rounds_late, late->is_lately ? "the last " : "",
                      late->sums.rounds, time_text(late->cost).text, percent);
    if (is_first)
        put_wait(&draft->line, draft->slowness->wait);
    say_line(draft);
}

/* Returns the index of the finding that it has told, or their count. */
static size_t say_stragglers(struct findings_draft *draft)
{
    struct slowness *slowness = draft->slowness;
    const struct stragglers *stragglers = &slowness->stragglers;
    struct ranks *suspects = &draft->diagnosis->suspects;
    size_t chief = 0;
    while (chief < slowness_count(slowness) && !slowness_at(slowness, chief)->is_lateness)
        chief++;
    bool is_explained = chief < slowness_count(slowness);
    diagnosis_say_of(draft->diagnosis, suspects, "%s %s", ranks_word(suspects, "keeps", "keep"),
                     is_explained || stragglers_at(stragglers, 0)->by_periods
                         ? "the others waiting"
                         : "arriving last at collectives");
    if (is_explained)
        say_chief(draft, chief);
    for (size_t i = 0; !is_explained && i < MIN(stragglers_count(stragglers), RANKS_TOLD); i++)
        say_lateness(draft, stragglers_at(stragglers, i), i == 0);
    return chief;
}

/* Of the first rank that was late and is no straggler, unless a finding says more. */
static void say_excuse(struct findings_draft *draft)
{
    const struct stragglers *stragglers = &draft->slowness->stragglers;
    const struct late_rank *late =
        stragglers_count(stragglers) ? stragglers_at(stragglers, 0) : NULL;
    struct duration_text cost = time_text(late ? late->sums.cost : 0);
    enum excuse excuse = late ? late->excuse : EXCUSE_NONE;
    if (excuse == EXCUSE_OTHER_ROLE)
        diagnosis_say(draft->diagnosis,
                      "rank %d waits about %s less than the others, but makes other calls than "
                      "they do, as a master or its worker would",
                      late->rank, cost.text);
    else if (excuse == EXCUSE_AT_FIRST)
        diagnosis_say(draft->diagnosis,
                      "rank %d kept the others waiting for about %s at first, but not since",
                      late->rank, cost.text);
    else if (excuse == EXCUSE_PROCESSORS && !slowness_count(draft->slowness))
        diagnosis_say(draft->diagnosis,
                      "rank %d was often late, but the ranks were short of processors, which can "
                      "explain that",
                      late->rank);
    else if (excuse == EXCUSE_TOO_SELDOM)
        diagnosis_say(draft->diagnosis,
                      "rank %d was late for %d of %d collectives, by about %s in all; that is too "
                      "few to call it a straggler",
                      late->rank, late->sums.rounds_late, late->sums.rounds, cost.text);
}

/* A job that has failed is not about its speed, but memory may be why it failed. */
static void say_others(struct findings_draft *draft, size_t chief, bool has_failed)
{
    for (size_t i = 0, told = 0; i < slowness_count(draft->slowness); i++) {
        const struct delay *delay = slowness_at(draft->slowness, i);
        if (delay->cause == CAUSE_MEMORY_GROWTH)
            diagnosis_say(draft->diagnosis, "%s", sentence_of(draft, i));
        else if (i != chief && !has_failed && ++told < FINDINGS_TOLD)
            diagnosis_say(draft->diagnosis, "%s; that costs %.0f%% of the time",
                          sentence_of(draft, i), percent_of_run(draft, delay->cost));
    }
}

int findings_describe(struct slowness *slowness, const struct job *job, struct diagnosis *diagnosis)
{
    struct findings_draft draft = {slowness, &job->uses, .diagnosis = diagnosis};
    int error = 0;
    for (size_t i = 0; i < slowness_count(slowness) && !error; i++)
        error = add_finding(&draft, slowness_at(slowness, i));
    draft.line.size = 0;

    size_t chief = slowness_count(slowness);
    if (!error && diagnosis->verdict == VERDICT_STRAGGLER)
        chief = say_stragglers(&draft);
    if (!error && diagnosis->verdict == VERDICT_SLOW)
        say_chief(&draft, chief = 0);
    if (!error)
        say_others(&draft, chief, slowness->has_failed);
    if (!slowness->has_failed && diagnosis->verdict != VERDICT_STRAGGLER)
        say_excuse(&draft);
    error = error ?: buffer_error(&draft.line);
    buffer_free(&draft.line);
    return error;
}

int findings_say_overview(const struct slowness *slowness, const struct job *job,
                          struct diagnosis *diagnosis)
{
    struct buffer line = {0};
    if (slowness->waiting >= 0)
        buffer_printf(&line, "the ranks waited for %.0f%% of their %s", 100 * slowness->waiting,
                      time_text(slowness->window.until).text);
    if (job->uses.first_hotspot) {
        buffer_printf(&line, "%s%s", line.size ? "; " : "", job->uses.first_hotspot);
    } else if (slowness->stretch.place) {
        buffer_printf(&line, "%s%.0f%% of the time is spent", line.size ? "; " : "",
                      MIN(100 * slowness->stretch.at_place / MAX(slowness->window.until, 1), 100));
        put_place(&line, slowness->stretch.place);
    }
    if (line.size)
        diagnosis_say(diagnosis, "%s", buffer_string(&line));
    int error = buffer_error(&line);
    buffer_free(&line);
    return error;
}
