rankfs-events(7)

# NAME

rankfs-events - the events that rankfs-run records

# DESCRIPTION

A call is a *B* line on entry and an *E* line on return, with the keys that
*rankfs-files*(7) gives. This page gives their *args*. A call that fails has only
*error* in its *E* line. For MPI that is its code, or MPI_ERR_OTHER if an error handler
left the call.

With *--record recent*, a line named *rankfs.gap* stands where a thread's events were
passed over, and gives their number as *events*.

# MPI

*cat* is *mpi*, and *name* is that of the C function, also in Fortran.

*comm*
	*world*, *self*, or a name such as *comm-1a2b3c4d*, *win-...* or *file-...* that
	all members share. Dumps prefer the name from MPI_Comm_set_name.

*peer*, *tag*
	Of a send, receive or probe; a one-sided call has only *peer*. A receive or probe
	has what it asked for in *B*, and what arrived in *E*. A rank is always one of
	MPI_COMM_WORLD. -1 is any, -2 is MPI_PROC_NULL, and -3 is invalid or outside
	this job.

*bytes*
	The count times the datatype's size. In a gather, scatter or all-to-all it is one
	rank's block, but all that this rank sends in MPI_Alltoallv, MPI_Alltoallw and
	MPI_Reduce_scatter. The profile counts a receive's bytes as they arrived.

*source*, *recv_tag*, *recv_bytes*
	The receiving half of MPI_Sendrecv.

*sequence*, *root*
	A collective's place among those on its communicator, from 1, and its root.

*request*
	Numbers this rank's requests from 1. It is in the *B* of a call that makes or
	starts one, and in the *E* of the wait or test that ends it, along with a
	receive's *peer*, *tag* and *bytes*, or *cancelled*.

*completed*, *requests*
	In the *E* of a call that ends several: how many, and a list such as
	"3,4=0:7:8,5=cancelled", where a receive has its peer, tag and bytes. The list is
	cut after 59,000 bytes. MPI_Startall has *requests* in its *B*.

*newcomm*, *filename*, *code*
	The communicator, window or file that a call made; the file that MPI_File_open
	opens; and the code given to MPI_Abort.

A test or probe that finds nothing is recorded only at trace level 2. That level also
adds every argument to *B* by name, with the suffix *\_arg* where the name is taken.

# PYTORCH

*cat* is *torch*. An operation's lines bracket the call that issues it, also within DDP
and FSDP.

*init_process_group*, *new_group*, *split_group*, *shrink_group*
	Have *group*, which is *default* or the group's description or name.

_BACKEND_*:*_OPERATION_, such as *nccl:all_reduce*
	The operations are *barrier*, *monitored_barrier*, *all_reduce*, *all_gather*,
	*reduce_scatter*, *all_to_all*, *broadcast*, *reduce*, *gather*, *scatter*, *send*
	and *recv*. Each has *group*, *sequence* and *request*, and where they apply
	*bytes*, *dtype*, *root*, *peer* and *tag*. Messages are numbered apart from
	collectives. Ranks are global. *bytes* is what the rank gives, or in a receive or
	scatter what it gets. *tag* is 0 unless gloo is followed in libtorch.

*wait*
	The time for which a thread blocks on operations. It has their number as
	*requests*, and the oldest one's *call* and *request*. A wait for a GPU that has
	been given an operation or a graph has CUDA's function as its *call*:
	cudaDeviceSynchronize, cudaStreamSynchronize, cudaEventSynchronize, cudaMemcpy,
	cudaMemcpyAsync or cudaGraphLaunch.

*unseen*
	An instant, with a *call* on a backend that is not traced and its *count* so far.

# COVERED CALLS

Names are without "MPI\_". A + includes the non-blocking, persistent and large-count
forms. Other calls are not recorded, though a wait for one's request is.

Start and end
	Init, Init_thread, Finalize, Abort

Point to point
	Send+, Ssend+, Bsend+, Rsend+, Recv+, Sendrecv+, Sendrecv_replace+, Psend_init,
	Precv_init, Buffer_detach+, Buffer_flush+, Comm_detach_buffer+, Comm_flush_buffer+,
	Probe, Iprobe, Mprobe, Improbe, Mrecv+

Requests
	Wait, Waitall, Waitany, Waitsome, Test, Testall, Testany, Testsome,
	Request_get_status, Request_get_status_all, Request_get_status_any,
	Request_get_status_some, Parrived, Start, Startall, Cancel, Request_free,
	Grequest_start

Collectives, all +
	Barrier, Bcast, Gather, Gatherv, Scatter, Scatterv, Allgather, Allgatherv, Alltoall,
	Alltoallv, Alltoallw, Reduce, Allreduce, Reduce_scatter, Reduce_scatter_block, Scan,
	Exscan, Neighbor_allgather, Neighbor_allgatherv, Neighbor_alltoall,
	Neighbor_alltoallv, Neighbor_alltoallw

Communicators
	Comm_dup, Comm_dup_with_info, Comm_idup, Comm_idup_with_info, Comm_create,
	Comm_create_group, Comm_create_from_group, Comm_split, Comm_split_type,
	Intercomm_create, Intercomm_create_from_groups, Intercomm_merge, Cart_create,
	Cart_sub, Graph_create, Dist_graph_create, Dist_graph_create_adjacent, Comm_free,
	Comm_spawn, Comm_spawn_multiple, Comm_accept, Comm_connect, Comm_join,
	Comm_disconnect

Windows
	Win_create+, Win_allocate+, Win_allocate_shared+, Win_create_dynamic, Win_set_info,
	Win_free, Win_fence, Win_post, Win_start, Win_complete, Win_wait, Win_test, Win_lock,
	Win_lock_all, Win_unlock, Win_unlock_all, Win_flush, Win_flush_all, Win_flush_local,
	Win_flush_local_all, Win_sync, Put+, Get+, Accumulate+, Get_accumulate+, Rput+, Rget+,
	Raccumulate+, Rget_accumulate+, Fetch_and_op, Compare_and_swap

Files
	File_open, File_close, File_set_size, File_preallocate, File_set_info, File_set_view,
	File_set_atomicity, File_sync, File_seek_shared, File_read+, File_read_at+,
	File_read_shared+, File_read_all+, File_read_at_all+, File_read_ordered+, the begin
	and end halves of the last three, and the same for writing

# NOTES

Another preloaded PMPI tool still gets every call, and a *sitecustomize* module of the
user's own still runs. A program that tests for MPI with a weak symbol or *dlsym*(3)
finds it only if some library in the process has it. In a program built with *-pg*, the
weak references of libraries are the exception, and may find rankfs's own names.

If a signal handler jumps out of an MPI call, the rank may count as inside that call
until its next one.

# SEE ALSO

*rankfs-run*(1), *rankfs-files*(7)
