rankfs-sources(7)

# NAME

rankfs-sources - how rankfs reads other tools' traces

# FORMATS

Each event becomes one line of a rank file, in file order, as soon as it is whole. No
field is lost. *-o format=* reads only that format, and takes files that do not prove it.

*kineto*
	*ts* is *baseTimeNanoseconds* plus 1000 times the event's. Other fields stay at the
	top of the line, and one that clashes becomes *source_rank* or *source_ts*.

*execution-trace*
	Schemas 1.0.1 to 1.1.1. A node goes into *args*, and has no time.

*param*
	A step goes into *args*. *name* is its *comms* or *compute*, and *ts* its
	*startTime_ns*.

*flight-recorder*
	An entry goes into *args*. *name* is its *profiling_name*, and *ts* its
	*time_created_ns*. Only pickles have Python frames. A pickle is read as plain data,
	and one that would import or call something makes the rank *error*.

*parsec*
	An interval is a *B* and an *E* line, with *event_id*, *taskpool*, *flags* and the
	decoded payload in *args*. Each base name is a run, *parsec-*_BASE_. PaRSEC writes its
	header last, so the rank file is empty unless the job has ended in good order.

*jsonl*
	An object goes into *args*, and gives the line its *name*, *ph*, *cat* and *tid*. If its *ts* is in
	Unix nanoseconds, it gives that and *dur* too. It needs no newline after it.

# RANKS

The first of these that applies gives a file's rank:

. *{rank}* in *-o pattern=*.
. A rank that the file states, in Kineto's *distributedInfo* or PaRSEC's header.
. The number after "rank" in its name. Also _3.json_, and the number that ends the name of
  a Flight Recorder dump.
. Rank 0, if all the files come from one process.
. The one number that differs between like names, other than a time, a step or a pid.

A pattern has the shell's wildcards, and is relative to SOURCE. Without one, hidden files
and _\*.tmp_ are ignored, and so are subfolders, unless they are named for a profiling cycle
(*iteration*, *iter*, *step*, *epoch* or *cycle*, and a number). No link is followed out of
SOURCE.

Kineto files of one rank and one process are cycles, and are joined in time order. Any other
two files for one rank make it *error*. The job's size comes from *world_size* or the largest
process group.

# REPAIRS

Unescaped quotes, backslashes and control characters in a string are kept as text. Bare
*nan*, *inf* and *-inf* become strings, invalid UTF-8 becomes U+FFFD, a key with no value gets
null, and stray or missing commas are passed over. All of these count as *repaired*. An event
with any other fault is *skipped*. An unescaped string that happens to be valid JSON is read as JSON.

A file that grows is followed, and one that is rewritten gets a new inode. A mount may take 10
seconds, and one more for each 16 MiB, to notice that a growing file of over 256 KiB was
rewritten with the same first and last 2 KiB.

# PROFILE

_profile_ is summed from the events, by name. A span's time includes the spans inside it. Only
Kineto traces show waiting, as the time in which a gloo span or an NCCL kernel is under way, and
they give the bytes of collectives only with *record_shapes=True*. PARAM steps and execution
traces have no times.

_traffic.csv_ has the sends of known size, which in PaRSEC are *MPI_DATA_PLD_SND*. From PyTorch, only NCCL's sends in the default group
have a rank there, and the rest go to *other*. So do calls beyond 65,536 different names.

# LIMITS

Past one of these the rank is *error*, and its note names the limit:

- 32 MiB for one JSON event, and 512 levels of nesting;
- a gzip expansion of 500 times, after the first 16 MiB;
- for a pickle, 128 MiB, 16 million values, 64 levels and 16 MiB an entry, and 1,000 times its
  size or 2 GiB when written out;
- 64 MiB for a PaRSEC block, and 16 MiB for each of its tables.

A file's format must show in its first 4 MiB, and the highest rank is 16,777,215.

The first look at a rank decodes all of it into a cache, which is a file with no name in *TMPDIR*
or _/var/tmp_. That takes at most 4 GiB or a quarter of the free space.

# SEE ALSO

*rankfs*(1), *rankfs-files*(7), *rankfs-diagnosis*(7)
