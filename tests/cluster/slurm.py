"""Slurm on a cluster's hosts, with rankfs installed there and its prolog and epilog in use."""

from harness import BUILD, run, wait_for

USER = "student"
LOCK = "/run/profiler.pid"

CONFIGURATION = """
ClusterName=test
SlurmctldHost=server
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
SlurmctldLogFile=/var/log/slurm
SlurmdLogFile=/var/log/slurm
MailProg=/bin/true
TmpFS=/dev/shm
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
PropagateResourceLimits=NONE
KillWait=5
Prolog=/usr/local/share/rankfs/slurm/prolog
Epilog=/usr/local/share/rankfs/slurm/epilog
NodeName=n[0-1] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, cluster, more_configuration=""):
        self.cluster = cluster
        staged = cluster.folder / "staged"
        run("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", staged)
        key = cluster.folder / "munge.key"
        run("mungekey", "--keyfile", key)

        for host in cluster.hosts.values():
            host.run("mount", "--bind", staged / "usr/local", "/usr/local")
            host.run("useradd", "--no-log-init", "--home-dir", "/", USER)
            host.write("/etc/rankfs.conf", f"[lock test]\npid_file = {LOCK}\n")
            host.write("/etc/slurm/slurm.conf", CONFIGURATION + more_configuration)
            # No cgroups are mounted or used, but slurmd will not start until it knows their kind.
            host.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
            host.run("mkdir", "/run/munge", "/run/slurmctld", "/run/slurmd")
            files = ["--log-file=/var/log/munge", "--seed-file=/run/munge/seed"]
            host.start_daemon("munged", "--force", f"--key-file={key}", *files)
        cluster.server.start_daemon("slurmctld")
        for node in cluster.nodes:
            node.start_daemon("slurmd")
        self.await_idle()

    def as_user(self, *command):
        """The command, as the user would give it on the login host."""
        become = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--init-groups", "--reset-env"]
        return [*self.cluster.login.prefix, *become, *command]

    def run(self, *command, **options):
        return run(*self.as_user(*command), **options)

    def submit(self, script, *options):
        """Starts a job of four tasks on both nodes, and returns its number."""
        sbatch = ["sbatch", "--parsable", "--nodes=2", "--ntasks=4", "--output=/dev/shm/job.out"]
        return int(self.run(*sbatch, *options, "--wrap", script).stdout)

    def output(self):
        """What the last job that began on n0 has printed."""
        return self.cluster.n0.run("cat", "/dev/shm/job.out").stdout

    def state(self, number):
        return self.run("squeue", "-ht", "all", "-o", "%T", "-j", number).stdout.strip()

    def await_idle(self):
        """Both nodes are up, and every epilog has ended without draining them."""
        wait_for(lambda: self.run("sinfo", "-ho", "%D %T").stdout == "2 idle\n", timeout=60)

    def await_end(self, number, state, timeout=60):
        wait_for(lambda: self.state(number) not in ["PENDING", "RUNNING", "COMPLETING"], timeout)
        assert self.state(number) == state, self.output()
        self.await_idle()
