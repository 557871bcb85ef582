#include "export/report/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "diagnosis/diagnosis.h"
#include "export/report/charts.h"
#include "export/report/flame_graph.h"
#include "export/report/html.h"
#include "export/report/time_axis.h"
#include "profile/hotspots.h"
#include "profile/take.h"
#include "stacks/groups.h"

/*
 * These bound the page's size. A character takes at most 5 bytes, the heat map 600 kB, and the
 * flame graph 500 kB.
 */
#define SENTENCE_LIMIT 12
#define GROUP_LIMIT 10
#define FINDING_LIMIT 10
#define PLACE_ROW_LIMIT 10
#define CALL_LIMIT 15
#define NAME_CHARACTERS 120
#define LINE_CHARACTERS 600
#define STACKS_CHARACTERS 12000

/* For light and dark screens. */
static const char style[] =
    ":root { color-scheme: light dark; --page: #fff; --panel: #f3f5f7; --ink: #1b2027;\n"
    "  --faint: #56616d; --rule: #cdd4db; --work: #2a6bb5; --wait: #f0b455;\n"
    "  --bad: #b3261e; --bad-panel: #fdeceb; --good: #1d6f3a; --warn: #8a5300;\n"
    "  --ready: #b58ae0; --blocked: #d9544a; --own: #b9d5f5; --library: #dde2e7;\n"
    "  --asleep: #f6c1bb }\n"
    "@media (prefers-color-scheme: dark) { :root { --page: #14181d; --panel: #1f252c;\n"
    "  --ink: #e4e8ec; --faint: #a0abb6; --rule: #3c4650; --work: #5ba0ea; --wait: #9a6a1e;\n"
    "  --bad: #ff9088; --bad-panel: #3b1f1e; --good: #6fd08f; --warn: #f0b455;\n"
    "  --ready: #8a5fc0; --blocked: #f2786d; --own: #274d78; --library: #333c46;\n"
    "  --asleep: #70302b } }\n"

    "body { margin: 0 auto; padding: 20px 24px 40px; max-width: 920px; background: var(--page);\n"
    "  color: var(--ink); font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }\n"
    "h1 { font-size: 22px; line-height: 1.3; margin: 4px 0 10px }\n"
    "h1 b { color: var(--bad) } h1 .ok { color: var(--good) }\n"
    "h1 .straggler, h1 .slow, h1 .unknown { color: var(--warn) }\n"
    "h2 { font-size: 17px; margin: 26px 0 10px; padding-top: 12px; border-top: 1px solid "
    "var(--rule) }\n"
    "h3 { font-size: 15px; margin: 12px 0 4px }\n"
    "p { margin: 5px 0 } .note { color: var(--faint); font-size: 13px }\n"
    "pre, td.code { font: 12.5px/1.45 ui-monospace, monospace }\n"
    "pre { margin: 0; padding: 8px 10px; border-radius: 6px; background: var(--panel); overflow-x: "
    "auto }\n"

    ".table { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-size: 13.5px "
    "}\n"
    "th, td { padding: 4px 8px; text-align: right; white-space: nowrap; border-bottom: 1px solid "
    "var(--rule) }\n"
    "th { color: var(--faint); font-weight: 500 }\n"
    ".words, .code { text-align: left; white-space: normal; min-width: 11em }\n"
    "i { display: inline-block; width: 10px; height: 10px; margin: 0 5px 0 10px }\n"

    "svg { display: block; max-width: 100%; height: auto }\n"
    "text { font-size: 12px; fill: var(--faint) }\n"
    ".middle { text-anchor: middle } .end { text-anchor: end }\n"
    ".grid { fill: none; stroke: var(--rule) }\n"
    ".working, .cells { fill: var(--work); background: var(--work) }\n"
    ".waiting { fill: var(--wait); background: var(--wait) }\n"
    ".busiest { fill: var(--ink); background: var(--ink) } .untimed { fill: var(--rule) }\n"
    ".ready { fill: var(--ready); background: var(--ready) }\n"
    ".blocked { fill: var(--blocked); background: var(--blocked) }\n"
    ".outside { fill: var(--faint); background: var(--faint) }\n"
    ".own { fill: var(--own); background: var(--own) }\n"
    ".library { fill: var(--library); background: var(--library) }\n"
    ".asleep { fill: var(--asleep); background: var(--asleep) } .remark { fill: var(--panel) }\n"
    ".frame text { fill: var(--ink); font-family: ui-monospace, monospace }\n"
    "h1 .waiting { background: none }\n"
    ".box rect { fill: var(--panel); stroke: var(--rule) }\n"
    ".box text { fill: var(--ink); font-family: ui-monospace, monospace } .name { font-weight: 700 "
    "}\n"
    ".suspect rect { fill: var(--bad-panel); stroke: var(--bad); stroke-width: 2 }\n"
    ".arrow { fill: none; stroke: var(--faint); stroke-width: 1.5; marker-end: url(#head) }\n"
    ".any { stroke-dasharray: 4 3 } marker { fill: var(--faint) }\n";

struct report_page {
    struct run *run;
    struct diagnosis diagnosis;
    struct stack_groups stacks;
    struct profile profile;
    struct hotspots hotspots;
    struct flame flame;
};

static void put_rest(struct buffer *out, size_t count, size_t limit, const char *file)
{
    if (count > limit)
        buffer_printf(out, "<p class=\"note\">%zu more %s in <code>%s</code>.</p>\n", count - limit,
                      count - limit == 1 ? "is" : "are", file);
}

static void put_head(struct buffer *out, struct report_page *report)
{
    const char *name = report->run ? report->run->name : "none";
    buffer_puts(out, "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                     "<meta name=\"viewport\" content=\"width=device-width\">\n"
                     "<meta http-equiv=\"Content-Security-Policy\" "
                     "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n");
    buffer_printf(out, "<title>%s: ", verdict_name(report->diagnosis.verdict));
    html_put_text(out, name, NAME_CHARACTERS);
    buffer_printf(out, "</title>\n<style>\n%s</style>\n<p class=\"note\">rankfs report of run ",
                  style);
    html_put_text(out, name, NAME_CHARACTERS);
    buffer_puts(out, "</p>\n");
}

static void put_verdict(struct buffer *out, struct diagnosis *diagnosis)
{
    const char *verdict = verdict_name(diagnosis->verdict);
    buffer_printf(out, "<h1><b class=\"%s\">%s:</b> ", verdict, verdict);
    size_t count = 0;
    for (const char *next = buffer_string(&diagnosis->sentences), *end; (end = strchr(next, '\n'));
         next = end + 1) {
        if (count++ >= SENTENCE_LIMIT)
            continue;
        char line[LINE_CHARACTERS * 4 + 2];
        snprintf(line, sizeof(line), "%.*s", (int)(end - next), next);
        buffer_puts(out, count > 1 ? "<p>" : "");
        html_put_lines(out, line, LINE_CHARACTERS);
        buffer_puts(out, count > 1 ? "</p>\n" : "</h1>\n");
    }
    buffer_puts(out, count ? "" : "</h1>\n");
    put_rest(out, count, SENTENCE_LIMIT, "diagnosis");
}

/* Appends a cell with "refine at slow.c:25", and below it what was being done there. */
static void put_place(struct buffer *out, const char *function, const char *site, const char *doing)
{
    buffer_puts(out, "<td class=\"code\">");
    html_put_text(out, function, NAME_CHARACTERS);
    buffer_puts(out, *function && *site ? " at " : "");
    html_put_text(out, site, NAME_CHARACTERS);
    buffer_puts(out, *doing ? "<div class=\"note\">" : "");
    html_put_text(out, doing, NAME_CHARACTERS);
    buffer_puts(out, *doing ? "</div>" : "");
}

static void put_findings(struct buffer *out, struct diagnosis *diagnosis)
{
    size_t count = BUFFER_COUNT(&diagnosis->findings, struct finding);
    if (!count)
        return;
    buffer_puts(out,
                "<h2>Findings</h2>\n<div class=\"table\"><table>\n<tr><th class=\"words\">cause"
                "<th class=\"words\">who<th class=\"code\">where<th>cost<th>since\n");
    for (size_t i = 0; i < MIN(count, FINDING_LIMIT); i++) {
        struct finding *finding = &BUFFER_ITEMS(&diagnosis->findings, struct finding)[i];
        buffer_printf(out, "<tr><td class=\"words\"><b>%s</b><td class=\"words\">",
                      cause_name(finding->cause));
        html_put_ranks(out, &finding->ranks, NAME_CHARACTERS);
        buffer_puts(out, finding->in_turn ? ", in turn" : "");
        put_place(out, finding->function, finding->site, finding->doing);
        buffer_printf(out, "<td>%s<td>%s\n", finding->cost ? duration_text(finding->cost).text : "",
                      finding->since < 0 ? "the start" : duration_text(finding->since).text);
    }
    buffer_puts(out, "</table></div>\n");
    put_rest(out, count, FINDING_LIMIT, "diagnosis.json");
}

static void put_stacks(struct buffer *out, struct stack_groups *stacks)
{
    size_t count = BUFFER_COUNT(&stacks->groups, struct stack_group);
    struct buffer text = {0};
    for (size_t i = 0; i < MIN(count, GROUP_LIMIT); i++) {
        struct stack_group *group = &BUFFER_ITEMS(&stacks->groups, struct stack_group)[i];
        buffer_puts(out, "<h3>");
        html_put_ranks(out, &group->ranks, NAME_CHARACTERS);
        buffer_puts(out, ", ");
        stack_group_put_occasion(out, group);
        buffer_puts(out, "</h3>\n<pre>");
        text.size = 0;
        stack_group_put_text(&text, group);
        html_put_lines(out, buffer_string(&text), STACKS_CHARACTERS);
        buffer_puts(out, "</pre>\n");
    }
    out->failed |= text.failed;
    buffer_free(&text);
    put_rest(out, count, GROUP_LIMIT, "stacks");

    for (size_t i = 0; i < MIN(BUFFER_COUNT(&stacks->without, struct stack_absence), GROUP_LIMIT);
         i++) {
        struct stack_absence *absence = &BUFFER_ITEMS(&stacks->without, struct stack_absence)[i];
        buffer_puts(out, "<p class=\"note\">No stacks of ");
        html_put_ranks(out, &absence->ranks, NAME_CHARACTERS);
        buffer_puts(out, ": ");
        html_put_text(out, absence->why, LINE_CHARACTERS);
        buffer_puts(out, "</p>\n");
    }
}

static void put_times_by_rank(struct buffer *out, struct profile *profile)
{
    buffer_puts(out, "<p>");
    profile_put_summary(out, profile);
    buffer_puts(out, "</p>\n");
    charts_put_times(out, profile);
}

static void put_extremes(struct buffer *out, struct profile_extreme least,
                         struct profile_extreme most)
{
    buffer_printf(out, "<td>%s, rank %d", duration_text(least.time).text, least.rank);
    buffer_printf(out, "<td>%s, rank %d\n", duration_text(most.time).text, most.rank);
}

static void put_hotspot(struct buffer *out, const struct hotspots *hotspots,
                        const struct hotspot *place)
{
    buffer_puts(out, "<tr>");
    put_place(out, place->function, place->site, place->doing);
    buffer_printf(out, "<td>%s<td>%s<td>", hotspot_role_name(place->role),
                  hotspot_state_name(place->state));
    if (hotspots_share(hotspots, place) >= 0)
        buffer_printf(out, "%.1f%%", hotspots_share(hotspots, place));
    put_extremes(out, place->least, place->most);
}

static void put_hotspots(struct buffer *out, struct hotspots *hotspots)
{
    struct buffer summary = {0};
    hotspots_put_summary(&summary, hotspots);
    buffer_puts(out, "<p>");
    html_put_lines(out, buffer_string(&summary), LINE_CHARACTERS);
    buffer_puts(out, "</p>\n");
    out->failed |= summary.failed;
    buffer_free(&summary);

    size_t count = hotspots_count(hotspots);
    if (!count)
        return;
    buffer_puts(out, "<div class=\"table\"><table>\n<tr><th class=\"code\">place<th>who<th>state"
                     "<th>of all time<th>least<th>most\n");
    for (size_t i = 0; i < MIN(count, PLACE_ROW_LIMIT); i++)
        put_hotspot(out, hotspots, hotspots_at(hotspots, i));
    buffer_puts(out, "</table></div>\n");
    put_rest(out, count, PLACE_ROW_LIMIT, "hotspots");
}

static void put_call(struct buffer *out, const struct profile *profile,
                     const struct profile_call *call)
{
    buffer_puts(out, "<tr><td class=\"code\">");
    html_put_text(out, call->name, NAME_CHARACTERS);
    put_place(out, call->function, call->site, "");
    buffer_printf(out, "<td>%" PRIu64 "<td>", call->count);
    if (call->bytes >= 0)
        html_put_bytes(out, (double)call->bytes);
    if (call->time < 0) {
        buffer_puts(out, "<td><td><td>\n");
        return;
    }
    buffer_printf(out, "<td>%.1f%%", profile_share(profile, call));
    put_extremes(out, call->least, call->most);
}

static void put_calls(struct buffer *out, const struct profile *profile)
{
    size_t count = BUFFER_COUNT(&profile->calls, struct profile_call);
    if (!count) {
        buffer_puts(out, "<p class=\"note\">No calls are known.</p>\n");
        return;
    }
    buffer_puts(out,
                "<div class=\"table\"><table>\n<tr><th class=\"code\">call<th class=\"code\">site"
                "<th>count<th>bytes<th>of all time<th>least<th>most\n");
    for (size_t i = 0; i < MIN(count, CALL_LIMIT); i++)
        put_call(out, profile, &BUFFER_ITEMS(&profile->calls, struct profile_call)[i]);
    buffer_puts(out, "</table></div>\n");
    put_rest(out, count, CALL_LIMIT, "profile");
}

static void put_waits(struct buffer *out, struct report_page *report)
{
    buffer_puts(out, "<h2>Who waits for whom</h2>\n");
    charts_put_waits(out, &report->diagnosis);
    buffer_puts(out, "<h2>Stacks</h2>\n");
    put_stacks(out, &report->stacks);
}

static void put_times(struct buffer *out, struct report_page *report)
{
    int64_t length = profile_longest(&report->profile);
    buffer_puts(out, "<h2>Over the run</h2>\n");
    time_axis_put(out, report->run, length < 0 ? report->hotspots.longest : length,
                  &report->diagnosis.suspects);
    buffer_puts(out, "<h2>Hotspots</h2>\n");
    put_hotspots(out, &report->hotspots);
    flame_graph_put(out, &report->flame);
    buffer_puts(out, "<h2>Time by rank</h2>\n");
    put_times_by_rank(out, &report->profile);
    buffer_puts(out, "<h2>Top sites</h2>\n");
    put_calls(out, &report->profile);
    buffer_puts(out, "<h2>Traffic</h2>\n");
    charts_put_traffic(out, &report->profile);
}

/* Of a job that hung or crashed, where it stopped matters more than where its time went. */
static void put_page(struct buffer *out, struct report_page *report)
{
    bool has_failed = verdict_is_failure(report->diagnosis.verdict);
    put_head(out, report);
    put_verdict(out, &report->diagnosis);
    put_findings(out, &report->diagnosis);
    (has_failed ? put_waits : put_times)(out, report);
    (has_failed ? put_times : put_waits)(out, report);
    buffer_puts(out, "</html>\n");
}

int report_html(struct run *run, struct buffer *out)
{
    struct report_page report = {.run = run};
    int error =
        diagnosis_make(run, &report.diagnosis) ?: diagnosis_add_attempts(run, &report.diagnosis);
    if (!error)
        error = stack_groups_take(&report.stacks, run);
    if (!error)
        error = profile_take(&report.profile, run, PROFILE_CALLS | PROFILE_PAIRS);
    if (!error)
        error = hotspots_take(&report.hotspots, run)
                    ?: flame_take(&report.flame, run, FLAME_BY_FUNCTION);
    if (!error)
        put_page(out, &report);
    diagnosis_free(&report.diagnosis);
    stack_groups_free(&report.stacks);
    profile_free(&report.profile);
    hotspots_free(&report.hotspots);
    flame_free(&report.flame);
    return error ?: buffer_error(out);
}
