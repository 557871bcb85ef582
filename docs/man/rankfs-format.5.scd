rankfs-format(5)

# NAME

rankfs-format - how rankfs stores a run

# DESCRIPTION

This is format version 3. The structs in the source's _core/store_ are the exact definition.
Numbers are little-endian, and checksums are 64-bit XXH3, which finds accidents but not
forgeries. Nothing in a sealed run depends on where it lies.

```
SOURCE/
  rankfs.next       settings kept for the next run
  RUN/
    rankfs.run      the manifest: start, launch, size, command and own code
    control         "NAME VALUE" lines, only ever appended to
    host-ID.ranks   the states, dumps, stacks and crashes of one host's ranks
    rank0.N.log     a rank's events, unless they are in that file too
    host-ID.names   the functions and lines of one host's addresses
    host-ID.samples the samples and resources of one host's ranks
    host-ID.beats   on a shared filesystem, one host's heartbeats
    rank0.claim     for a moment, while a rank takes its place
    rankfs.lease    held by the rankfs-run that tests for a hang
    rankfs.ended    the diagnosis at the job's first failure or its end
    rankfs.told     the verdicts that the job's log has, with their sites
```

A run's folder has mode 0700, unless SOURCE has the setgid bit or a default POSIX ACL. Then, and
for the files inside, the umask or the ACL decides.

A run that *rankfs-run --attach* stored says so in its manifest. Its ranks have no logs.

# HOW THE FORMAT GROWS

Every stored structure states its own size, new fields go at its end, and zero means "not known".
A reader fills what an older writer left out with zeros. It passes over the fields, blocks, tables
and files that it does not know.

The version rises only for a change that an older reader would misread, and that reader then
refuses the file by name. Every released version stays readable.

Before version 3 a rank has files of its own: _rank0.state_, _rank0.N.log_, _rank0.dumps_, _rank0.stacks_
and _rank0.crash_. In version 2, the state has its heartbeat at 1024, its seal at 1536 and snapshots from 2048.
Version 1 states no sizes, has no stacks, crashes, names or profile, and may keep a spool in the run as
_rank0.spool_.

# HEADER

Each binary file, and each slot and file within a host's file, begins with 64 bytes: the magic "rankfs\\r\\n" (8), a checksum of the rest (8), the
version (4), the kind of file (4), a random number that one rank's files share (8), the rank (4), a
log's segment number (4), and how many events the earlier segments held (8). The magic is written
last, so zeros there mean that the file is not yet made.

# A HOST'S FILE

After its header, _host-ID.ranks_ has 1,020 entries of 16 bytes, and from 16 KiB on it has room that is handed
out in units of 1 KiB. An entry is a checksum (4 bytes), a state (1), whether the trace is provisional (1), whether
it has logs of its own (1), a spare byte, the rank (4) and the unit at which its slot lies (4). The states are free,
claimed, announced and void, from 0. A rank's own trace hides a provisional one. Two traces of one rank are an
error, and so is any rank that cannot be found while an entry cannot be read.

A slot is 2 KiB. It has the rank's state, and from 1152 seven tables of 128 bytes: two for the log, two for the
dumps, two for the stacks and one for the crash. A table has its own size (8 bytes), a checksum (8), its file's
size (8), a number (4) and the units of up to 25 pieces (4 each). The first piece is 2 KiB, and each other
is twice the one before. The table with the higher number is the newer, and a log's is one more than its
segment. A new file takes over the pieces of the one before last.

A rank that starts by recording all events has _rank0.N.log_ instead of a log in pieces. A later change of
*record* does not move its log. A reader that is still in a segment in pieces when the next but one begins
gets ESTALE.

Each process writes only its own rank's bytes. It takes an entry, or room at the file's end, under a lock on
those bytes that it only ever tries, and it passes over what another has locked. So a process that is killed or
stopped holds up no other. On a shared filesystem the locks are not on the file, but on _rankfs-ID.board_ in the
spool folder, and ranks share a host's file only if they share that folder and the mount. A rank that has no such folder
has a file to itself. A host with over 1,020 traces has further files.

A rank's place is taken if any host's file has it. The claim file keeps other hosts out while the rank looks.
In a job of over 256 ranks whose launcher tells launches apart, a rank looks only in its own host's file.

# LOG

A log is a series of blocks, as are the dumps, stacks, samples and names. Each is a checksum (8 bytes), the
mark 0xb10c (2), a kind (2), a size (4) and a payload. The checksum's seed is the header's random
number, plus the segment number times 2^44, plus the block's offset, so stale or misplaced data never
passes. A segment defines every type of event that it uses, and each block of events can be read
without the others.

The longest prefix of valid blocks is what counts. A bad tail means "not yet", since NFS can show zeros
where data is still to come. It is damage only if a valid block follows, or if the writer has said that
those bytes are there.

Times are stored as Unix nanoseconds. Real time is read once, at the start, so a later step of the clock
does not show.

The size cap counts stored bytes, which are far fewer than those of the text. Dumps get a sixteenth of it,
from 256 KiB to 16 MiB. Before a segment would pass half of the log's share, the writer deletes the one
before and starts the next.

# STATE

The state is rewritten in place, because parallel filesystems charge for each new file. It has the
rank's identity at offset 64 of its slot, its heartbeat at 704 and its seal at 1024. The heartbeat gives the place of a
snapshot, which is a set of tables of what the rank waits for and where its time has gone. A new one never overlaps
the one that the heartbeat names.

On a shared filesystem, one rank of each host copies all their heartbeats to _host-ID.beats_ once a second.
If that rank dies or is stopped, another takes over, or each writes its own slot every 2 seconds, as a rank does
that is alone in its file.

# STACKS

A rank's stacks are snapshots of four tables: the capture, the threads, their frames, and the processes
below the rank. A thread's _child_ is the row of its process, or 0 for the rank's own, which come first. A
process has its _parent_, the _waiter_ thread that is blocked on it, and the _signal_ or _exception_ of
which it is dying. An exception that is under way in the rank itself is a table of the state's snapshot.

# ATTEMPTS

The manifests of one launch's attempts have the same _series_, and _restarts_ is the launcher's count. On
several hosts, torchrun counts a restart only where it saw a failure. _launcher_age_ and _attempt_age_ then
say how long it and this attempt had run, and the runs that began between the two are the earlier attempts.

# SAMPLES

_host-ID.samples_ has a block with a summary for each rank of one host, and then a block with whole stacks for
each, in the same order. So a reader of summaries stops half-way. The file is replaced whole, by a rename. If
several files have a rank, any one counts. Each block is a snapshot, whose rows _sample_rows.h_ defines:

The summary
	One row of resources. Up to 64 equal periods of what the rank used, whose length doubles as the run
	does. Up to 256 places, the costliest first: a line and function, a state, a kind of thread and a system
	call, with their samples, their time and their share of each period.

The stacks
	Frames with their names; links, each of a frame and its caller's link; and stacks, each of a link and
	a place, with samples and time. A place's stacks add up to it, and one with no link stands for the
	rarest.

Times are nanoseconds of one thread. They are the scheduler's sums, shared out among the samples, so samples
differ in weight. No binary is needed to read them.

Between writes, each rank's latest samples are in the folder _rankfs-ID.samples_ beside its spool. The host's
last rank to end, or else whoever seals its ranks, writes them to the run and removes that folder.

# SPOOL

Each thread stores its events in a ring of about 1 MiB in the rank's spool. That is a mapped file, so it
outlives the process. It is never in SOURCE, where a store could stall or raise SIGBUS. Sealing appends what
is left in the rings to the log, writes the seal and removes the spool. A reader on the same host shows those
events even before that.

Where no spool can be made, the rings are in memory. The rank then writes all its events, even with
*--record recent*.

# SEE ALSO

*rankfs*(1), *rankfs-run*(1), *rankfs-files*(7)
