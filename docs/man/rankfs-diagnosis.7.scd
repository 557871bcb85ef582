rankfs-diagnosis(7)

# NAME

rankfs-diagnosis - the verdicts of rankfs, and their rules

# DIAGNOSIS.JSON

*verdict*, *cause*, *summary*
	The verdict, its cause or null, and the rest of the text's first line.

*suspects*
	The ranks at fault, sorted.

*ended_by*
	*abort-after* or *abort-busy-after* if that limit ended the job. *slurm* if Slurm
	did, at a time limit or by scancel, and *signal* if another process outside the
	ranks did. With those two, *signal* has the number. Otherwise the keys are absent.

*attempt*, *first_failure*
	From a launch's second attempt on: its number, and the *attempt*, *run*,
	*verdict*, *suspects* and *summary* of the first earlier one that went wrong.

*waits*
	One for each thread that waits, with *rank*, *call*, *site* and *on*, the
	lowest 32 of the ranks that it waits for. *on_more* counts any others.

*places*
	Where the lowest 32 suspects are. Each has *rank*, *state* (*running*,
	*blocked*, *stopped*, *crashed* or *exited*), *doing*, *site*, *function* and up to three
	*callers*, the nearest first. What is not known is null.

*findings*
	What makes the job slow, the costliest first, under every verdict. Each has:

	- *cause*, one of those under FINDINGS, and *summary*, a sentence;
	- *ranks*, and *in_turn*, which is true if now one of them is late and now
	  another;
	- *seconds*, what it has cost the job, and *since*, the seconds into the run
	  at which it began, or null if it was so from the start;
	- *site*, *function* and *doing*, each null if it is not known.

# VERDICTS

*deadlock*
	Some ranks can never be released, and have held still for a second, or for the
	progress timeout if that is less. A rank that polls might give up, so a
	deadlock that involves one is *waiting*, with the same cause and suspects.

*waiting*
	Ranks have been blocked or polling for the progress timeout, with nothing
	completing. In a job that was killed, 0.1 seconds are enough, for *deadlock*
	too. The suspects are the ranks at the far end of the waits. For waits marked
	with *librankfs*(3), they are the ranks that do not wait.

*stuck*
	No rank waits for another, and for the progress timeout none has made a call or
	computed. That includes ranks before MPI_Init and after MPI_Finalize. A job that
	*rankfs-run* ended is at least *stuck*.

*crashed*
	The suspect failed first. A fault, an abort or an exit without MPI_Finalize
	counts before a signal from the launcher. Times are compared only within a
	host, so ranks that fail alike on two hosts are both suspects. A deadlock keeps
	its verdict however the job ends, but a stall keeps it only if no rank fails by
	itself. Lack of memory is given if the kernel killed a process of the rank's
	control group in the 2 seconds before its death. A failure is no crash if the
	rank's launcher has gone, or in the 30 seconds after SIGHUP, SIGINT, SIGQUIT or
	SIGTERM has reached its *rankfs-run*. Nor is an MPI error or an exception that Slurm's
	signal follows within 1.5 seconds, before the rank has gone on to die of it, nor an
	MPI_Abort that any such signal follows within 0.15 seconds.
	A rank whose init_process_group fails has crashed if its connection was refused or
	every rank has come. Otherwise it has waited for those that have not.

*failed*
	The suspects finished, and then exited with a status other than 0. No rank had
	crashed before, though the launcher may have killed some afterwards.

*straggler*
	The suspects keep the others waiting, as set out below. The cause is that of the
	first finding.

*slow*
	There is no straggler, but the first finding has cost a fifth of the run and a
	second. It gives the cause, and there are no suspects.

*ok*, *unknown*
	None of these was found, or the data cannot tell. There are no suspects. A job that
	a signal ended while no rank waited is *unknown*, and so is one that got past
	collectives which do not agree.

A thread _polls_ while it makes empty tests or probes at most 100 ms apart, or 10
seconds apart if it only sleeps between them, or keeps rereading a few words of a
window. A rank _computes_ while its threads and the processes below it use over
about 2% of a processor. Threads that wait in a call, MPI's own threads, and a rank
with an operation pending on a GPU do not count. Before MPI_Init and after MPI_Finalize,
the main thread's reading and writing counts too.

A rank tracks 1,048,576 requests, 65,536 communicators, and 32,768 combinations of
communicator, peer and tag. Beyond that it is never called deadlocked.

# CAUSES

Where several apply, *cause* is the first, and the suspects are those of all.

*root-mismatch*, *collective-mismatch*
	At the same place in a communicator's order, ranks gave different roots, or
	called different collectives or gave sizes that disagree. All of them are
	suspects. Sizes count only once the data would have moved at 1 MB/s.

*tag-mismatch*, *comm-mismatch*
	A message lies unreceived while its receiver waits on another tag or
	communicator, or ranks made one collective call on different communicators.
	Both sides are suspects.

*missing-collective*, *missing-send*, *missing-receive*
	The suspects reached MPI_Finalize without a call that others wait for.

*cycle*
	The suspects wait for one another.

The text adds a collective that _only one rank made_, if that rank is alone at its site and
no further there than the others, and they have no like call at a site of their own. At
most 8 such ranks are compared with the lowest 1,024.

For a rank that crashed or failed, it adds the site with the most communicators, windows or files
that were never freed, from 200 on, and the one with the most requests, from 10,000 on.

# EXCEPTIONS

A C++ or Python exception is _under way_ from its throw until its handler ends. It
never makes a verdict, since healthy programs make calls in handlers too. In a job that
went wrong, it makes its rank the suspect, with the line that raised it as the place, if
during it that rank:

- made a collective call that no other rank made, or entered a cycle of waits, within
  its first five calls;
- finalized, destroyed its process group, aborted or exited, within 64 calls.

That does not apply where all the ranks involved have one under way in their calls.
KeyboardInterrupt is none, nor is an exception that follows a failed operation. A C++
exception whose handler ended just before the rank left is told as "just handled". Of an
exception that a DataLoader's or a pool's worker has sent, the text and line are the worker's.
The text goes on with up to four exceptions that it was raised *from*.

# CHILD PROCESSES

A suspect _waits for_ a process below it if it is blocked on that process's end or on a
pipe that it holds, or is inside Python's DataLoader, multiprocessing, concurrent.futures,
joblib or subprocess while a worker of that kind has work. The text gives up to four such
processes, and one at a line of the user's comes first in *places*. A shell gives way to the
command that it waits for.

A child that dies of a fault or an uncaught exception has its stacks taken, four times at
once and then once a minute. It is told if its rank is a suspect and completed no call later
than 2 seconds after it.

# ATTEMPTS

The runs of one torchrun command, or of one step of a job that Slurm has requeued, are the
attempts of one launch. The verdict and *--check* are of the attempt that is shown. The
first failure is sought in the first eight earlier runs that are still there, with the same
owner, group and mode.

# GPUS

NCCL's support has not run on a GPU. A stream waits in the first of its operations that
PyTorch has not seen end. Where nothing watches them, as with *TORCH_NCCL_BLOCKING_WAIT=1*,
they end when a thread has waited for the GPU. A rank that makes no call for the timeout
then waits in the first one that a peer has not issued. Operations that are 2 seconds old
when the program aborts its groups count as given up. The launch of a CUDA graph is
progress.

A rank's waiting time is that of its waits for the GPU, which *rankfs-events*(7) lists. If
one lasts a millisecond, the time since the last operation was issued counts too, as the
GPU was busy meanwhile. Where PyTorch times NCCL's kernels, their times are used instead.

# STRAGGLERS

The rank that the others wait for is the one that waits least. rankfs compares
waiting times in _rounds_, which are up to 64 periods that cover the run, or else
the last 64 collectives. A rank is _late_ in a round if its wait lies in the lowest
35% of the way from the shortest to the upper quartile, and at most half of the
ranks are late. Its _cost_ is how much longer the typical rank waited.

Leaving out the worst round, a straggler was late 3 times, in rounds that hold 80%
of the delay, and cost 15% of the time and 20 ms. A rank that has lately turned slow
needs 4 times, 80%, 30% and 250 ms since then. A rank is excused if:

- it was late only while the job started, from the first tenth of the rounds until
  before the last fifth;
- it has another role: it does not make the calls in which the job does a fifth of
  its waiting, or makes 2.5 times as many calls as the others;
- the other ranks lacked a processor for a tenth of the time, it lacked one less
  than 2.5 times as much, and its extra work is under 15% of theirs or a quarter
  of its cost. With no *resources* to go by: it cost under 45% of the time, and its
  host was that short of processors;
- it waited for input, and the other ranks' DataLoader workers were 80% busy too;
- it came last at collectives, but over the run has waited for 15% of the time, and
  not less than the others by half of its cost.

In a halo exchange, a straggler is named once its delay has reached a quarter of the
ranks. Kineto traces are compared by their gloo spans and NCCL kernels, and are *ok*
only if every rank has one and three collectives could be compared. If their events do
not say which of several groups they belong to, clocks must agree within 5 ms.

# FINDINGS

Findings need a traced run. One comparison is behind them: where one side spent more
time than another, by samples. The sides are a straggler and the mean of the other
ranks, or the steps for which ranks were late and their other steps. A difference
counts if it is 2.5 times its standard error. Computing is compared by function, and
the finding has the line that adds most. Where samples do not tell, the stretches
between two calls are compared, and *site* is that of the first call.

A finding costs a tenth of the run and half a second, or else explains a fifth of a
straggler's cost. Costs can overlap, so do not add them up. *since* is given if the
cost was under a third as high for the first four periods or more. In a job that has
failed, findings cover the time up to its last calls, and the text has only
*memory-growth*.

*compute*, *blocked*, *garbage-collection*
	The late side ran, slept in a system call, or was in Python's collector. Waiting
	for a GPU is *compute*, and so is waiting for the rank's own threads while they
	compute. What all ranks do alike is no finding.

*input*, *paging*, *shared-processor*
	The main thread was in PyTorch's DataLoader, waited for memory to be read in, or
	was ready to run with no processor. These count even if all ranks are alike. The
	cost is the most that one rank lost, less the time for which it waited longer
	than the rank that waits least. Lacking a processor inside a call counts only
	if no rank sleeps outside calls for a tenth of the run. Where waits were not
	timed, as at trace level 0, the cost is the least that any rank lost.

*late-send*
	A rank worked between starting a send and waiting for it, the message moved only
	in that wait, and the receiver was blocked on that rank for half as long or more.
	The cost is at most what every rank has waited, other than for ranks that are
	late in turn. A straggler's sends do not count, nor does the time for which the
	sender had no processor.

*memory-growth*
	Resident memory has grown by 128 MiB and by a fifth, over at least the last three
	eighths of the run, with a twelfth of the growth in each quarter of that time. It
	costs 0 seconds.

A _step_ is a long stretch between two calls, with what follows it up to the next long
stretch after a wait. Ranks are late _in turn_ if their steps with short waits hold more
work than those with long waits, the ranks do not wait long in the same steps, and no rank
has 85% of the extra work. Where the late steps only run the same code for longer, the
cost is what even steps would save, and must be 15% of the run. Stretches under about 50
microseconds begin no step.

Ranks are also late in turn if each is the late one for another call. There is then a finding
for a rank that makes a call 8 times or more, waits in it for under half as long as the mean
rank, and spends twice as long as the others in one function. Every rank must have waited
for half of its cost, for no other finding. Up to 32 such ranks are named.

Places are compared in up to 256 ranks from all over the job, and 256 late ones. A hung job
of over 1,024 ranks gets no findings.

# ATTACHED JOBS

A run of *rankfs-run --attach* has only samples of stacks. It is *waiting* if some ranks
stayed in a call of MPI or torch.distributed and others stayed outside, which are the
suspects. Otherwise it is *unknown*. The *on* of its waits is empty.

A rank _stayed in a call_ if all its samples are in one call at one site, or if it spent
three quarters of its time in polls and in sleeps, and showed no progress. Progress is a
change in the frames or registers of the code that called MPI, or the waking of a main
thread that sleeps on a futex. A rank _stayed outside_ if no sample is in a call, or if it is
stopped.

A rank counts neither way if it ended meanwhile, if it has under 8 samples, if a third of its time has no native
frames, or if it was seen in a GPU's driver.

# FLIGHT RECORDER

*waiting*
	A rank has not issued a collective or posted a message that others wait for,
	with one of the *missing-* causes, or its GPU has not started one. Or its GPU
	is behind: it has not finished a collective that needs every member, and that
	a peer finished in under half the timeout. That rule also serves live jobs. A
	rank whose dump is missing, damaged or from an earlier launch is always a suspect.

*deadlock*
	Ranks wait in a *cycle*, or differ on a collective's operation, size or type
	(*collective-mismatch*).

*unknown*
	All are in the same collective, so look at the GPUs and the network. Or the
	dumps were taken at different moments, or before a wait had lasted a second.

*ok*
	Every recorded operation has ended.

Where a dump has only its unfinished entries, its counters stand in for the rest. They
also count messages, so they are not used for a group that may carry any.

# SITES

The user's own code is all that is not installed, and also:

- the program itself, wherever it is;
- the libraries in its prefix, if Spack, EasyBuild, Nix or Guix has installed it;
- the package that *python -m* runs, or that a script only imports and calls in one
  statement, as a console script does;
- what *--own* names. A name is that of a Python package, of a library with or without
  its _lib_ and _.so_, or of a folder _NAME-VERSION_.

The last three are taken from the rank that starts first. If an installed program has no
lines, a function in one of its libraries is the site, unless that is a well-known one
such as HDF5 or PETSc.

A site is the innermost frame of the user's own code. Failing that it is in a Python
package, or else in an installed library or PyTorch, or else in MPI, the C library or
the interpreter. Debug information may be in the binary, in a *.gnu_debuglink* file
or in _/usr/lib/debug_. The text gives a site that has no line with its function.

Lines are looked up on the rank's host and stored in the run: 10 seconds after the
start, with each set of stacks, and at the end. They therefore survive a rebuild. A
site that missed all of those needs the same binary at the same path when it is read.

# SEE ALSO

*rankfs-files*(7), *rankfs-run*(1)
