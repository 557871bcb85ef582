/* What the files in control/ show and do. A refused write is logged and changes nothing. */
#pragma once

#include "views/node_type.h"

/* Makes the tree show the run called `name`, whether or not it exists yet. NULL is the latest. */
int control_choose_run(struct tree *tree, const char *name);

/* False only if a run was chosen by name and the source has none of that name. */
bool control_has_chosen_run(struct tree *tree);

/* Gives a reference to the run shown, or NULL if there is none. */
int control_shown_run(struct tree *tree, struct run **run);

/* Takes the one value out of what a user wrote, and gives it to the node's `write`. */
int control_write(const struct node *node, const char *data, size_t size);

int control_print_log_level(const struct node *node, struct buffer *line);
int control_write_log_level(const struct node *node, const char *value);
int control_print_log_color(const struct node *node, struct buffer *line);
int control_write_log_color(const struct node *node, const char *value);
int control_print_run(const struct node *node, struct buffer *line);
int control_write_run(const struct node *node, const char *value);
int control_print_applied(const struct node *node, struct buffer *line);

/* For rows whose variant is an enum setting. */
int control_print_setting(const struct node *node, struct buffer *line);
int control_write_setting(const struct node *node, const char *value);
