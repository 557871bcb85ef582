/* Counts the operations of backends that have no hooks, which are known only by their Works. */
#pragma once

/* Says that a group has such a backend. The user is told, once. */
void unseen_expect(const char *backend);

/* A Work has been made outside any method that has a hook. `title` is the profiler's, or NULL. */
void unseen_count(const char *title);
