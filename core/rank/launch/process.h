/* What /proc says about this process and its ancestors. */
#pragma once

#include "base/common.h"

/*
 * From now on all that follows is said of `pid`, for a process that acts in its place; or with 0,
 * of this process again. Its variables are those that it was started with.
 */
void process_describe_another(int pid);

/* The process that is described, or 0 for this one. */
int process_described(void);

/* The variable's value, or NULL if it is unset or empty. */
const char *process_variable(const char *name);

/* The variable's value as a number up to RANK_LIMIT, or -1. */
int process_number_variable(const char *name);

/* The process that set a variable: the nearest ancestor that lacks its present value; or 0. */
int process_find_setter(const char *name);

/* Whether the variable `name` had its present value already in the process that set `later`. */
bool process_variable_precedes(const char *name, const char *later);

/* Calls `visit` with each argument of the nearest ancestor that runs `program`, if there is one. */
typedef void process_argument_visitor(const char *previous, const char *argument, void *context);
void process_visit_ancestor(const char *program, process_argument_visitor *visit, void *context);

/* The same for all processes that mean the same thing by "localhost". */
uint64_t process_network_id(void);

/* The same for all children of one process, and for no others on any host. */
uint64_t process_parent_id(void);

/* How long ago the process began, to within 10 ms. It is 0 if unknown. */
int64_t process_age(void);
int64_t process_age_of(int pid);

/* The child of `ancestor` that this process is, or descends from. */
int process_ancestor_below(int ancestor);

/* Writes the process's command line, quoted as for a shell. One too long ends in "...". */
void process_describe_command(char *command, size_t size);

/* As own_code_find. What this process was told comes before what another was. */
void process_find_own_code(char *own, size_t size);
