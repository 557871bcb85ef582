/*
 * Tells what the other side of a wait did instead: the calls that differ, the message gone astray.
 */
#pragma once

#include "diagnosis/report/wording.h"

/* The strict group whose members' different calls are the cause of the verdict, or NULL. */
const struct group *evidence_find_mismatch(const struct report_draft *report);

/* Says where a strict group's members disagree and what each side issued, the smallest first. */
void evidence_say_mismatch(struct report_draft *report, const struct group *group);

/* Gathers statements on the waits at fault, and on messages that were sent and have not arrived. */
void evidence_describe(struct report_draft *report);

/*
 * A mismatch is worth knowing of even if it has hung nobody. Call it with no statements gathered.
 */
int evidence_say_harmless_mismatch(struct report_draft *report);

/* The group that the last function would tell of, or NULL. */
const struct group *evidence_find_harmless_mismatch(const struct report_draft *report);
