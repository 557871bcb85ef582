/*
 * Finds what Flight Recorder dumps do not say outright, by comparing them: which are another
 * launch's or out of date, which collectives ended without success, and who is in a group that
 * lists no members.
 */
#pragma once

#include "diagnosis/inputs/flight_recorder/dumps.h"

/* Adds the ranks whose dumps were left by an earlier launch, and gives how much older they are. */
int64_t dumps_find_stale(const struct dumps *dumps, struct ranks *stale);

/*
 * Adds to the pending entries, marked SNAPSHOT_FAILED, the collectives that ended but cannot have
 * succeeded. Returns whether some group's members have come unequally far without that.
 */
bool dumps_add_failures(struct dumps *dumps);

/*
 * After that: whether the pending entries may be no more than a running job's, because the dumps
 * were taken at different moments or every wait in them had only just begun.
 */
bool dumps_show_no_hang(const struct dumps *dumps);

/* Gives members to the groups that list none. `lost` are the ranks with no usable dump. */
void dumps_presume_members(struct dumps *dumps, struct ranks *lost);
