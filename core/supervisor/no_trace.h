/* Finds the likely reason why a program left no trace. */
#pragma once

/* Says it on standard error. `program` is as it was given to execvp. */
void no_trace_explain(const char *program);
