rankfs(1)

# NAME

rankfs - show each rank of a parallel job as a live file

# SYNOPSIS

*rankfs* [_SOURCE_] _MOUNTPOINT_ [*-f*] [*-o* _OPTIONS_]++
*mount -t rankfs* _SOURCE_ _MOUNTPOINT_ [*-o* _OPTIONS_]++
*rankfs --clean-locks* [*--release* _PID_] [*-o config=*_FILE_]++
*rankfs --seal* [_SOURCE_]++
*rankfs --prune* _SOURCE_ [*--keep* _N_] [*--older-than* _AGE_] [*-n*]

# DESCRIPTION

*rankfs* mounts the traces in _SOURCE_, which is a folder or a single file. They
come from *rankfs-run*(1), librankfs, PyTorch, PARAM, PaRSEC or any program that
prints JSON Lines. Mount before, during or after the job: ranks and runs appear
as they start. The job never waits for the mount, and no read waits for the job.
_MOUNTPOINT_ may be neither inside _SOURCE_ nor above it. *rankfs-files*(7)
describes what appears there.

A mount's _SOURCE_ is by default *$RANKFS_DIR*, or else _rankfs-traces_.
_MOUNTPOINT_ must then be empty.

Unmount with *umount* _MOUNTPOINT_ or *fusermount3 -u* _MOUNTPOINT_, or send
SIGTERM. A mount that was killed gives ENOTCONN until you unmount it or run
*rankfs* again. A *rankfs* that was built without libfuse does everything but mount.

Stale profiler locks are removed at mount and at unmount; see *rankfs.conf*(5).
After *mount -t rankfs*, or *-t fuse.rankfs*, they are gone by the time *umount*
returns.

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
	On a host whose ranks were killed, or that has rebooted, add their last events
	to _SOURCE_ and record their deaths. With no _SOURCE_, do so for all of this
	user's ranks that left a spool on the host.

	If a spool's run has been moved and cannot be found, the spool is kept in
	_/var/tmp_ until nobody has read it for 30 days. Give the new _SOURCE_ to seal
	it. Where the file server maps owners, first move the run back. Another
	container's spool is kept in its own folder.

*--prune* _SOURCE_
	Remove the user's old runs, or as root anyone's, and print the name of each.
	It needs *--keep*, *--older-than* or both. It follows no link, and removes only
	files that rankfs wrote.

	A run stays if a rank is alive. One that lacks ranks stays until it has not
	changed for a minute. One that is *silent* or *error*, or seems to run on
	another host, stays until it has not changed for 7 days.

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
	Let other users in. Only root may give it. Each request is tried with the
	caller's rights on the files in _SOURCE_, whatever modes the mount shows. A
	report needs the right to read every rank. A setting needs the right to write
	the run's _control_ file, or _SOURCE_ if no job is live, and _control/run_
	needs the latter. Only root may read _log_ or change the logging. All users
	see the same run.

*allow_root*, *auto_unmount*, *context=*
	As in *mount.fuse3*(8).

The general options of *fstab*(5), such as *nofail*, *\_netdev* and *x-\**, are
accepted. The mount is always *nodev* and *nosuid*.

# EXIT STATUS

0 if done, 1 if it failed, 2 for wrong usage. *--clean-locks* fails if a stale
lock had to stay, and *--prune* if a run that was due could not be removed.

# SEE ALSO

*rankfs-run*(1)
	Tracing a job.

*rankfs-cat*(1)
	Reading the files without a mount.

*rankfs-files*(7)
	The files, with their columns and keys.

*rankfs-diagnosis*(7)
	The verdicts and their rules.

*rankfs-events*(7)
	The recorded calls and their arguments.

*rankfs-sources*(7)
	Other tools' traces.

*rankfs.conf*(5)
	The configuration, and profiler locks.

*rankfs-format*(5)
	How a run is stored.

*librankfs*(3)
	Recording a program's own events.
