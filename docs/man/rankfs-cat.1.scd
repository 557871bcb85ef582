rankfs-cat(1)

# NAME

rankfs-cat - print the files of a rankfs mount, with no mount

# SYNOPSIS

*rankfs-cat* [*-o* _OPTIONS_] [_SOURCE_] _PATH_...++
*rankfs-cat* [*-o* _OPTIONS_] *--check* [_SOURCE_] [_PATH_...]++
*rankfs-cat* [*-o* _OPTIONS_] *--set* _NAME_=_VALUE_ [_SOURCE_] [_PATH_...]

# DESCRIPTION

*rankfs-cat* prints what *rankfs*(1) would show of _SOURCE_ at each _PATH_. It
needs neither FUSE nor privileges, and cleans no locks.

_SOURCE_ is by default *$RANKFS_DIR*, or else _rankfs-traces_. It counts as left out
if the first operand is a name that a mount has, such as _status_, and either no such
file exists or no other operand could be the _PATH_.

A growing file is printed as far as it reached when printing began. A folder
gives its names, one a line; *.* is the top one. _export/_ is always there.

When a rank file or an export lacks events, a warning on standard error says
which and why: a log is cut or damaged, events were skipped or lost, or ranks
have no trace. Only a rank whose state is *error* also makes the exit status 1,
once its good events have been printed.

Only a heartbeat tells whether a rank on another host is alive. Before it prints
a file such as _status_ or _diagnosis_, or checks the verdict, *rankfs-cat*
watches such ranks until each has beaten, for six seconds at most.

If standard error is a terminal, a long read of ranks shows its progress there.

# FLAGS

*-o* _OPTIONS_
	*run=*, *format=*, *pattern=*, *config=*, *log_level=* and *log_color=*, as
	in *rankfs*(1).

*--check*
	After printing, exit with 3 if the run's verdict is *deadlock*, *waiting*,
	*stuck*, *crashed* or *failed*. _PATH_ may then be left out.

*--set* _NAME_=_VALUE_
	Before printing, write _VALUE_ to _control/NAME_. It may be repeated, and _PATH_ may
	be left out. With no live rank, the value is kept for the next run. *log_level*,
	*log_color* and *run* belong to a mount; give them with *-o*.

*-h*, *--help*, *-V*, *--version*
	Print the usage or the version.

# EXIT STATUS

0 if every _PATH_ was printed whole, 1 if one was not, 2 for wrong usage or a bad setting, and 3 if
*--check* finds that the job hung, crashed or failed.

# EXAMPLES

```
rankfs-cat status diagnosis
rankfs-cat --check diagnosis || echo 'the job failed'
rankfs-cat -o run=slurm-4711.0 traces rank3.jsonl | tail -n1
rankfs-cat --set dump=all --set abort_after=600
rankfs-cat traces export/timeline.json > timeline.json
```

# SEE ALSO

*rankfs*(1), *rankfs-files*(7), *rankfs-diagnosis*(7), *rankfs.conf*(5)
