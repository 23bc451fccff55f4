"""Three nodes of Apache Kafka on loopback. Every topic has three replicas, of which two must be in sync."""

from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.apache_kafka import ApacheKafka, free_port
from tests.support.processes import wait_for

_REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "log.cleaner.dedupe.buffer.size": 16_000_000,
}


class KafkaCluster:
    """Use as a context manager. Each of `nodes`, by its id, is a broker and a controller."""

    def __init__(self, folder):
        voters = {number: free_port() for number in (1, 2, 3)}
        self.nodes = {
            number: ApacheKafka(
                folder / f"node-{number}", properties=_REPLICATED, node=number, voters=voters, heap="320m"
            )
            for number in voters
        }
        self.address = ",".join(node.address for node in self.nodes.values())

    def __enter__(self):
        try:
            # No node listens before two have made a quorum.
            with ThreadPoolExecutor(len(self.nodes)) as threads:
                list(threads.map(ApacheKafka.__enter__, self.nodes.values()))
            self._admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
            self._wait(lambda cluster: len(cluster.brokers) == len(self.nodes), "all brokers to join")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes.values():
            if node.process:
                node.stop()

    def leader_of(self, topic):
        """Of its first partition."""
        return self._wait(lambda cluster: max(cluster.topics[topic].partitions[0].leader, 0), f"a leader of {topic}")

    def wait_for_leaders_without(self, lost):
        others = self.nodes.keys() - {lost}
        self._wait(lambda cluster: all(each.leader in others for each in _partitions(cluster)), "new leaders")

    def wait_until_in_sync(self):
        self._wait(lambda cluster: all(len(each.isrs) == len(self.nodes) for each in _partitions(cluster)), "replicas")

    def _wait(self, condition, what):
        def holds():
            try:
                return condition(self._admin.list_topics(timeout=5))
            except KafkaException:
                return None

        return wait_for(holds, 300, what)


def _partitions(cluster):
    return [partition for topic in cluster.topics.values() for partition in topic.partitions.values()]
