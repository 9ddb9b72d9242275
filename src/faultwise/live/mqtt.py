"""Samples from an MQTT 5 broker, and replies to it, with no message lost or counted twice.

A sample is acknowledged only when it is in the state file and the broker has its reply. Until then
the broker sends it again after each break, and the watcher knows it by its receipt.
"""

import hashlib
import math
import socket
import ssl
import time
import zlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import orjson
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from faultwise.errors import FaultwiseError
from faultwise.files import PathLike
from faultwise.live.options import MOST_LINE_BYTES, read_address
from faultwise.live.topics import Topics
from faultwise.live.watcher import RECEIPTS_KEPT, Watcher

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_MOST_IN_BATCH = 200
_MOST_WAITING_BYTES, _BYTES_A_MESSAGE = 2**28, 2**11
_MOST_UNCONFIRMED = 20
_PUBLISH_HEADER = 10
_KEEPALIVE = 30
# A ping goes out between polls, and a broker may ask for one every second.
_POLL_SECONDS = 0.25
_TIMEOUT = 15.0
_FIRST_RETRY, _LONGEST_RETRY = 0.1, 10.0
_DURABLE_SESSION, _TRANSIENT_SESSION = 7 * 86_400, 3_600


@dataclass(frozen=True)
class Broker:
    host: str
    port: int
    tls: ssl.SSLContext | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def at(
        cls,
        address: str,
        password: str | None = None,
        authority: PathLike | None = None,
        certificate: PathLike | None = None,
        key: PathLike | None = None,
    ) -> "Broker":
        """`address` is mqtts://[user@]host[:port], or mqtt://... for no TLS."""
        form = "mqtts://HOST[:PORT], or mqtt://... for no TLS"
        url = read_address(address, "mqtt", _PORTS, form)
        if url.scheme == "mqtt" and (authority or certificate or key):
            raise FaultwiseError("certificates need TLS; write the broker as mqtts://HOST")
        tls = _verifying(authority, certificate, key) if url.scheme == "mqtts" else None
        return cls(url.host, url.port, tls, url.user, password)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def _verifying(
    authority: PathLike | None, certificate: PathLike | None, key: PathLike | None
) -> ssl.SSLContext:
    if key and not certificate:
        raise FaultwiseError("--key goes with --certificate; name both")
    reading = authority
    try:
        context = ssl.create_default_context(cafile=authority)
        if reading := certificate:
            context.load_cert_chain(reading, key)
    except OSError as error:
        raise FaultwiseError(
            f"{reading}: cannot be used: {error.strerror}; name a PEM file"
        ) from None
    return context


def serve_mqtt(watcher: Watcher, broker: Broker, topics: Topics) -> None:
    """Answer samples until interrupted. Only the first connection may fail for good."""
    session = _Session(
        broker, topics, watcher.identity, watcher.is_durable, watcher.reporter.complain
    )
    reply_topic = lru_cache(2**14)(topics.reply_topic)
    try:
        session.open()
        session.check_resumed(watcher.had_session())
        while True:
            messages = session.receive()
            replies = watcher.take(
                [bytes(message.payload) for message, _ in messages],
                [topics.asset_of(message.topic) for message, _ in messages],
                [(_receipt(message), message.dup) for message, _ in messages],
            )
            session.send([(reply_topic(asset), orjson.dumps(reply)) for asset, reply in replies])
            watcher.delivered()
            session.acknowledge(messages)
            watcher.check_fed()
    finally:
        session.close()


def _receipt(message: MQTTMessage) -> int:
    """A broker resends a message under the same packet number."""
    return message.mid << 32 | zlib.crc32(message.payload, zlib.crc32(message.topic.encode()))


def _size(message: MQTTMessage) -> int:
    return _BYTES_A_MESSAGE + len(message.topic) + len(message.payload)


class _Session:
    """A session with a broker, which reconnects by itself. It runs in the caller's thread."""

    def __init__(
        self,
        broker: Broker,
        topics: Topics,
        identity: str,
        is_durable: bool,
        complain: Callable[[str], object],
    ) -> None:
        self._broker, self._topics, self._complain = broker, topics, complain
        self._is_durable, self._is_ready = is_durable, False
        self._inbox = deque[tuple[MQTTMessage, int]]()
        """Each message, with the number of the connection that brought it."""
        self._waiting_bytes = self._connections = self._unconfirmed = 0
        self._most_unconfirmed, self._largest_packet = _MOST_UNCONFIRMED, math.inf
        self._refusal: str | None = None
        self._has_session: bool | None = None
        """Whether the broker still had the session, by its first answer after a break."""
        self._disconnect_reason = ""
        self._expiry = _DURABLE_SESSION if is_durable else _TRANSIENT_SESSION
        self._told: set[str] = set()
        # A session keeps its subscriptions, so another filter needs another session.
        name = hashlib.sha256(f"{identity} {topics.samples}".encode()).hexdigest()[:14]
        client = self._client = Client(
            CallbackAPIVersion.VERSION2,
            f"faultwise{name}",
            protocol=MQTTProtocolVersion.MQTTv5,
            manual_ack=True,
        )
        client.on_socket_open, client.on_connect = self._on_socket_open, self._on_connect
        client.on_subscribe, client.on_publish = self._on_subscribe, self._on_publish
        client.on_message, client.on_disconnect = self._on_message, self._on_disconnect
        if broker.tls:
            client.tls_set_context(broker.tls)
        if broker.user:
            client.username_pw_set(broker.user, broker.password)

    def open(self) -> None:
        if problem := self._connect():
            raise FaultwiseError(f"{self._broker}: {problem}")
        self._complain(f"{self._broker}: listening to {self._topics.samples}")

    def check_resumed(self, is_expected: bool) -> None:
        if is_expected and not self._has_session:
            self._complain(
                f"{self._broker}: the broker has lost the session, and with it any samples that "
                "were published meanwhile; turn on its persistence, and check its session expiry"
            )

    def receive(self) -> list[tuple[MQTTMessage, int]]:
        """Wait for a message, and take with it those that have come already."""
        while not self._inbox:
            self._poll()
        count = 0
        while count < len(self._inbox) < _MOST_IN_BATCH:
            count = len(self._inbox)
            self._client.loop(0.0)
        batch = [self._inbox.popleft() for _ in range(min(len(self._inbox), _MOST_IN_BATCH))]
        self._waiting_bytes -= sum(_size(message) for message, _ in batch)
        return batch

    def send(self, replies: list[tuple[str, bytes]]) -> None:
        """Publish, and wait until the broker has them. paho resends them after a break."""
        for topic, payload in replies:
            if len(topic.encode()) + len(payload) + _PUBLISH_HEADER > self._largest_packet:
                self._report_once(
                    f"replies over its limit of {self._largest_packet:,} bytes are lost"
                )
                continue
            while self._unconfirmed >= self._most_unconfirmed:
                self._poll()
            self._unconfirmed += 1
            self._client.publish(topic, payload, qos=1)
        while self._unconfirmed:
            self._poll()

    def acknowledge(self, messages: list[tuple[MQTTMessage, int]]) -> None:
        for message, connection in messages:
            # After a break, the same packet number may stand for another message.
            if connection == self._connections:
                self._client.ack(message.mid, message.qos)

    def close(self) -> None:
        """Without a state file nobody will resume the session, so the broker may drop it."""
        properties = Properties(PacketTypes.DISCONNECT)
        if not self._is_durable:
            properties.SessionExpiryInterval = 0
        self._client.disconnect(properties=properties)

    def _poll(self) -> None:
        if not self._client.loop(_POLL_SECONDS):
            return
        self._complain(
            f"{self._broker}: the connection is lost{self._disconnect_reason}; trying again"
        )
        delay, told, self._has_session = _FIRST_RETRY, None, None
        time.sleep(delay)
        while problem := self._connect():
            if problem != told:
                self._complain(f"{self._broker}: {(told := problem)}")
            time.sleep(delay := min(2 * delay, _LONGEST_RETRY))
        self._complain(f"{self._broker}: connected again")
        self.check_resumed(is_expected=True)

    def _connect(self) -> str | None:
        """Connect and subscribe, or else say why not."""
        self._connections, self._is_ready, self._refusal = self._connections + 1, False, None
        self._disconnect_reason = ""
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval = self._expiry
        properties.ReceiveMaximum = RECEIPTS_KEPT // 4
        properties.MaximumPacketSize = 2 * MOST_LINE_BYTES
        broker, deadline = self._broker, time.monotonic() + _TIMEOUT
        try:
            self._client.connect(
                broker.host, broker.port, _KEEPALIVE, clean_start=False, properties=properties
            )
        except ssl.SSLCertVerificationError as error:
            return (
                f"the broker's certificate is not trusted: {error.verify_message.rstrip('.')}; "
                "check the host name, or name its authority with --ca"
            )
        except OSError as error:
            return f"cannot connect: {error.strerror or error}; check the address and the scheme"
        while not (self._is_ready or self._refusal):
            if self._client.loop(0.5) or time.monotonic() > deadline:
                return self._refusal or (
                    "no answer in MQTT 5; check the scheme, the port and the client certificate"
                )
        return self._refusal

    @staticmethod
    def _on_socket_open(_: Client, __: Any, opened: Any) -> None:
        opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: Any, limits: Any) -> None:
        if reason.is_failure:
            self._refusal = f"the broker refuses: {reason}; check the user and the password"
            return
        # A broker hangs up on a client that passes these limits, and paho leaves them to us.
        if getattr(limits, "MaximumQoS", 1) < 1:
            self._refusal = "the broker offers no QoS 1, so samples could be lost; allow it there"
            return
        if self._has_session is None:
            self._has_session = flags.session_present
        if (expiry := getattr(limits, "SessionExpiryInterval", self._expiry)) < self._expiry:
            self._report_once(
                f"the broker keeps a session for {expiry:,} s, not {self._expiry:,} s; "
                "a longer break loses samples"
            )
        self._most_unconfirmed = min(getattr(limits, "ReceiveMaximum", 2**16), _MOST_UNCONFIRMED)
        self._largest_packet = getattr(limits, "MaximumPacketSize", math.inf)
        # A retained message is an old sample, or an old reset, and would come at every connection.
        options = SubscribeOptions(
            qos=1, noLocal=True, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND
        )
        client.subscribe(self._topics.samples, options=options)

    def _on_subscribe(self, _: Client, __: Any, ___: int, reasons: Any, ____: Any) -> None:
        if reasons[0].is_failure:
            self._refusal = f"the broker refuses {self._topics.samples}: {reasons[0]}"
        elif reasons[0].value < 1:
            self._refusal = (
                f"the broker grants only QoS 0 on {self._topics.samples}, so samples could be "
                "lost; allow QoS 1 there"
            )
        self._is_ready = True

    def _on_disconnect(self, _: Client, __: Any, flags: Any, reason: Any, ___: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self._disconnect_reason = f" ({reason})"

    def _on_publish(self, _: Client, __: Any, ___: int, reason: Any, ____: Any) -> None:
        self._unconfirmed -= 1
        if reason.is_failure:
            self._report_once(f"the broker refuses replies: {reason}")

    def _on_message(self, _: Client, __: Any, message: MQTTMessage) -> None:
        # A broker holds back while messages are unacknowledged, which those of QoS 0 never are.
        if message.qos == 0 and self._waiting_bytes > _MOST_WAITING_BYTES:
            self._report_once("samples come too fast, and some are lost; publish them with QoS 1")
            return
        self._waiting_bytes += _size(message)
        self._inbox.append((message, self._connections))

    def _report_once(self, problem: str) -> None:
        if problem not in self._told:
            self._told.add(problem)
            self._complain(f"{self._broker}: {problem}")
