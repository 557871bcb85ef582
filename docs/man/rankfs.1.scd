rankfs(1)

# NAME

rankfs - show each rank of a parallel job as a live file

# SYNOPSIS

*rankfs* _SOURCE_ _MOUNTPOINT_ [*-f*] [*-o* _OPTIONS_]++
*mount -t rankfs* _SOURCE_ _MOUNTPOINT_ [*-o* _OPTIONS_]++
*rankfs --clean-locks* [*--release* _PID_] [*-o config=*_FILE_]++
*rankfs --seal* [_SOURCE_]++
*rankfs --prune* _SOURCE_ [*--keep* _N_] [*--older-than* _AGE_] [*-n*]

# DESCRIPTION

*rankfs* mounts the traces in _SOURCE_, which is a folder or a single file. They
come from *rankfs-run*(1), librankfs, PyTorch, PARAM, PaRSEC or any program that
prints JSON Lines. Mount before, during or after the job: ranks and runs appear
as they start. The job never waits for the mount, and no read waits for the job.

Unmount with *umount* _MOUNTPOINT_ or *fusermount3 -u* _MOUNTPOINT_, or send
SIGTERM. If a mount was killed, run *rankfs* again: it clears the dead one away.

Stale profiler locks are removed at mount and at unmount; see *rankfs.conf*(5).
After *mount -t rankfs*, they are gone by the time *umount* returns.

# FLAGS

*-f*, *--foreground*
	Stay in the foreground, and log to standard error.

*-o* _OPTIONS_
	Options, separated by commas. Write a comma in a value as *\\,*.

*--clean-locks*
	Remove stale locks, and mount nothing. It is meant for a prolog or epilog.

*--release* _PID_
	With *--clean-locks*, also remove a lock that the live process _PID_ holds,
	such as a daemon that has shut its profiler down.

*--seal* [_SOURCE_]
	On a host whose ranks were killed, add their last events to _SOURCE_ and
	record their deaths. With no _SOURCE_, do so for all of this user's ranks
	that left a spool on the host. A mount on that host needs neither.

*--prune* _SOURCE_
	Remove old runs, and print the name of each. It needs *--keep*,
	*--older-than* or both. It removes only rankfs's own files, of runs that
	have ended and are the user's; root removes anyone's. A run with a running,
	stalled or silent rank stays, and so for a minute does one that lacks ranks.

*--keep* _N_
	With *--prune*, leave the newest _N_ of the user's runs.

*--older-than* _AGE_
	With *--prune*, leave the runs that have changed within _AGE_: a whole
	number followed by *s*, *m*, *h*, *d* or *w*, such as *12h* or *30d*.

*-n*, *--dry-run*
	With *--prune*, only print what would be removed.

*-h*, *--help*, *-V*, *--version*
	Print the usage or the version.

# OPTIONS

*run=*_NAME_
	Show this run rather than the latest.

*exports*
	Show the folder _export/_.

*format=*_FORMAT_, *pattern=*_PATTERN_, *log_level=*_LEVEL_, *log_color=*_MODE_
	Override the settings of *rankfs.conf*(5).

*config=*_FILE_
	Read _FILE_ instead of the system's and the user's configuration.

*nolocks*
	Clean no locks.

*ro*
	Refuse writes to _control/_ too.

*allow_other*
	Let other users in, each to read and change only what they could in
	_SOURCE_. Only root may give it.

*allow_root*, *auto_unmount*, *context=*
	As in *mount.fuse3*(8).

The general options of *fstab*(5), such as *nofail*, *\_netdev* and *x-\**, are
accepted. The mount is always *nodev* and *nosuid*.

# FILES

_rank0.jsonl_, _rank1.jsonl_, ...
	One rank's events, one JSON object a line. The file only grows, and always
	ends with a whole line. At half of the rank's size cap it becomes
	_rank0.jsonl.1_ and starts anew; *tail -F* follows that.

_status_, _status.json_
	One row for each rank: its state, its counts of events, its host and pid.
	Lines that begin with *#* follow, about stalled ranks, other runs and ignored
	files.

_diagnosis_, _diagnosis.json_
	Who waits for whom, and why.

_stacks_, _stacks.json_
	Where every rank's threads are, with like ranks merged.

_profile_, _profile.json_
	The time, count and bytes of each call at each line of the program.

_traffic.csv_
	The messages and bytes that each rank sent to each other.

_dumps/rank0.txt_, ...
	A rank's dumps, oldest first. It is absent until the first.

_runs_, _runs.json_
	The runs in _SOURCE_: each one's start, duration, state, size and command,
	with the one shown marked.

_log_
	The mount's recent log lines.

_export/report.html_
	The diagnosis, the stacks and the profile on one page.

_export/timeline.json_, _export/kineto/rank-0.json_, ...
	The run for Perfetto and speedscope, and for Holistic Trace Analysis.

# CONTROL FILES

Only these can be written. A write takes one value, in any letter case. A bad
value fails with EINVAL, and _log_ gives the valid ones.

_control/progress_timeout_
	The seconds without progress after which a waiting rank dumps; 0 is off.

_control/trace_level_
	0 for dumps alone, 1 for calls, 2 for full arguments, empty polls and debug
	messages too.

_control/record_
	*all*, or *recent* to write events only when something goes wrong and at the
	end, as in *rankfs-run*(1).

_control/abort_after_
	The seconds without progress after which a hung job is ended; 0 is never.

_control/dump_
	Write *all*, or ranks such as *0,3-5*, to make them dump now and have their
	stacks taken.

_control/applied_
	Read-only: *3/4* means that three of four live ranks have taken the last
	write.

_control/run_
	The run to show, or *latest*.

_control/log_level_, _control/log_color_
	As in *rankfs.conf*(5).

The first five go through _SOURCE_ and reach ranks on any host within a second.
A setting written while no job is live is kept for the next run to start.

# EXIT STATUS

0 if done, 1 if it failed, 2 for wrong usage. *--clean-locks* fails if a stale
lock had to stay, and *--prune* if a run that was due could not be removed.

# EXAMPLE

```
mpirun -np 4 rankfs-run -d traces ./app &
rankfs traces mnt
tail -qn1 mnt/rank*.jsonl
echo 1 > mnt/control/progress_timeout
cat mnt/diagnosis
```

# SEE ALSO

*rankfs-cat*(1), *rankfs-run*(1), *rankfs.conf*(5), *mount.fuse3*(8)
