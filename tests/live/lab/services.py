"""Real services for tests and benchmarks. Each lives in a `Lab`, which stops all that it started."""

import ctypes
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

SCRIPTS = Path(__file__).parent
TOOLS = Path(os.environ.get("FORESAIL_LAB", "/opt/foresail-lab")) / "bin"
GATEWAY = "10.77.0.1"
"""Where pods and tasks reach what `Lab.start` runs on a private network. Node N is at 10.77.0.(10 + N)."""


def eventually(check, seconds=60, every=0.25):
    """The first true value that `check` returns."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds} s"
        time.sleep(every)
    return value


def free_ports(count=1):
    """The first of some free ports in a row, below the range that outgoing connections take theirs from."""
    while True:
        first = random.SystemRandom().randrange(20_000, 32_000)
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + count):
                held.enter_context(socket.create_server(("127.0.0.1", port)))
            return first


def answers(url):
    """Whether a server is up at this address, whatever it thinks of our credentials."""
    with suppress(httpx.TransportError):
        return httpx.get(url, verify=False, trust_env=False).status_code < 500


class Lab:
    """A state folder, the processes recorded in it and, with real nodes, their private network."""

    def __init__(self):
        self.state = Path(tempfile.mkdtemp(prefix="lab-", dir="/tmp"))  # short, since it holds sockets
        self.environment = os.environ | {
            "PATH": f"{TOOLS}:{os.environ['PATH']}",
            "KUBECONFIG": str(self.state / "kubeconfig"),
            "KUBECACHEDIR": str(self.state / "kubectl-cache"),
            "DOCKER_HOST": f"unix://{self.state}/node1.sock",
        }
        self._listeners = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        self.script("down.sh")
        shutil.rmtree(self.state)

    @property
    def private(self):
        return (self.state / "pids/net").exists()

    def script(self, name, *arguments, **environment):
        return self._call([SCRIPTS / name, self.state, *arguments], None, environment)

    def run(self, *command, input=None, **environment):
        """The output of a command that must succeed, run on the private network if there is one."""
        return self._call([*self._enter(), *command], input, environment)

    def start(self, name, *command, **environment):
        """Like `run`, in the background until the lab ends."""
        self.script("start.sh", name, *self._enter(), *command, **environment)

    def pid(self, name):
        return int((self.state / "pids" / name).read_text().split()[0])

    def log(self, name):
        return (self.state / "logs" / f"{name}.log").read_text()

    def forward(self, host, port):
        """A port on this process's loopback that leads to an address on the private network."""
        listener = socket.create_server(("127.0.0.1", 0))
        self._listeners.append(listener)
        threading.Thread(target=self._relay, args=(listener, (host, port)), daemon=True).start()
        return listener.getsockname()[1]

    def join(self):
        """Move this thread alone, and whatever it starts, to the private network."""
        with Path(f"/proc/{self.pid('net')}/ns/net").open() as network:
            assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0

    @contextmanager
    def on_private_network(self):
        """Meanwhile this thread is on a network of its own, for a program that listens on every address."""
        self.run("bash", "-ec", '. "$0"; init_state "$1"; net_up', SCRIPTS / "lib.sh", self.state)
        with Path("/proc/thread-self/ns/net").open() as home:
            self.join()
            try:
                yield
            finally:
                assert ctypes.CDLL(None).setns(home.fileno(), 0) == 0

    def _enter(self):
        return ["nsenter", "-t", self.pid("net"), "-n"] if self.private else []

    def _call(self, command, text, environment):
        environment = self.environment | {name: str(value) for name, value in environment.items()}
        words = [str(word) for word in command]
        done = subprocess.run(words, input=text, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, f"{' '.join(words)}\n{done.stdout}{done.stderr}"
        return done.stdout

    def _relay(self, listener, address):
        self.join()
        with suppress(OSError):
            while True:
                threading.Thread(target=_join, args=(listener.accept()[0], address), daemon=True).start()


def _join(near, address):
    with near, suppress(OSError), socket.create_connection(address) as far, ThreadPoolExecutor(1) as pool:
        pool.submit(_copy, near, far)
        _copy(far, near)


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(2**16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


@dataclass
class Kubernetes:
    lab: Lab
    kubeconfig: Path
    """For clients in this process. Its context is the cluster's administrator."""
    server: str

    @property
    def pki(self):
        """Holds ca.crt, and serving.crt and serving.key, which are good for a webhook on loopback."""
        return self.lab.state / "pki"

    def kubectl(self, *arguments, input=None):
        return self.lab.run("kubectl", *arguments, input=input)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "-o", "json", *arguments))

    def apply(self, *manifests, namespace=None):
        """Each manifest is YAML text or a dictionary."""
        text = "\n---\n".join(
            manifest if isinstance(manifest, str) else json.dumps(manifest) for manifest in manifests
        )
        self.kubectl("apply", *(["-n", namespace] if namespace else []), "-f", "-", input=f"---\n{text}")

    def add_fake_nodes(self, *names, labels=None, **allocatable):
        size = {"cpu": "4", "memory": "16Gi", "pods": "110"} | allocatable
        node = {"apiVersion": "v1", "kind": "Node", "status": {"capacity": size, "allocatable": size}}
        for name in names:
            metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, **(labels or {})}}
            self.apply(node | {"metadata": metadata})
        eventually(lambda: "node.kubernetes.io/not-ready" not in self.kubectl("get", "-o", "json", "nodes"))


def kubernetes_without_pods(lab):
    """A real API server, on which nothing creates or runs a pod."""
    lab.script("k8s-up.sh", PORT=(port := free_ports(6)), CONTROLLERS="serviceaccount")
    return Kubernetes(lab, lab.state / "kubeconfig", f"https://127.0.0.1:{port}")


def kubernetes_with_fake_nodes(lab, nodes=3, **environment):
    """A real control plane on loopback. k8s-up.sh says what the environment can set."""
    port = free_ports(6)
    lab.script("k8s-up.sh", PORT=port, **environment)
    lab.start("fake-nodes", sys.executable, SCRIPTS / "fake_nodes.py", lab.state, port)
    cluster = Kubernetes(lab, lab.state / "kubeconfig", f"https://127.0.0.1:{port}")
    cluster.add_fake_nodes(*(f"fake-{number}" for number in range(nodes)))
    return cluster


def kubernetes_with_real_nodes(lab, nodes=1, images=(), **environment):
    """Kubelets and containerd on a private network, with localhost/busybox:1 and these image archives."""
    lab.script("k8s-node-up.sh", nodes, IMAGES=" ".join(map(str, images)), **environment)
    server, outside = f"https://127.0.0.1:{lab.forward(GATEWAY, 16443)}", lab.state / "kubeconfig-outside"
    outside.write_text((lab.state / "kubeconfig").read_text().replace(f"https://{GATEWAY}:16443", server))
    return Kubernetes(lab, outside, server)


@dataclass
class Swarm:
    lab: Lab

    def socket(self, node=1):
        """Node 1 is the manager."""
        return self.lab.state / f"node{node}.sock"

    def docker(self, *arguments, node=1, input=None):
        return self.lab.run("/usr/bin/docker", "-H", f"unix://{self.socket(node)}", *arguments, input=input)


def swarm(lab, nodes=1):
    """Engines on a private network, with localhost/busybox:1. Services need `--endpoint-mode dnsrr`."""
    lab.script("swarm-up.sh", nodes)
    return Swarm(lab)


def prometheus(lab, history=(), targets=(), flags=(), every="1s", jobs=()):
    """The URL of a Prometheus that holds these OpenMetrics files, and scrapes the targets and any kubelets.

    `jobs` are further scrape configurations. On a private network it also answers at GATEWAY:9090.
    """
    for file in history:
        backfill(lab, file)
    plain = {"job_name": "targets", "honor_labels": True, "static_configs": [{"targets": list(targets)}]}
    jobs = [plain, *jobs]
    if kubelets := len(list(lab.state.glob("node*/kubelet.yaml"))):
        jobs.append(_cadvisor_job(lab, kubelets))
    config = lab.state / "prometheus.yml"
    config.write_text(json.dumps({"global": {"scrape_interval": every}, "scrape_configs": jobs}))
    host, port = (GATEWAY, 9090) if lab.private else ("127.0.0.1", free_ports())
    lab.start(
        "prometheus",
        "prometheus",
        f"--config.file={config}",
        f"--web.listen-address={host}:{port}",
        f"--storage.tsdb.path={lab.state}/tsdb",
        "--storage.tsdb.retention.time=50y",  # the default would delete backfilled blocks
        *flags,
    )
    eventually(lambda: "Server is ready" in lab.log("prometheus"))
    return f"http://127.0.0.1:{lab.forward(host, port) if lab.private else port}"


def backfill(lab, file):
    """promtool rereads the file for every block, so long blocks are much quicker than the default 2 hours."""
    command = ("promtool", "tsdb", "create-blocks-from", "--max-block-duration=1000h", "--quiet")
    lab.run(*command, "openmetrics", file, lab.state / "tsdb")


def _cadvisor_job(lab, kubelets):
    """Static targets, since Debian's Prometheus has no Kubernetes discovery."""
    client = {"cert_file": f"{lab.state}/pki/admin.crt", "key_file": f"{lab.state}/pki/admin.key"}
    return {
        "job_name": "cadvisor",
        "scheme": "https",
        "metrics_path": "/metrics/cadvisor",
        "static_configs": [{"targets": [f"10.77.0.{11 + node}:10250" for node in range(kubelets)]}],
        "tls_config": client | {"insecure_skip_verify": True},
    }


def victoria_metrics(lab, history=()):
    """The URL of a VictoriaMetrics that holds these OpenMetrics files."""
    address = f"127.0.0.1:{free_ports()}"
    flags = (f"-httpListenAddr={address}", f"-storageDataPath={lab.state}/victoria", "-retentionPeriod=50y")
    lab.start("victoria-metrics", "victoria-metrics", *flags)
    with httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=120) as client:
        eventually(lambda: answers(f"http://{address}/health"))
        for file in history:
            client.post("/api/v1/import/prometheus", content=file.read_bytes()).raise_for_status()
        eventually(lambda: client.get("/internal/force_flush").is_success)
    return f"http://{address}"
