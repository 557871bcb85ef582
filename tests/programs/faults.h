/*
 * Makes storage misbehave, by standing in for libc's calls in the program that links it.
 *
 * These strike `amount` percent of calls:
 *
 *     eio, enospc, eintr   writes and syncs fail
 *     short                writes take only a part
 *     lose                 writes are forgotten, and the file's next sync says so, as on NFS
 *     stale                a descriptor fails from then on
 *     hang                 writes and syncs wait until the fault ends
 *     hang_sync            syncs do
 *
 * And these do not:
 *
 *     kill                 the process dies in the middle of the `amount`th write or sync from now
 *     stop                 it is stopped just before that one
 *     network              from now on every filesystem claims to be NFS
 *     none                 ends the fault
 */
#pragma once

/* Returns how many faults have struck so far, or -1 for an unknown name. */
long fault_set(const char *name, int amount);
