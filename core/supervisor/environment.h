/* Sets the variables by which the program is traced. Each call exits with a message if it fails. */
#pragma once

void environment_set(const char *name, const char *value);

/* Makes RANKFS_DIR absolute, as the program may change its folder before it starts MPI. */
void environment_anchor_source(void);

void environment_add_preload(void);

/* Makes the channel on which ranks find this process, and returns its listening socket. */
int environment_add_channel(void);
