/* Tells the user of rankfs-cat, who may never read `status`, what its output lacks. */
#pragma once

#include "views/tree.h"

/* Logs the events that are missing from a rank file or export that has just been printed. */
/* Returns false if a rank is damaged or unreadable. */
bool omissions_log_events(const struct node *node, const char *path);

/* Logs the files that were ignored and why, for a user who did not find what they asked for. */
void omissions_log_ignored(struct source *source);
