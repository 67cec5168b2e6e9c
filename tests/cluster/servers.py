"""Real servers for the tests, each on loopback with its state in a temporary folder."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.support import unavailable


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    return path or unavailable(f'needs {name}: run export PATH="$(.ci/install-servers):$PATH"')


def eventually(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)
    return result


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def kill_family(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


class Network:
    """A network namespace where one is allowed, since Paddle's rendezvous listens on every interface."""

    def __init__(self, isolated=True):
        self.prefix, self._holder = [], None
        probe = isolated and shutil.which("unshare") and subprocess.run(["unshare", "-n", "true"], capture_output=True)
        if probe and probe.returncode == 0:
            # Without a second address, getaddrinfo takes the machine for one with no IPv4.
            script = '"$0" link set lo up && "$0" addr add 127.0.0.2/8 dev lo && echo up && read -r _'
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._holder = subprocess.Popen(["unshare", "-n", "sh", "-c", script, program("ip")], **pipes)
            assert self._holder.stdout.readline() == b"up\n"
            self.prefix = ["nsenter", f"--target={self._holder.pid}", "--net"]

    def close(self):
        if self._holder:
            self._holder.communicate(b"\n")


class Server:
    """`environment` is what a client needs in order to use it."""

    def __init__(self, folder, network):
        self.folder, self.network = Path(folder), network
        self.environment, self._processes = {}, []

    def __enter__(self):
        try:
            self.configure()
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def spawn(self, name, *words):
        with open(self.folder / f"{name}.out", "ab") as output:
            command = [*self.network.prefix, program(name), *map(str, words)]
            environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder)} | self.environment
            options = {"cwd": self.folder, "env": environment, "stdin": subprocess.DEVNULL}
            self._processes.append(subprocess.Popen(command, stdout=output, stderr=output, **options))

    def run(self, name, *words, check=True):
        command = [*self.network.prefix, program(name), *map(str, words)]
        result = subprocess.run(command, env=os.environ | self.environment, capture_output=True, text=True)
        assert not (check and result.returncode), result.stderr
        return result.stdout

    def wait_for(self, condition, what):
        def is_ready():
            logs = "\n".join(path.read_text()[-1500:] for path in self.folder.glob("*.out"))
            assert all(process.poll() is None for process in self._processes), logs
            return condition()

        eventually(is_ready, what)

    def wait_for_port(self, port):
        # The table of the server's own network namespace; 0A means listening.
        table, row = Path(f"/proc/{self._processes[-1].pid}/net/tcp"), f"0100007F:{port:04X} 00000000:0000 0A"
        self.wait_for(lambda: row in table.read_text(), f"port {port}")

    def kill(self):
        while self._processes:
            kill_family(self._processes.pop())


class S3(Server):
    secret = "dummy-secret-for-tests"

    def configure(self):
        self.ports = free_ports(8)
        credentials = [{"accessKey": "dummy", "secretKey": self.secret}]
        identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "List", "Write"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.environment = {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports[-2]}",
        }

    def start(self):
        names = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        self.spawn(
            *("weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
            *("-master.volumeSizeLimitMB=256", "-volume.max=50", "-volume.minFreeSpace=0"),
            *("-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-filer.localSocket=f.sock", "-s3.localSocket=s.sock"),
            *(f"{name}={port}" for name, port in zip(names, self.ports, strict=True)),
        )
        self.wait_for_port(self.ports[-2])

    def location(self, path):
        return f"s3://speech{path}"


class Sshd(Server):
    """Clients need `home` as their HOME. A second port serves the same files read-only."""

    def configure(self):
        self.port, self.read_only_port = free_ports(2)
        self.home = self.folder / "home"
        (self.home / ".ssh").mkdir(parents=True)
        for key in (self.folder / "host_key", self.home / ".ssh/id_ed25519"):
            self.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        host_key = (self.folder / "host_key.pub").read_text()
        (self.home / ".ssh/known_hosts").write_text(
            "".join(f"[127.0.0.1]:{port} {host_key}" for port in (self.port, self.read_only_port))
        )
        (self.folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nListenAddress 127.0.0.1:{self.read_only_port}\n"
            f"HostKey {self.folder}/host_key\nAuthorizedKeysFile {self.home}/.ssh/id_ed25519.pub\n"
            "PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nSubsystem sftp internal-sftp\n"
            f"Match LocalPort {self.read_only_port}\n  ForceCommand internal-sftp -R\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        self.environment = {"HOME": str(self.home)}

    def start(self):
        self.spawn("sshd", "-D", "-e", "-f", self.folder / "sshd_config")
        self.wait_for_port(self.port)

    def location(self, path, port=None):
        return f"sftp://{getpass.getuser()}@127.0.0.1:{port or self.port}{path}"


class Slurm(Server):
    """Three nodes, each with eight CPUs and two GPUs that exist only in its books."""

    def configure(self):
        if os.geteuid() != 0:
            unavailable("needs root, to run slurmd")
        folder, (controller, *ports) = self.folder, free_ports(4)
        (folder / "state").mkdir()
        self.run("mungekey", "-c", "-k", folder / "munge.key")
        for number in range(2):
            self.run("mknod", folder / f"gpu{number}", "c", 1, 3)
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        settings = f"""
            ClusterName=tests SlurmctldHost=localhost(127.0.0.1) SlurmctldPort={controller} SlurmUser=root
            AuthType=auth/munge AuthInfo=socket={folder}/munge.sock,cred_expire=5
            CommunicationParameters=NoCtldInAddrAny,NoInAddrAny StateSaveLocation={folder}/state
            SlurmdSpoolDir={folder}/spool-%n SlurmctldPidFile={folder}/ctld.pid SlurmdPidFile={folder}/%n.pid
            ProctrackType=proctrack/linuxproc TaskPlugin=task/none MpiDefault=none MailProg=/bin/true
            ReturnToService=2 SelectType=select/cons_tres SelectTypeParameters=CR_Core_Memory DefMemPerCPU=100
            GresTypes=gpu SlurmdParameters=config_overrides KillWait=60
            SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
        """.split()
        node = "NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000 Gres=gpu:2"
        settings += [f"NodeName=n{number} Port={port} {node}" for number, port in enumerate(ports)]
        settings += ["PartitionName=main Nodes=ALL Default=YES State=UP", "PartitionName=other Nodes=ALL State=UP"]
        (folder / "slurm.conf").write_text("\n".join(settings) + "\n")
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}

    def start(self):
        files = {"socket": "sock", "key-file": "key", "pid-file": "pid", "seed-file": "seed", "log-file": "log"}
        self.spawn("munged", "-F", "-f", *(f"--{flag}={self.folder}/munge.{end}" for flag, end in files.items()))
        self.wait_for((self.folder / "munge.sock").exists, "munged")
        self.spawn("slurmctld", "-D")
        for number in range(3):
            self.spawn("slurmd", "-D", "-N", f"n{number}")
        self.wait_for(
            lambda: self.run("sinfo", "-hNp", "main", "-o", "%t", check=False).split() == ["idle"] * 3, "nodes"
        )

    def queue(self):
        return self.run("squeue", "--noheader", "--format=%i").split()

    def __exit__(self, *_):
        for job in self.queue():  # slurmstepd leaves slurmd's family, so only Slurm can end it.
            self.run("scancel", job, check=False)
        try:
            eventually(lambda: not self.queue(), "the queue to empty")
        finally:
            self.kill()


class Kubernetes(Server):
    """The control plane only: Pods are created, and no kubelet runs them."""

    def configure(self):
        self.ports = free_ports(3)
        self.run("openssl", "genrsa", "-out", self.folder / "sa.key", 2048)
        (self.folder / "tokens.csv").write_text("dummy,admin,1,system:masters\n")
        cluster = {"server": f"https://127.0.0.1:{self.ports[0]}", "certificate-authority": "certs/apiserver.crt"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "tests", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": "dummy"}}],
            "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": "admin"}}],
            "current-context": "tests",
        }
        (self.folder / "kubeconfig").write_text(json.dumps(config))
        self.environment = {"KUBECONFIG": str(self.folder / "kubeconfig"), "KUBECACHEDIR": str(self.folder / "cache")}

    def start(self):
        api, client, peer = self.ports
        etcd = f"http://127.0.0.1:{client}"
        self.spawn(
            *("etcd", "--data-dir=etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"),
            f"--listen-peer-urls=http://127.0.0.1:{peer}",
        )
        self.wait_for_port(client)
        self.spawn(
            *("kube-apiserver", f"--etcd-servers={etcd}", f"--secure-port={api}", "--cert-dir=certs"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
            *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24"),
            *("--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key"),
            f"--service-account-issuer=https://127.0.0.1:{api}",
        )
        self.wait_for_port(api)
        self.wait_for(lambda: self.run("kubectl", "get", "--raw=/readyz", check=False) == "ok", "the API server")
        self.spawn(
            *("kube-controller-manager", "--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"),
            "--controllers=job,garbagecollector,serviceaccount",
        )
        self.run("kubectl", "create", "namespace", "speech")
        self.wait_for(lambda: self.objects("serviceaccounts"), "the service account")

    def objects(self, kinds):
        return json.loads(self.run("kubectl", "get", kinds, "--namespace=speech", "--output=json"))["items"]

    def set_status(self, pod, **status):
        patch = json.dumps({"status": status})
        name = pod["metadata"]["name"]
        self.run("kubectl", "patch", "pod", name, "--namespace=speech", "--subresource=status", "--patch", patch)
