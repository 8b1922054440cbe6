"""--slurm, against a real one-node Slurm that the test starts on loopback, with its own munge."""

import getpass
import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import test_eval
import test_sweep
from samples import copy_source, write_detector, write_wav
from support import CommandTest, require, require_tool

CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node NodeHostname={host} NodeAddr={address} CPUs=4
PartitionName=all Nodes=node Default=YES State=UP
"""

# Every character here means something to a shell, or to sbatch.
DATABASE = "it's $(touch x) 5%a *;.db"


def free_ports(count):
    with ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


class SlurmTest(CommandTest):
    def daemon(self, name, *words):
        with open(self.home / f"{name}.out", "w") as log:
            process = subprocess.Popen(
                [require_tool(name), *words], env=self.environment, stdout=log, stderr=log
            )
        self.addCleanup(process.wait, 60)
        self.addCleanup(process.terminate)
        return process

    def ask(self, *words):
        command = [require_tool(words[0]), "--noheader", *words[1:]]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, check=False
        )

    def start_slurm(self):
        # Slurm listens either everywhere or at the address of the host's name.
        address = socket.gethostbyname(socket.gethostname())
        require(address.startswith("127."), "a host name that resolves to loopback")
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="gpnpu-slurm-")))
        self.home.chmod(0o755)  # munged wants its socket within everyone's reach
        ports = dict(zip(["controller_port", "node_port"], free_ports(2), strict=True))
        host = socket.gethostname().split(".")[0]
        settings = self.home / "slurm.conf"
        settings.write_text(
            CONFIGURATION.format(
                home=self.home, host=host, address=address, user=getpass.getuser(), **ports
            )
        )
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH"))}
        self.environment = {**inherited, "SLURM_CONF": str(settings)}

        subprocess.run(
            [require_tool("mungekey"), "-c", "-k", self.home / "munge.key-file"], check=True
        )
        files = ["socket", "key-file", "pid-file", "seed-file"]
        self.daemon("munged", "--foreground", *(f"--{n}={self.home}/munge.{n}" for n in files))
        self.wait_until((self.home / "munge.socket").exists, "munged")
        daemons = [self.daemon("slurmctld", "-D"), self.daemon("slurmd", "-D", "-N", "node")]

        def is_idle():
            logs = "".join(log.read_text() for log in self.home.glob("*.out"))
            self.assertEqual([daemon.poll() for daemon in daemons], [None, None], logs)
            return self.ask("sinfo", "--format=%T").stdout == "idle\n"

        self.wait_until(is_idle, "the node", 60)

    def submit(self, *words, **options):
        result = self.gpnpu(
            *words, "--db", DATABASE, "--slurm", "--tasks", "3", env=self.environment, **options
        )
        self.assertRegex(result.stdout, r"array job \d+.*\nmerge job \d+")
        self.wait_until(lambda: self.ask("squeue").stdout == "", "the jobs", 300)
        return (self.folder / f"{DATABASE}.log").read_text()

    def test_a_sweep_gives_the_local_rows_and_a_failed_task_is_retried_alone(self):
        self.start_slurm()
        write_detector(self.folder)
        words = [*test_sweep.SWEEP, *test_sweep.GRID]
        self.gpnpu(*words, "--db", "local.db")

        obstacle = self.folder / f"{DATABASE}.shard-2-of-3"
        obstacle.symlink_to("absent/file")
        self.assertIn("shard 2/3", self.submit(*words, "-j2", "--sbatch=--time=5"))
        self.assertEqual(self.count_runs(DATABASE), 5)

        obstacle.unlink()
        self.assertIn("8 of 8 points", self.submit(*words))
        self.assertIn(
            "3 of 3 points are done", (self.folder / f"{DATABASE}.shard-1-of-3.log").read_text()
        )
        self.assertEqual(
            self.sql(DATABASE, test_sweep.POINTS), self.sql("local.db", test_sweep.POINTS)
        )
        self.assertEqual(self.count_runs(DATABASE), 8)
        self.assertFalse((self.folder / "x").exists())

    def test_an_evaluation_gives_the_local_scores(self):
        self.start_slurm()
        self.assemble(copy_source(4, output="logit", kept=1))
        self.write("protocol.txt", test_eval.protocol())
        for name, score in test_eval.SCORES:
            write_wav(self.folder / f"clips/{name}.wav", [score, 0, 0.5, 0])
        report = self.gpnpu(*test_eval.EVAL, "--scores", "local").stdout
        piped = [word.replace("protocol.txt", "/dev/stdin") for word in test_eval.EVAL]
        log = self.submit(*piped, "--scores", "`our` scores", input=test_eval.protocol())
        self.assertIn(report.partition(":")[2], log)
        self.assertEqual(
            (self.folder / "`our` scores").read_text(), (self.folder / "local").read_text()
        )

        words = [*test_eval.EVAL, "--db", "e.db", "--slurm", "--sbatch=--partition=absent"]
        self.assertIn("sbatch", self.gpnpu(*words, status=1, env=self.environment).stderr)


class Submitting(CommandTest):
    """With a stand-in for sbatch, which keeps what it is given and answers as a federation does."""

    def setUp(self):
        super().setUp()
        sbatch = '#!/bin/sh\n{ echo "$@"; cat; } >> submitted\necho "Welcome"; echo "41;north"\n'
        self.write("bin/sbatch", sbatch).chmod(0o755)
        self.environment = {**os.environ, "PATH": f"{self.folder}/bin:{os.environ['PATH']}"}
        write_detector(self.folder)
        self.words = [*test_sweep.SWEEP, *test_sweep.GRID, "--db", "s.db", "--slurm"]

    def test_the_merge_goes_to_the_cluster_of_the_shards(self):
        self.write("s.db", "").chmod(0o600)
        result = self.gpnpu(*self.words, "--sbatch=--clusters=north,south", env=self.environment)
        self.assertIn("array job 41 on north", result.stdout)
        submitted = (self.folder / "submitted").read_text()
        self.assertIn("--dependency=afterany:41 --clusters=north\n", submitted)
        self.assertEqual(submitted.count("umask 077"), 2)

    def test_any_pipe_becomes_a_private_file_or_is_refused(self):
        machine = "[machine]\nocm_size = 2MB\n"
        self.gpnpu(*self.words, "--machine", "/dev/fd/0", input=machine, env=self.environment)
        (copy,) = self.folder.glob("s.db.input-*")
        self.assertEqual((copy.read_text(), copy.stat().st_mode & 0o777), (machine, 0o600))
        self.assertIn(f"--machine='{copy.name}'", (self.folder / "submitted").read_text())
        words = [*self.words, "--vary", "machine=qc-n,/dev/fd/0"]
        self.refused(*words, naming="pipe", status=2, env=self.environment)
