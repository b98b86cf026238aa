"""A Kafka broker on loopback: the one in librdkafka, which speaks the real protocol and can be taken down."""

import ctypes
import json

import confluent_kafka

_library = ctypes.CDLL(confluent_kafka.cimpl.__file__)
_library.rd_kafka_new.restype = _library.rd_kafka_mock_cluster_new.restype = ctypes.c_void_p
_library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p


class Broker:
    """It holds the topic `orders`, and keeps about the last 5 MB of each partition."""

    def __init__(self, partitions=3):
        self._owner = ctypes.c_void_p(_library.rd_kafka_new(0, None, ctypes.create_string_buffer(512), 512))
        self._cluster = ctypes.c_void_p(_library.rd_kafka_mock_cluster_new(self._owner, 1))
        _library.rd_kafka_mock_topic_create(self._cluster, b"orders", partitions, 1)
        self.address = _library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self.settings = {"servers": self.address, "topic": "orders"}
        options = {"bootstrap.servers": self.address, "enable.idempotence": True, "log_level": 0}
        self._producer = confluent_kafka.Producer(options)

    def send(self, messages, **where):
        """Send rows as JSON, and anything else as it is. It returns once the broker has them."""
        for message in messages:
            value = json.dumps(message) if isinstance(message, dict) else message
            self._producer.produce("orders", value, **where)
        assert self._producer.flush(60) == 0

    def stop(self):
        _library.rd_kafka_mock_broker_set_down(self._cluster, 1)

    def start(self):
        _library.rd_kafka_mock_broker_set_up(self._cluster, 1)

    def allow_leaderless(self):
        """With later versions of Fetch, the broker crashes when asked for a partition that has no leader.

        Call it before a consumer connects. librdkafka 2.6's broker serves nothing under this limit.
        """
        _library.rd_kafka_mock_set_apiversion(self._cluster, 1, 0, 11)

    def lead(self, partition, broker):
        """Make broker 1 a partition's leader, or with -1 leave it without one."""
        _library.rd_kafka_mock_partition_set_leader(self._cluster, b"orders", partition, broker)

    def refuse_reading(self, times):
        """Answer so many fetches as if the right to read the topic had been revoked."""
        fetch, unauthorized = 1, confluent_kafka.KafkaError.TOPIC_AUTHORIZATION_FAILED
        _library.rd_kafka_mock_clear_request_errors(self._cluster, fetch)
        errors = (ctypes.c_int * times)(*[unauthorized] * times)
        _library.rd_kafka_mock_push_request_errors_array(self._cluster, fetch, ctypes.c_size_t(times), errors)

    def close(self):
        del self._producer
        _library.rd_kafka_mock_cluster_destroy(self._cluster)
        _library.rd_kafka_destroy(self._owner)
