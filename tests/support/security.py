"""Logging in, and real clients that say how a login or a permission failed."""

import uuid
from contextlib import closing

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from kafka import KafkaConsumer, KafkaProducer

from mqhost.config.broker import STANDARD_AUTHORIZER
from mqhost.protocol.messages.sasl_authenticate import SaslAuthenticateRequest
from mqhost.protocol.messages.sasl_handshake import SaslHandshakeRequest
from tools.waiting import until
from tools.wire import Connection

AUTHORIZER = {"authorizer.class.name": STANDARD_AUTHORIZER}
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
# Fewer partitions to open, for clusters that only need to start.
SMALL = {"offsets.topic.num.partitions": 1, "transaction.state.log.num.partitions": 1}

_KAFKA_PYTHON_NAMES = {
    "bootstrap.servers": "bootstrap_servers",
    "security.protocol": "security_protocol",
    "ssl.ca.location": "ssl_cafile",
    "ssl.certificate.location": "ssl_certfile",
    "ssl.key.location": "ssl_keyfile",
    "sasl.mechanism": "sasl_mechanism",
    "sasl.username": "sasl_plain_username",
    "sasl.password": "sasl_plain_password",
}


def new_name():
    return f"n{uuid.uuid4().hex[:12]}"


def connect(cluster):
    return Connection(cluster.bootstrap_servers.split(",")[0])


def try_plain(connection, user, password, version=None):
    assert not connection.call(SaslHandshakeRequest(mechanism="PLAIN")).error_code
    return connection.call(SaslAuthenticateRequest(auth_bytes=f"\0{user}\0{password}".encode()), version)


def logged_in(cluster, user, password):
    connection = connect(cluster)
    assert not try_plain(connection, user, password).error_code
    return connection


def send(settings, topic, value=b"x"):
    """Write one record with confluent-kafka. Gives its offset, or the name of the first error."""
    outcomes = []

    def delivered(error, message):
        outcomes.append(error.name() if error else message.offset())

    def failed(error):
        # If the broker's certificate arrives before librdkafka's first call to OpenSSL has returned, the
        # library gives the same failure the code _TRANSPORT.
        outcomes.append("_SSL" if "certificate verify failed" in error.str() else error.name())

    producer = Producer(
        {
            **settings,
            "log_level": 0,
            "linger.ms": 0,
            "enable.sparse.connections": False,
            "error_cb": failed,
        }
    )
    producer.produce(topic, value, partition=0, on_delivery=delivered)

    def outcome():
        producer.poll(0.01)
        return outcomes

    first = until(outcome)[0]
    producer.purge()
    return first


def receive(settings, topic, group):
    """Read one record as a member of a group. Gives its value, or the name of the error."""
    quick = {"auto.offset.reset": "earliest", "fetch.wait.max.ms": 10, "enable.sparse.connections": False}
    with closing(Consumer({**settings, **quick, "group.id": group, "log_level": 0})) as consumer:
        consumer.subscribe([topic])
        try:
            message = until(lambda: consumer.poll(0.05), lambda message: message is not None)
        except KafkaException as error:
            return error.args[0].name()
        return message.error().name() if message.error() else message.value()


def echo_with_confluent_kafka(settings, topic, value):
    offset = send(settings, topic, value)
    quick = {"fetch.wait.max.ms": 10, "enable.sparse.connections": False, "enable.auto.commit": False}
    with closing(Consumer({**settings, **quick, "group.id": "unused"})) as consumer:
        consumer.assign([TopicPartition(topic, 0, offset)])
        return consumer.poll(30).value()


def echo_with_kafka_python(settings, topic, value):
    options = {_KAFKA_PYTHON_NAMES[name]: text for name, text in settings.items()}
    with closing(KafkaProducer(**options)) as producer:
        written = producer.send(topic, value, partition=0).get(30)
    with closing(KafkaConsumer(consumer_timeout_ms=30_000, fetch_max_wait_ms=10, **options)) as consumer:
        consumer.assign([written.topic_partition])
        consumer.seek(written.topic_partition, written.offset)
        return next(consumer).value


ECHOES = [echo_with_confluent_kafka, echo_with_kafka_python]
