/*
 * Learns of an error for which MPI is about to end the job.
 *
 * An error handler of rankfs's would show in MPI_Comm_get_errhandler, and could not make MPI print
 * what it prints otherwise. So MPI's own handler stays, and is only watched.
 */
#pragma once

/* Called before and after MPI_Init. In a library that it does not know, it learns of nothing. */
void fatal_errors_watch(void);
