rankfs.conf(5)

# NAME

rankfs.conf - settings for rankfs and rankfs-cat

# DESCRIPTION

Settings come from these places, the weakest first:

. the built-in defaults
. _/etc/rankfs.conf_
. _$XDG_CONFIG_HOME/rankfs.conf_, or _~/.config/rankfs.conf_
. the environment
. *-o* _key_*=*_value_

*-o config=*_FILE_ replaces both files.

A file has *[*_section_*]* headings of up to 48 bytes, and _key_ *=* _value_ lines.
A line may have 16 KiB on Debian, but only about 200 bytes with other builds of
the inih library. Headings and keys are in any letter case, and a value may be in
quotes. A comment begins with *;* or *#*, at the start of a line or after a space.
An unknown key or a bad value is an error that names the file and the line, and
nothing is mounted.

# [log]

*level* (*RANKFS_LOG_LEVEL*, *-o log_level=*)
	*error*, *warning*, *info* (the default), *debug*, or *trace* for every
	filesystem request.

*color* (*RANKFS_LOG_COLOR*, *-o log_color=*)
	How lines look on standard error. *0* is the message alone, with "ERROR "
	before errors. *1* is a coloured level, then the plain message. *2* is the
	same without colour. *3* colours the whole line, but leaves info lines bare.
	The default is *1* on a terminal without *NO_COLOR*, else *2*.

# [source]

*format* (*RANKFS_FORMAT*, *-o format=*)
	*auto* (the default) tells each file by its content. The others are *rankfs*
	and those in *rankfs-sources*(7).

*pattern* (*RANKFS_PATTERN*, *-o pattern=*)
	Where each rank's file is below SOURCE, such as *node\*/trace\_{rank}.json*.

# [lock NAME]

Each such section names a pid file that a profiler leaves behind. It is removed
at mount, at unmount and by *rankfs --clean-locks*, if it is stale: its process
is gone, is a zombie, or started over two seconds after the file was written.

*pid_file*
	The absolute path of the file.

*guard*
	Optional: the file on which the profiler takes a *flock*(2) while it takes
	the lock.

This section is built in, and any *[lock* _NAME_*]* section replaces it:

```
[lock rocprofiler]
pid_file = /tmp/rocprofiler.pid
guard = /tmp/rocprofiler_process.lock
```

Only a regular file that holds a pid is removed. Anything else is left, with the
reason in the log.

The guard is taken only to remove a stale lock, for a few system calls.
rocprofiler aborts if it starts in just that moment.

A pid is judged in the pid namespace of *rankfs*. If containers share the pid
file with it, their live profilers look dead: use *-o nolocks* there.

# SEE ALSO

*rankfs*(1), *rankfs-cat*(1)
