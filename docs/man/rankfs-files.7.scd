rankfs-files(7)

# NAME

rankfs-files - the files that rankfs and rankfs-cat show

# DESCRIPTION

This page gives each file's columns and keys. _diagnosis_ and _diagnosis.json_
are in *rankfs-diagnosis*(7).

Reports such as _status_ are made when they are opened, so open them again for
news. In a finished run of 1,000 ranks or more they may be a second old. What is
not known is *-* in a table and *null* in JSON. Control characters are spelled
out, as in *\\x1b*.

# RANK FILES

_rank0.jsonl_ has one event a line, as a JSON object. Each thread's lines are in
that thread's order.

*rank*, *name*, *ph*
	Always there. *ph* is *B* where a span begins, *E* where it ends, *X* for a
	whole span and *i* for an instant.

*ts*
	Unix nanoseconds. PaRSEC and PARAM count from their own origin.

*tid*, *cat*, *dur*, *args*
	The thread, a category, nanoseconds, and the details that *rankfs-events*(7)
	lists. Like *ts*, they are absent where the source lacks them.

Every line is whole and valid UTF-8, and *stat*(2) gives the true size. The file
only grows. If its source is replaced, the name gets a new inode, and an open
descriptor gives the old bytes or an error. A damaged rank's file ends in EIO
after its last good line. Only a finished file of up to 32 MiB can be mapped with
MAP_SHARED, and two opens of a file that may change share no *flock*(2).

At half of the rank's size cap, the file becomes _rank0.jsonl.1_ and starts anew.
If that happens every few seconds, follow it with
*tail -F -s 0.1 --max-unchanged-stats=1*.

# STATUS

_status_ has a row for each rank, with *rank*, *state*, five counts, *host*, *pid*
and *note*. Only the last column has spaces. Lines that begin with *#* may follow,
about stalled ranks, other runs and ignored files. Only the first 10,000 missing
ranks have a row.

_status.json_ has the rows as *ranks*, beside *run*, *format*, *ignored*,
*other_runs* and *size*, the number of ranks that the job had.

The counts are of the *events* in the rank's files, and of those that the writer
lost (*dropped*), that could not be read (*skipped*), that were invalid and are
mended (*repaired*), and that the size cap or *--record recent* removed
(*expired*). The states are:

*running*, *stalled*
	The rank is alive. A stalled one has waited for the progress timeout.

*silent*
	It has not reported for 5 seconds, and this host cannot tell whether it lives.

*complete*, *dead*
	It ended, with or without closing its trace.

*partial*
	Another tool's file has no end yet. It is being written, or was cut off.

*missing*
	The job's size says that this rank exists, but it has no file.

*error*
	It is damaged or unreadable, as *note* explains. Damage in a long log may
	show only once the rank's file has been read.

# RUNS

_runs_ has a row for each run that the user may read. _runs.json_ has them in
*runs*, with the columns as keys.

*run*, *format*, *ranks*, *bytes*
	Its name, its format, how many ranks have a file, and the size of its files.

*shown*
	Marks the run that the other files show. By default that is the newest rankfs
	run, or else the first format in *rankfs-sources*(7).

*started*, *seconds*
	Its start in UTC, and how long its longest rank was traced.

*state*
	The first of *stalled*, *running*, *silent*, *error* and *dead* that any rank
	is in. Otherwise *partial* if some ranks have no file, or *complete*. Another
	tool's run has no *state* or *seconds*.

*verdict*
	As in its _diagnosis_. A run of 1,000 ranks or more has the one that *rankfs-run*
	found at its end, if there is one. Other tools' runs have a verdict only while their
	files come to 4 MiB in all.

*command*
	The first rank's command line, cut at 1 KiB.

_diagnosis_ ends with a line that names other runs which went wrong. It looks at the ten
newest with the same owner and mode that began at most a day before the one shown.

# STACKS AND DUMPS

_stacks_ shows each rank's latest stacks, with their age once they are 3 seconds
old. It folds idle threads and workers, and the frames inside MPI or Python.
_stacks.json_ folds nothing, and has up to 4,096 threads of a process and their
innermost 256 frames.

*groups*
	Ranks that are at the same lines. Each has *ranks*, *cause* (*stall*,
	*no-call*, *request*, *crash* or *child-crash*), *time*, *age* in seconds,
	*out_of_date* (the rank has made calls since), and its lowest rank's *threads*
	and *children*.

*children*
	Up to 127 processes below the rank that are no ranks themselves. Each has *pid*,
	*parent* (null for the rank), *name*, *command*, *idle* and *threads*. They are
	not taken at the rank's own stall or crash.

*threads*
	Each has *name*, *tid*, *state* (*running*, *blocked*, *stopped* or
	*crashed*), *doing* (its system call), *main*, *idle*, *holds_gil*,
	*processor_seconds*, *cut* (why the frames stop short) and *frames*.

*frames*
	Innermost first. Each has *function*, *file*, *line*, *path*, *object*,
	*offset*, *inlined*, *python* and *owner*, which is *user*, *package*, *mpi*,
	*system*, *interpreter*, *rankfs* or *unknown*.

*without*
	The *ranks* that have no stacks, and *why*. Past 10,000 ranks with no trace,
	*ranks_more* counts the rest.

_dumps/rank0.txt_ has a rank's dumps, oldest first. It is absent until the first.

# PROFILE AND TRAFFIC

_profile_ has a row for each *call* at each *site*, with the *function* that holds
the site, and its *seconds*, *count* and *bytes* over all ranks. Only a binary that
is stripped of its names gives no function. *min* and *max* are the seconds of
*min_rank* and *max_rank*, among the ranks that made the call. *share* is of the
ranks' time with their start-up and finalizing, or of the sum of their calls where
those overlap. A call that has not returned counts with its time so far.

_profile.json_ has:

*calls*
	Each has *name*, *site*, *function*, *count*, *bytes*, *seconds*, *min* and
	*max* (each a *rank* and *seconds*), *ranks* (how many made it) and *waits*
	(whether its time counts as waiting).

*ranks*
	Each has *rank*, *seconds* (from the end of MPI_Init or init_process_group to
	the start of MPI_Finalize) and *waiting* (blocked on other ranks, or polling).

*ranks_left_out*
	How many ranks' totals could not be read.

_traffic.csv_ has *from*, *to*, *messages* and *bytes* for point-to-point and
one-sided traffic, but not for collectives. A get counts from its target.

Each rank gives its 16,384 costliest sites and peers, or fewer with a size cap
under 32M, and sums the rest as *other*. Trace level 0 gives no times. On a shared
filesystem the totals are up to 3 seconds old, rising to 30 beyond about 10,000
ranks.

# HOTSPOTS

_hotspots_ has the time outside calls, as *rankfs-run*(1) sampled it, with the most
first. A row is one *site* of your own code in one *function*, with all that it
calls in libraries. Where code has no lines, a row is a function, and in a binary that
is stripped even of names, the offset at which that starts. *seconds*, *min*,
*max* and their ranks are as in _profile_, but that a rank that was never there
counts with 0. *share* is of the ranks' whole time, and is given only from 10
*samples* on. A row's relative error is about one over the square root of those.

*state*
	*running* (or ready to, with no processor), *blocked* in a system call,
	*paging* or *stopped*.

*doing*
	The system call, with the file on which one rank spent the most. After it, or
	alone, may stand *in a DataLoader*, *garbage collection* or *waiting for a GPU*,
	each of which has a row of its own.

*who*
	*main* if the thread that opened the trace was there, and else *threads*.
	*children* are the processes below the rank. A rank's seconds in a row are its
	main thread's, or the mean of the others that were there if that is more, so a
	parallel loop counts for as long as it lasted. The main threads' time and
	_profile_ add up to the whole; the rest runs beside that.

A rank with no samples gives the exact time of each stretch between two calls
instead. Such a row has no state, *doing* names both calls, and the site is the
second's. The first line says which ranks those are, and why.

_hotspots.json_ has the rows as *places*, each also with *thread_seconds*, the sum
over all threads. Beside them are *samples*, *ranks_unsampled* (how many give
stretches), *ranks_left_out* (how many give nothing) and *why*.

# RESOURCES

_resources_ has a row for each *rank* that *rankfs-run*(1) watched. After a kill it
has the last figures that were stored. _resources.json_ has the rows as *ranks*,
beside *ranks_left_out*, and *why* if there are none.

*host*, *processors*, *threads*
	Where it may run, as in *0-3,8*, and the most threads that it had at once.

*running*, *ready*
	Seconds on a processor and waiting for one, summed over its threads.

*memory*, *peak_memory*, *growth*
	Resident bytes: the last, the most, and the rise in a second from the peak of
	the run's third quarter to that of its last.

*read*, *written*
	Bytes, by system calls on files, pipes and terminals.

# COMPARE

For each other rankfs run, _compare/RUN_ sets the run that is shown against it. Lines
that begin with *#* give their lengths, what differs in their set-up, and what
either lacks. Then come the rows of _profile_ and _hotspots_, with the greatest
*change* first. *seconds* is the shown run's and *other* the other's, both for a
mean rank. *who* is as in _hotspots_, and *spent* is the call, what was being done,
or the state. If only one run has samples, all the time outside calls is one row.

Rows are matched within a function by the shift of lines that pairs the most, so
they match after an edit or a renamed file. *other_site* then has the other run's
site. A function that was renamed gives two rows.

In _compare/RUN.json_, the shown run comes first in each pair:

*runs*, *seconds*
	Their names, and the time of each one's longest rank.

*setup*, *differs*
	A pair of texts for each of *command*, *ranks*, *hosts*, *binding*, *threads*
	and *runtime*, and the names of those that are known to differ.

*rows*
	Each has *site*, *function*, *call*, *seconds*, *state*, *doing*, *who* and
	*other_site*.

# EXPORTS

_export/hotspots.folded_ has a line for each stack outside calls, as flame graph
tools and speedscope read it: the frames, outermost first and parted by
semicolons, and then the milliseconds summed over all ranks and threads. Frames in
square brackets say whose the stack is, or in which system call. Those that start a
thread, and the interpreter's between two of Python's, are left out. *[other stacks]*
stands for the rarest, which are not kept. A run with no samples gives no lines.

_export/report.html_ stays under 2 MB, and says what it leaves out to do so.

_export/timeline.json_ is in the Trace Event Format. Rank N is process N. *ts* is
microseconds since the file's *baseTimeNanoseconds*. If no event has a time, they
are 1 µs apart and *otherData.timed* is false. A *B* line and its *E* line become
one *X* event, and spans that overlap without nesting get an extra lane. A span
that lacks an end has one of these in its *args*:

*unfinished*
	The rank is still in it, or died there.

*start_expired*, *end_expired*
	The size cap or *--record recent* removed that end.

*unpaired*
	It is drawn as an instant. *E* has no start, and *B* was the oldest of 8,192
	open spans.

An MPI message has an arrow only where its two ends are known to belong together.
Lost events, time at trace level 0, cancelled or failed calls, overtaken wildcard
receives, and threads that use one peer and tag at once can all prevent that.

_export/kineto/rank-0.json_ is one rank as torch.profiler writes it, with its rank
in *distributedInfo*. From a Kineto source it has every whole event unchanged.

An export shows the run as it was when the file was opened. To learn its size
rankfs renders it once, so the first *ls -l* may take a while. It keeps two files
open for each live rank. On NFS, or beyond half of the hard *ulimit -n*, reading it
fails with ESTALE if the job deletes an old log meanwhile.

# CONTROL

The files in _control/_ are the only ones that can be written. Reading one gives
its value. A bad value fails with EINVAL, and _log_, which has the mount's recent
log lines, gives the valid ones.

_progress_timeout_, _trace_level_, _record_, _abort_after_, _abort_busy_after_
	Override the flags of *rankfs-run*(1) in the run that is shown. A value that is
	written while no job is live is kept for the next run alone, whose own flags
	win over it.

_dump_
	Write *all*, or ranks such as *0,3-5*, to have them dump and their stacks taken.

_applied_
	Read-only: *3/4* means that three of four live ranks have taken the last write.

_run_
	The run to show, or *latest*.

_log_level_, _log_color_
	As in *rankfs.conf*(5).

A write reaches the ranks through SOURCE, within a second, or two on a shared
filesystem. It fails with EROFS if SOURCE is read-only, and with EOPNOTSUPP on
another tool's files.

# SEE ALSO

*rankfs*(1), *rankfs-cat*(1)
