"""Against a real Mosquitto, which each test starts on loopback."""

import getpass
import json
import os
import queue
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from faultwise import FaultwiseError
from faultwise.cli import main
from faultwise.live.topics import Topics

paho = pytest.importorskip("paho.mqtt.client")
PATIENCE = 60


class Mosquitto:
    def __init__(self, folder):
        self.program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        if not self.program:
            pytest.skip("no mosquitto")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.folder, self.process = folder, None
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def start(self, settings="allow_anonymous true"):
        file = self.folder / "mosquitto.conf"
        file.write_text(
            f"user {getpass.getuser()}\npersistence true\npersistence_location {self.folder}/\n"
            f"set_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{settings}\n"
        )
        self.process = subprocess.Popen([self.program, "-c", file], stderr=subprocess.DEVNULL)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self.port)):
                    return
            time.sleep(0.02)
        pytest.fail("mosquitto did not start")

    def stop(self):
        if self.process:
            self.process.terminate()
            self.process.wait()


class Plant:
    """Publishes samples and collects the replies, in a session that outlasts the broker."""

    def __init__(self, port):
        self.heard, self.subscriptions = queue.Queue(), queue.Queue()
        client = self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, "plant", False)
        client.on_connect = lambda *_: client.subscribe("faultwise/diagnoses/#", 1)
        client.on_subscribe = lambda *_: self.subscriptions.put(True)
        client.on_message = lambda _, __, m: self.heard.put((m.topic, json.loads(m.payload)))
        client.reconnect_delay_set(0.1, 0.2)
        client.connect("127.0.0.1", port)
        client.loop_start()
        self.wait_until_subscribed()

    def wait_until_subscribed(self):
        self.subscriptions.get(timeout=PATIENCE)

    def leave(self):
        self.client.disconnect()
        self.client.loop_stop()

    def publish(self, samples):
        for sample in map(dict, samples):
            topic = f"faultwise/samples/{sample.pop('asset')}"
            sent = self.client.publish(topic, json.dumps(sample), 1)
        sent.wait_for_publish(PATIENCE)

    def replies_until(self, last):
        replies = []
        while not replies or replies[-1] != last:
            topic, reply = self.heard.get(timeout=PATIENCE)
            assert topic == f"faultwise/diagnoses/{reply['asset']}"
            replies.append(reply)
        return replies


@pytest.fixture
def broker(tmp_path):
    broker = Mosquitto(tmp_path)
    yield broker
    broker.stop()


@pytest.fixture
def plant(broker):
    broker.start()
    plant = Plant(broker.port)
    yield plant
    plant.leave()


def wait_for(process, words):
    said = []
    for line in process.stderr:
        said.append(line)
        if words.encode() in line:
            return
    pytest.fail(f"never said {words!r}, but {said}")


def test_a_broker_restart_and_kill_9_change_no_reply(
    broker, plant, start, two_assets, watch, tmp_path
):
    # With no time and no number, only the broker's own receipts tell a redelivery.
    samples = [{key: value for key, value in s.items() if key != "time"} for s in two_assets]
    # A blank sample, so that the last reply is like no other.
    samples[-1] = dict.fromkeys(samples[-1]) | {"asset": samples[-1]["asset"]}
    expected = watch(samples).replies
    words = ("--mqtt", broker.url, "--state", tmp_path / "state")
    first = start(*words)
    wait_for(first, "listening")
    plant.publish(samples[:200])
    broker.stop()
    broker.start()
    wait_for(first, "connected again")
    plant.wait_until_subscribed()
    plant.publish(samples[200:400])
    first.kill()
    first.wait()
    plant.publish(samples[400:])
    second = start(*words)
    replies = plant.replies_until(expected[-1])
    second.terminate()
    assert second.wait() == 0
    assert b"lost the session" not in second.stderr.read()

    def distinct(replies):
        return {json.dumps(reply, sort_keys=True) for reply in replies}

    assert distinct(replies) == distinct(expected)
    resumed, uninterrupted = watch([], state=tmp_path / "state").watcher, watch(samples).watcher
    for name, asset in uninterrupted.assets.items():
        assert resumed.assets[name].samples == 300
        assert resumed.assets[name].belief.probabilities() == asset.belief.probabilities()


def test_a_broker_that_forgets_the_session_is_subscribed_to_again_without_retained_samples(
    broker, plant, start, two_assets, watch
):
    expected = watch(two_assets[:40]).replies
    retained = json.dumps(two_assets[-2])
    plant.client.publish("faultwise/samples/a", retained, 1, retain=True).wait_for_publish()
    process = start("--mqtt", broker.url)
    wait_for(process, "listening")
    plant.publish(two_assets[:20])
    assert plant.replies_until(expected[19]) == expected[:20]
    broker.process.kill()
    broker.process.wait()
    broker.start()
    wait_for(process, "the broker has lost the session")
    plant.wait_until_subscribed()
    plant.client.publish("faultwise/samples/a", b"\xff", 1)
    plant.publish(two_assets[:40])
    assert plant.replies_until(expected[-1])[-20:] == expected[20:]
    wait_for(process, "a message from 'a': not JSON")


def test_a_session_that_was_lost_between_runs_is_reported(broker, start, tmp_path):
    words = ("--mqtt", broker.url, "--state", tmp_path / "state")
    for is_reported in (False, True):
        broker.start("allow_anonymous true\npersistence false")
        process = start(*words)
        wait_for(process, "listening")
        broker.stop()
        assert (b"lost the session" in process.stderr.readline()) == is_reported
        process.kill()
        process.wait()


def test_one_value_to_a_topic_gives_the_replies_of_whole_samples(
    broker, plant, start, samples, watch
):
    samples = [{key: s[key] for key in list(s)[1:]} for s in samples[:30]]
    process = start("--mqtt", broker.url, "--subscribe", "plant/#")
    wait_for(process, "listening")
    for sample in samples:
        for tag, value in sample.items():
            plant.client.publish(f"plant/p1/{tag}", value, 1)
    expected = watch([sample | {"asset": "p1"} for sample in samples]).replies
    assert [plant.heard.get(timeout=PATIENCE)[1] for _ in samples] == expected


def test_a_brokers_keep_alive_is_followed_its_expiry_reported_and_its_qos_0_refused(
    model_file, monkeypatch, capsys
):
    """A scripted broker, since Mosquitto does not offer these terms."""
    monkeypatch.setattr("faultwise.live.mqtt._KEEPALIVE", 60_000)
    monkeypatch.setattr("faultwise.live.mqtt._TIMEOUT", PATIENCE)
    terms = paho.Properties(paho.PacketTypes.CONNACK)
    terms.SessionExpiryInterval, terms.ServerKeepAlive = 60, 3

    def answer(listener):
        with listener.accept()[0] as link, link.makefile("rb") as incoming:

            def packet():
                kind, size = incoming.read(2)
                return kind >> 4, incoming.read(size)

            packet()
            link.sendall(bytes([0x20, 2 + len(terms.pack()), 0, 0]) + terms.pack())
            (_, subscription), (kind, _) = packet(), packet()
            # SUBACK with the subscription's number, no properties and QoS 0.
            link.sendall(bytes([0x90, 4, *subscription[:2], 0, 0]))
            incoming.read(1)
            return kind

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(PATIENCE)
        after_subscription = pool.submit(answer, listener)
        url = f"mqtt://127.0.0.1:{listener.getsockname()[1]}"
        assert main(["watch", str(model_file), "--mqtt", url]) == 1
    assert after_subscription.result() == paho.PacketTypes.PINGREQ
    expiry, refusal = capsys.readouterr().err.splitlines()
    assert "keeps a session for 60 s, not 3,600 s" in expiry
    assert "grants only QoS 0" in refusal


def test_a_brokers_limits_on_packets_are_kept(broker, start, two_assets, watch):
    broker.start("allow_anonymous true\nmax_inflight_messages 2\nmax_packet_size 330")
    plant, process = Plant(broker.port), start("--mqtt", broker.url)
    wait_for(process, "listening")
    plant.client.publish("faultwise/samples/" + "x" * 150, '{"flow": 1}', 1).wait_for_publish()
    for sample in two_assets[:60]:
        plant.publish([sample])
    expected = watch(two_assets[:60]).replies
    assert plant.replies_until(expected[-1]) == expected
    plant.leave()
    process.terminate()
    said = process.stderr.read().decode()
    assert "limit of 330 bytes" in said
    assert "connection is lost" not in said


def test_a_broker_without_qos_1_is_refused(broker, model_file, capsys):
    broker.start("allow_anonymous true\nmax_qos 0")
    assert main(["watch", str(model_file), "--mqtt", broker.url]) == 1
    assert "offers no QoS 1" in capsys.readouterr().err


def test_tls_is_verified_and_the_password_is_checked(broker, start, model_file, tmp_path, capsys):
    if not (shutil.which("openssl") and shutil.which("mosquitto_passwd")):
        pytest.skip("no openssl or mosquitto_passwd")
    for command in (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
        " -subj /CN=broker -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem",
        "mosquitto_passwd -b -c users watcher sesame",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    certificate, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    broker.start(
        f"certfile {certificate}\nkeyfile {key}\ncafile {certificate}\nrequire_certificate true\n"
        f"password_file {tmp_path}/users"
    )
    url = f"mqtts://watcher@127.0.0.1:{broker.port}"
    trusting = ["--ca", certificate, "--certificate", certificate, "--key", key]
    (tmp_path / "wrong").write_text("barley\n")
    for words, cause in (
        ([url], "certificate is not trusted"),
        ([url.replace("127.0.0.1", "localhost"), *trusting], "Hostname mismatch"),
        ([url, *trusting, "--password-file", str(tmp_path / "wrong")], "check the user"),
        ([url, "--ca", certificate], "check the"),
        ([broker.url], "check the scheme"),
    ):
        assert main(["watch", str(model_file), "--mqtt", *words]) == 1
        assert cause in capsys.readouterr().err
    environment = os.environ | {"FAULTWISE_MQTT_PASSWORD": "sesame"}
    wait_for(start("--mqtt", url, *trusting, env=environment), "listening")


@pytest.mark.parametrize(
    ("address", "options", "cause"),
    [
        ("127.0.0.1", {}, "must be mqtts://"),
        ("mqtt://127.0.0.1:port", {}, "must be mqtts://"),
        ("mqtts://me:secret@127.0.0.1", {}, "FAULTWISE_MQTT_PASSWORD"),
        ("mqtt://127.0.0.1", {"authority": "ca.pem"}, "need TLS"),
        ("mqtts://127.0.0.1", {"authority": "absent.pem"}, "absent.pem: cannot be used"),
    ],
)
def test_a_bad_address_is_refused_without_showing_a_password(address, options, cause):
    from faultwise.live.mqtt import Broker

    with pytest.raises(FaultwiseError, match=cause) as refusal:
        Broker.at(address, **options)
    assert "secret" not in str(refusal.value)


def test_a_name_fills_one_level_of_a_topic_and_no_two_share_it():
    names = [
        "",
        "_",
        "%5F",
        "a/b",
        "a%2Fb",
        "#",
        "+",
        "$SYS",
        "\0",
        "\x9b",
        "\uffff",
        "{asset}",
        "é 1",
    ]
    topics = [Topics("in", "{asset}/out").reply_topic(name) for name in names]
    assert len(set(topics)) == len(names)
    assert topics[-1] == "é 1/out"
    for topic in topics:
        assert topic.count("/") == 1
        assert topic.isprintable()
        assert not set(topic) & set("+#$")


def test_the_wildcards_of_the_filter_name_the_asset():
    assert Topics("site/+/+/data").asset_of("site/north/p1/data") == "north/p1"
    assert Topics("site/#").asset_of("site/north/p1") == "north/p1"
    assert Topics("site/data").asset_of("site/data") is None


@pytest.mark.parametrize(
    ("samples", "replies"),
    [
        ("a/#/b", "out"),
        ("a+", "out"),
        ("in", "out/+"),
        ("#", "out"),
        ("a/+", "a/{asset}"),
        ("$share/g/a", "b"),
        ("in", "out\n"),
        ("in\udcff", "out"),
    ],
)
def test_topics_that_cannot_work_are_refused(samples, replies):
    with pytest.raises(FaultwiseError):
        Topics(samples, replies)
