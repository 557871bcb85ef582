"""PyTorch's own launcher, on two hosts."""

import pytest
from cluster import SOURCE
from harness import RANKFS_RUN, TIMEOUT, Cat, run
from tracer import TRACER

# Rank 3 fails the first time, once every rank has opened its trace.
WORKER = f"""
printf 'open %% -1 -1\\nevents 10 0\\nclose\\n' | {TRACER} >/dev/null
test -e {SOURCE}/../failed && exit 0
test $RANK = 3 || exec sleep 600
until [ $(ls {SOURCE}/*/*.0.log | wc -l) = 4 ]; do sleep 0.1; done
touch {SOURCE}/../failed
exit 1
"""


@pytest.mark.parametrize("cluster", ["glusterfs"], indirect=True)
@pytest.mark.parametrize("nodes", [1, 2])
def test_torchrun_gives_each_rank_its_place_and_a_restart_is_a_new_run(cluster, job, spawn, nodes):
    torchrun = [
        "env",
        f"RANKFS_DIR={SOURCE}",
        "TMPDIR=/dev/shm",
        "/usr/bin/python3",
        "-m",
        "torch.distributed.run",
    ]
    torchrun += [f"--nnodes={nodes}", f"--nproc_per_node={4 // nodes}", "--max_restarts=1"]
    torchrun += ["--rdzv_backend=c10d", "--rdzv_endpoint=n0:29400", "--rdzv_id=training"]
    torchrun += ["--redirects=1", "--tee=1"]  # their default fails in PyTorch 1.13 on Python 3.11
    torchrun += ["--monitor_interval=0.2", "--no_python", "sh", "-c", WORKER]
    agents = [spawn(*node.prefix, *torchrun) for node in cluster.nodes[:nodes]]
    assert [agent.wait(2 * TIMEOUT) for agent in agents] == [0] * nodes

    runs = cluster.login.run("ls", "-A", SOURCE).stdout.split()
    assert len(runs) == 2
    for name in runs:
        job.write("control/run", name)
        assert len(job.ranks()) == 4
        assert all(rank["state"] != "missing" for rank in job.ranks())
    job.write("control/run", "latest")
    job.await_states(*["complete"] * 4)
    assert [job.ticks(rank) for rank in range(4)] == [list(range(10))] * 4


def test_a_release_of_pytorch_that_is_too_old_runs_and_says_in_one_line_what_is_not_seen(tmp_path):
    """Debian's is 1.13."""
    script = f"""
import torch, torch.distributed as dist
dist.init_process_group("gloo", "file://{tmp_path}/store", rank=0, world_size=1)
dist.barrier()
print("done")
"""
    traced = [RANKFS_RUN, "-d", tmp_path / "source", "/usr/bin/python3", "-c", script]
    result = run(*traced, env={"GLOO_SOCKET_IFNAME": "lo"})
    (line,) = result.stderr.splitlines()
    assert result.stdout == "done\n" and "cannot see the operations" in line and "1.13" in line
    assert Cat(tmp_path / "source").states() == ["complete"]
