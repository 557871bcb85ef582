/*
 * After pthread_exit in main, a process ends with its last thread. The helper must neither keep it
 * alive nor be that thread: it has other descriptors, so the program's exit handlers and buffered
 * output would go astray there.
 */
#pragma once

/* If the calling thread ends while a trace is open, starts one that will exit in its stead. */
void last_thread_watch(void);

void last_thread_forget_after_fork(void);
