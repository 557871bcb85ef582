/* The names of signals, which glibc gives only from 2.32 on. */
#pragma once

/* "SEGV" for SIGSEGV; NULL for a real-time signal, or a number that is no signal. */
const char *signal_name(int number);
