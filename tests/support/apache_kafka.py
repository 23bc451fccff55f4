"""A node of Apache Kafka on loopback, run from its own jars."""

import fcntl
import hashlib
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

POM = Path(__file__).parents[1] / "pom.xml"


def can_run():
    return bool(shutil.which("java") and shutil.which("mvn"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def jars():
    """The folder of Kafka's jars, which Maven fetches on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wastewatch-tests"
    folder = cache / hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            fetch = ["mvn", "-q", "-B", "-f", POM, "dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            subprocess.run(fetch, check=True)
            partial.rename(folder)
    return folder


def java_command(main_class, *arguments, classes=None, heap="1g"):
    """The command line that runs a class from those jars, with a folder of further classes."""
    path = f"{jars()}/*" + (f":{classes}" if classes else "")
    options = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
    return ["java", f"-Xmx{heap}", *options, "-cp", path, main_class, *map(str, arguments)]


class ApacheKafka:
    """Use as a context manager. `stop` and `start` restart it with its data.

    It is alone, unless `voters` has the controller's port of each node of its cluster.
    """

    def __init__(self, folder, listeners=(), properties=None, classes=None, node=1, voters=None, heap="1g"):
        self.folder, self._classes, self._heap = Path(folder), classes, heap
        voters = voters or {node: free_port()}
        self.port, controller = free_port(), voters[node]
        self.address = f"127.0.0.1:{self.port}"
        self.process = None
        advertised = ",".join([f"PLAINTEXT://{self.address}", *listeners])
        settings = {
            "process.roles": "broker,controller",
            "node.id": node,
            "controller.quorum.voters": ",".join(f"{number}@127.0.0.1:{port}" for number, port in voters.items()),
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{advertised},CONTROLLER://127.0.0.1:{controller}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.index.size.max.bytes": 100_000,
            **(properties or {}),
        }
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config = self.folder / "server.properties"
        self.config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

    def __enter__(self):
        words = ("format", "-t", "d2FzdGV3YXRjaC10ZXN0cw", "-c", self.config)
        command = java_command("kafka.tools.StorageTool", *words, classes=self._classes)
        subprocess.run(command, check=True, capture_output=True)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        log = self.folder / "broker.log"
        command = java_command("kafka.Kafka", self.config, classes=self._classes, heap=self._heap)
        with log.open("a") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"Apache Kafka did not start:\n{log.read_text()[-3000:]}")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def bytes_of(self, topic):
        """Of its records on disk."""
        return sum(segment.stat().st_size for segment in self.folder.glob(f"data/{topic}-[0-9]*/*.log"))
