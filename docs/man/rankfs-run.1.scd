rankfs-run(1)

# NAME

rankfs-run - trace an unmodified MPI or PyTorch job

# SYNOPSIS

*rankfs-run* [_FLAG_...] [*--*] _PROGRAM_ [_ARGUMENT_...]

*rankfs-run* *--attach* _PID_|*all* [*-d* _SOURCE_] [*--own* _NAME-OR-PATH_]...

# DESCRIPTION

*rankfs-run* runs _PROGRAM_ and records the MPI calls and PyTorch collectives of
its ranks in the folder _SOURCE_, for *rankfs*(1) and *rankfs-cat*(1) to show.
It goes between the launcher and the program, or before the launcher. There, it
reaches ranks on other hosts only if the launcher passes on the environment, as
*srun* and MPICH's *mpiexec* do and Open MPI's *mpirun* does not.

_PROGRAM_ may be written in C, C++, Fortran or Python, or be a script that
starts one. It must link MPI dynamically. A program that leaves no trace runs as
usual, and one line on standard error gives the likely reason.

A rank that waits for the progress timeout with nothing completing writes a dump
of its pending requests. *rankfs-run* takes its stacks then, when a dump is asked
for, when it crashes, and when it has been stopped or has made no call for the
timeout. It takes them again each time that such a pause has doubled.

*rankfs-run* stays as the program's parent. It passes each signal on once, and
if it is killed, so is the program. When a rank dies, *rankfs-run* adds its last
events to _SOURCE_ and records how it died. If the launcher kills both, a process
named *rankfs-backup* does that a moment later. If a hung filesystem keeps the
program from exiting, *rankfs-run* exits in its place, with its status.

# FLAGS

A flag overrides the variable named with it. The _control/_ files in
*rankfs-files*(7) override flags while the job runs.

*-d*, *--dir* _SOURCE_ (*RANKFS_DIR*)
	The folder for traces, which is made if need be. Each launch is a new run
	in it. The default is _rankfs-traces_, in the current folder.

*-t*, *--timeout* _SECONDS_ (*RANKFS_PROGRESS_TIMEOUT*)
	The progress timeout. Fractions are allowed, and 0 is none. The default
	is 60.

*--abort-after* _SECONDS_ (*RANKFS_ABORT_AFTER*)
	End the job once a deadlock has lasted this long, or no rank has completed a
	call or computed for this long. *rankfs-diagnosis*(7) says what counts as
	computing. The default, 0, is never.

*--abort-busy-after* _SECONDS_ (*RANKFS_ABORT_BUSY_AFTER*)
	End the job once no rank has completed a call for this long, even if it
	computes. The default is ten times *--abort-after*, and 0 is never.

*-l*, *--level* _LEVEL_ (*RANKFS_TRACE_LEVEL*)
	0 records no events and takes no samples, though dumps and the diagnosis still
	work. 1, the default, records calls. 2 adds all their arguments, and empty polls.

*--record* *all*|*recent* (*RANKFS_RECORD*)
	*all*, the default, writes every event to _SOURCE_. With *recent*, a rank
	keeps each thread's newest 1 MiB of events on its own host, and writes them
	only at a dump, a stall, a pause without calls, a crash, a kill or its end.

*--max-size* _SIZE_ (*RANKFS_MAX_SIZE*)
	How much disk one rank's events may take, such as 500M or 2GiB. The oldest
	go first. The least is 64K, the default is 1G, and 0 is no limit.

*--print-diagnosis* *yes*|*no* (*RANKFS_PRINT_DIAGNOSIS*)
	Whether to print what went wrong on standard error, as *THE JOB'S LOG* says. The
	default is *yes*.

*--own* _NAME-OR-PATH_ (*RANKFS_OWN*)
	Count a Python package, a library or all in a folder as your own code, so that sites
	are its lines and not its callers'. It may be repeated, up to 768 bytes in all. The
	variable holds names and absolute paths, parted by colons. *rankfs-diagnosis*(7) says
	what counts without it.

*--quiet*
	Say nothing if _PROGRAM_ turns out to have no rank. Make no run if it crashes,
	unless it has loaded MPI, or has loaded PyTorch and is one of several tasks.
	This is for a site that puts *rankfs-run* before every job.

*--attach* _PID_|*all*
	Watch a job that is running already, as *ATTACHING* says. Only *-d* and *--own* go
	with it.

*-h*, *--help*, *-V*, *--version*
	Print the usage or the version.

# SAMPLES

While a rank's trace is open, a process named *rankfs-sampler* samples it from outside,
for _hotspots_, _resources_ and the diagnosis. It stops no thread and interrupts no call.

At each tick it looks at the thread that opened the trace, and at three of the other
threads and child processes that are at work. A thread that sleeps is read through _/proc_.
One that runs is sampled by a perf event, or by a timer in the rank where those are
forbidden or *ulimit -l* is under 136 KiB for each processor. Left out are the threads
of the runtime, those that wait for work, and children that are ranks themselves.

Ticks are 5 ms apart on average for the first 4 seconds. The interval then doubles, and
again each time that the run has become 2.5 times as long, up to 640 ms. It is two or four
times that for a rank whose ticks are costly, as with a timer or PyTorch's deep stacks. Their moments
are random, but the same on all hosts whose clocks agree.

A rank keeps its 512 costliest stacks and 256 costliest lines, and sums the rest. They are
stored every 3 seconds, or every second at first. A job stores them less often if that
would be over 12 files or 8 MiB a second. They take 5 to 200 kB a rank, beside *--max-size*.

# THE JOB'S LOG

One *rankfs-run* of the job prints the diagnosis on its standard error, and then the
command that shows more:

- when a rank has waited or slept for the progress timeout, if the verdict is
  *deadlock*, *waiting* or *stuck*;
- when a rank crashes, before its launcher ends the others;
- when a signal has ended the job, as at a time limit;
- in three lines at most, at the end of a job of over a minute that is *straggler*
  or *slow*.

A verdict is printed again only at another site: the line of the first suspect or, while
that rank computes, the line at which others wait for it. *crashed* is printed once.
*failed* is not printed, and a healthy job prints nothing.

Only one process reads the ranks. After a crash or a signal, the job's end waits for it:
a fraction of a second, a few seconds on a shared filesystem, and 20 at most. Nobody reads
a healthy job, except that rank 0's *rankfs-run* does so once at the end of one that took
over a minute. Nothing is printed if SIGKILL ends every *rankfs-run* without warning.
At a time limit Slurm waits only for the tasks of a step, so count on the diagnosis there
only with *rankfs-run* after *srun*. *rankfs-cat*(1) has it in any case.

# ENDING A JOB

When a limit is reached, every rank dumps, and one *rankfs-run* says so on standard error,
with the diagnosis unless that has been printed. The program, its ranks and the processes below them then get
SIGTERM, and SIGKILL 5 seconds later. Ending takes a few seconds, or about ten on a
shared filesystem.

A limit below the progress timeout also shortens that. Time for which the whole job
is suspended does not count. A rank that is stopped, dead or cut off counts as making
no progress, and if it is on another host the job may last for twice the limit. With
*librankfs*(3) alone, each event counts as a call.

# BEFORE AND AFTER MPI

A trace opens at MPI_Init or init_process_group, and stays open until the process exits.
After MPI_Finalize it records no events, but its stacks, its exit and the limits are as before.

A process that crashes before that gets an empty trace. So does one that exits with an error,
if its launcher started it directly and it has loaded MPI, or under torchrun PyTorch.

For one that is late, *rankfs-run* keeps a _provisional_ trace, with stacks but no events. The
rank's own trace replaces it, and it is removed if the process exits well without one. It begins:

- once other ranks are in the run, and they have been so or the process has been idle for half
  the progress timeout. A busy process is given 3 seconds at least, unless a limit is set.
- with no other rank, once a process such as above has been idle for half the timeout, or has
  lived for the timeout and a minute, or for half of *--abort-busy-after*. *--quiet* turns this off.

These times come from the flags and variables, and not from the _control/_ files.

# ATTACHING

*--attach* watches ranks on this host for 3 seconds, stores a run named *attach-*_NAME_ with
_stacks_, _hotspots_ and _resources_, and prints its diagnosis on standard output. The run
has no events and no profile. *rankfs-diagnosis*(7) has the rule for its verdict.

_PID_ is a launcher, a rank or any ancestor of ranks. The tasks of an *srun* count as its
children. A process with no ranks below it is one rank. *all* takes the user's ranks, and
gives each job a run and a diagnosis of its own.

A rank is known by the variables under *RANKS AND RUNS*, as it was started with them. Of
the processes that have the same ones, such as a wrapper script and a rank's children, it
is the first that has loaded MPI or PyTorch. A worker of *mp.spawn* has the number that it
was given, and those of several tasks are numbered task by task.

When a launcher runs *--attach all* on several hosts, they make one run in _SOURCE_, which
they must share, and one of them prints. Under Slurm it takes only the ranks of its own job,
and only the first task on each host does anything. The host that prints waits 5 seconds
for hosts that have not begun.

Nothing is loaded into the job. Where perf events are allowed, no thread is stopped or
woken. Where they are forbidden, a running thread is stopped with *ptrace*(2), for a moment
and at most every 40 ms, if all of these hold:

- the kernel has counted no byte that it read or wrote since the watch began;
- it has not slept for half a second;
- it has spent at most a tenth as long in the kernel as outside, or ten times as long in a
  process that has loaded MPI, whose waits poll.

Looking needs the right to *ptrace*(2) the ranks. If that is lacking, the message names the
setting, and no run is stored.

# RANKS AND RUNS

The innermost launcher gives the rank, the job's size and the run's name:

torchrun and other PyTorch launchers
	*RANK* and *WORLD_SIZE*; *torchrun-*_HASH_ or *run-*_HASH_. All ranks must spell the
	master's address alike. Kubeflow's PyTorchJob and Ray Train are of this kind. Ray's
	workers descend from *ray start --block*, so put *rankfs-run* before that on each host.

Open MPI
	*OMPI_COMM_WORLD_RANK* and *OMPI_COMM_WORLD_SIZE*; *mpi-*_HASH_.

MPICH, Flux and other users of PMI
	*PMI_RANK* and *PMI_SIZE*; *mpi-*_HASH_.

LSF's jsrun, and Flux without PMI
	*JSM_NAMESPACE_RANK* and *JSM_NAMESPACE_SIZE*, or *FLUX_TASK_RANK* and *FLUX_JOB_SIZE*;
	*mpi-*_HASH_.

PALS, and launchers that serve only PMIx
	*PALS_RANKID* and *PALS_APID*, or *PMIX_RANK* and *PMIX_NAMESPACE*; *mpi-*_HASH_. They
	give no size, so a rank's trace begins only when *MPI_Init* returns.

srun
	*SLURM_PROCID*, and *SLURM_STEP_NUM_TASKS* or *SLURM_NTASKS*; *slurm-*_JOB_._STEP_.
	Any job within one step gets this name, except under Open MPI's or Intel MPI's
	*mpirun*.

A name that is taken becomes _NAME_~2, then _NAME_~3, so no run overwrites another. The
attempts of a job that is restarted are so numbered, in order. With
no launcher the name is *run*. Outside a batch system, such jobs of one size that start
together can mix their ranks, so give each its own *RANKFS_RUN*.

# ENVIRONMENT

*RANKFS_RUN*
	The run's name, in place of the launcher's.

*RANKFS_SPOOL_DIR*
	A folder on this host for events on their way to _SOURCE_. The default is
	_/dev/shm_, or _/var/tmp_ if that would be left with under 32 MiB.

*RANKFS_TORCH_SYMBOLS*
	With *no*, none of libtorch's functions is redirected, and every backend is followed
	through the hooks that PyTorch has from 2.14. DDP's waits on processors are then
	not timed. By default gloo and NCCL are followed in libtorch, if it has every
	function that this needs and no operation that rankfs does not know. The
	version number decides nothing.

*rankfs-run* adds to *LD_PRELOAD* and *ASAN_OPTIONS*, and sets
*RANKFS_NOTIFY*, *RANKFS_QUIET* and *RANKFS_STAND_IN* for its own use. With those, a rank
on another host starts *rankfs-run --stand-in*, which serves that host's ranks and ends
with them.

# EXIT STATUS

That of _PROGRAM_. If a signal killed it, *rankfs-run* dies of the same signal.
Otherwise 124 if it ended a hung job, 2 for wrong usage, 126 if
_PROGRAM_ cannot be run, 127 if it is not found, and 1 if rankfs is not fully
installed. The launcher may turn these into a status of its own.

With *--attach*: 3 if a verdict is *waiting*, 0 if all are *unknown*, and 1 if it finds no
rank, may not look, or cannot store the run.

# EXAMPLES

```
mpirun -np 4 rankfs-run ./solver input.dat
rankfs-run --own mymodel torchrun --nproc-per-node 8 train.py
srun rankfs-run -d /scratch/me/traces --record recent --abort-after 600 ./solver
srun --overlap --jobid 1234 rankfs-run --attach all
rankfs-cat diagnosis
```

# SEE ALSO

*rankfs*(1), *rankfs-cat*(1), *rankfs-events*(7)
