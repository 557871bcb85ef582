rankfs-run(1)

# NAME

rankfs-run - trace an unmodified MPI or PyTorch job

# SYNOPSIS

*rankfs-run* *-d* _SOURCE_ [_FLAG_...] [*--*] _PROGRAM_ [_ARGUMENT_...]

# DESCRIPTION

*rankfs-run* runs _PROGRAM_ and records the MPI calls and PyTorch collectives of
its ranks in the folder _SOURCE_, for *rankfs*(1) and *rankfs-cat*(1) to show.
It goes between the launcher and the program, or before the launcher. There, it
reaches ranks on other hosts only if the launcher passes on the environment, as
*srun* and MPICH's *mpiexec* do and Open MPI's *mpirun* does not.

_PROGRAM_ may be written in C, C++, Fortran or Python, or be a script that
starts one. It must link MPI dynamically; which MPI it is, is found out at its
first call. A program that leaves no trace runs as usual, and one line on
standard error says why.

A rank that waits for longer than the timeout with nothing completing writes a
dump of its pending requests. *rankfs-run* takes its stacks then, when it has
made no call for the timeout, when a dump is asked for, and when it crashes. The
program's signal handlers, core files and exit status stay as they are untraced.

*rankfs-run* stays as the program's parent. It passes each signal on once, and
if it is killed, so is the program. When a rank dies, *rankfs-run* adds its last
events to _SOURCE_ and records how it died. It never ends a job, except for
*--abort-after*.

# FLAGS

A flag overrides the variable named with it. The mount's _control/_ files
override *-t*, *--abort-after*, *-l* and *--record* while the job runs.

*-d*, *--dir* _SOURCE_ (*RANKFS_DIR*)
	The folder for traces, which is made if need be. Each launch is a new run
	in it.

*-t*, *--timeout* _SECONDS_ (*RANKFS_PROGRESS_TIMEOUT*)
	The progress timeout. Fractions are allowed, and 0 is none. The default
	is 60.

*--abort-after* _SECONDS_ (*RANKFS_ABORT_AFTER*)
	End the job once no rank has completed a call for this long, or a deadlock
	has lasted this long. Time for which the job is suspended does not count.
	Every rank dumps, and the diagnosis is printed once on standard error. The
	program then gets SIGTERM, and SIGKILL 5 seconds later. The default, 0, is
	never. A limit below the progress timeout also shortens that.

*-l*, *--level* _LEVEL_ (*RANKFS_TRACE_LEVEL*)
	0 records no events, though dumps and the diagnosis still work. 1, the
	default, records calls. 2 adds all their arguments, and empty polls.

*--record* *all*|*recent* (*RANKFS_RECORD*)
	*all*, the default, writes every event to _SOURCE_. With *recent*, a rank
	keeps its newest events on its own host, and writes them only at a dump, a
	stall, a crash, a kill or its end.

*--max-size* _SIZE_ (*RANKFS_MAX_SIZE*)
	How much disk one rank's events may take, such as 500M or 2GiB. The oldest
	go first. The least is 64K, the default is 1G, and 0 is no limit.

*--quiet*
	Say nothing if _PROGRAM_ turns out to have no rank. This is for a site that
	puts *rankfs-run* before every job.

*-h*, *--help*, *-V*, *--version*
	Print the usage or the version.

# ENVIRONMENT

*RANKFS_RUN*
	The run's name. By default it comes from the launcher.

*RANKFS_SPOOL_DIR*
	A folder on this host for events on their way to _SOURCE_. The default is
	_/dev/shm_.

*rankfs-run* adds to *LD_PRELOAD* and *ASAN_OPTIONS*, and sets *RANKFS_NOTIFY*
and *RANKFS_STAND_IN* for its own use. With those, a rank on another host starts
*rankfs-run --stand-in*, which serves that host's ranks and ends with them.

# EXIT STATUS

That of _PROGRAM_. If a signal killed it, *rankfs-run* dies of the same signal.
Otherwise 124 if *--abort-after* ended the job, 2 for wrong usage, 126 if
_PROGRAM_ cannot be run, 127 if it is not found, and 1 if rankfs is not fully
installed.

# EXAMPLES

```
mpirun -np 4 rankfs-run -d traces ./solver input.dat
rankfs-run -d traces torchrun --nproc-per-node 8 train.py
srun rankfs-run -d traces --record recent --abort-after 600 ./solver
rankfs-cat traces diagnosis
```

# SEE ALSO

*rankfs*(1), *rankfs-cat*(1)
