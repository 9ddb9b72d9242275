"""Against asyncua's own server, which each test starts on loopback."""

import asyncio
import json
import os
import queue
import socket
import threading
from collections import defaultdict
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from itertools import pairwise

import polars as pl
import pytest

import faultwise as fw
from faultwise.cli import main
from faultwise.live import Watcher

asyncua = pytest.importorskip("asyncua")
from asyncua import ua  # noqa: E402
from asyncua.common.structures104 import new_enum  # noqa: E402
from asyncua.crypto import cert_gen, permission_rules, validator  # noqa: E402
from cryptography import x509  # noqa: E402
from cryptography.hazmat.primitives.serialization import Encoding  # noqa: E402

from faultwise.live.opcua.security import Server  # noqa: E402
from faultwise.live.opcua.serving import Changes  # noqa: E402
from faultwise.live.opcua.session import Session  # noqa: E402

PATIENCE = 120
BAD = object()
POLICY = ua.SecurityPolicyType
ENCRYPTED = (POLICY.Basic256Sha256_SignAndEncrypt,)
NAMESPACE = "urn:example:plant"


def make_certificate(folder, name, issuer=None):
    """Gives the files of a certificate and its key, and the two themselves."""
    key = cert_gen.generate_private_key()
    names = [x509.UniformResourceIdentifier(f"urn:{name}"), x509.IPAddress(ip_address("127.0.0.1"))]
    uses = [x509.OID_SERVER_AUTH, x509.OID_CLIENT_AUTH] * (name != "authority")
    if issuer:
        request = cert_gen.generate_app_certificate_signing_request(key, name, {}, names, uses)
        certificate = cert_gen.sign_certificate_request(request, *issuer[2:])
    else:
        certificate = cert_gen.generate_self_signed_app_certificate(key, name, {}, names, uses)
    (folder / f"{name}.der").write_bytes(certificate.public_bytes(Encoding.DER))
    (folder / f"{name}.pem").write_bytes(cert_gen.dump_private_key_as_pem(key))
    return folder / f"{name}.der", folder / f"{name}.pem", certificate, key


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    made = {name: make_certificate(folder, name) for name in ("authority", "other")}
    return made | {"server": make_certificate(folder, "server", made["authority"])}


class Users:
    def get_user(self, _, username=None, password=None, certificate=None):
        if (username, password) == ("watcher", "sesame"):
            return permission_rules.User(role=permission_rules.UserRole.User)
        return None


class Plant:
    """A server in a thread. Each of its machines has a variable for each key of a sample."""

    def __init__(self, certificates):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.url = f"opc.tcp://127.0.0.1:{probe.getsockname()[1]}"
        self.certificates, self.server, self.requests = certificates, None, set()
        self.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self.loop = self.runner.get_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()

    def call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop).result(PATIENCE)

    def start(self, machines, policies=ENCRYPTED, identity="server", users=None, namespaces=()):
        async def run():
            server = self.server = asyncua.Server(user_manager=users)
            await server.init()
            await server.set_application_uri(f"urn:{identity}")
            server.set_endpoint(self.url)
            server.set_security_policy(list(policies), permission_ruleset=self)
            await server.load_certificate(self.certificates[identity][0])
            await server.load_private_key(self.certificates[identity][1])
            for uri in (*namespaces, NAMESPACE):
                self.index = await server.register_namespace(uri)
            for machine, sample in machines.items():
                parent = await server.nodes.objects.add_object(self.index, machine)
                for key, cell in list(sample.items())[1:]:
                    node = ua.NodeId(f"{machine}.{key}", self.index)
                    name = ua.QualifiedName(key, self.index)
                    await parent.add_variable_with_id(node, name, ua.Variant.from_python(cell))
                await self.writing([sample], machine)
            await server.start()

        self.call(run())

    def check_validity(self, user, request, body):
        self.requests.add(ua.ObjectIdNames[request.Identifier].partition("Request")[0])
        return True

    async def writing(self, samples, machine, status=0):
        for sample in samples:
            moment = datetime.fromisoformat(sample["time"]).replace(tzinfo=UTC)
            for key, cell in list(sample.items())[1:]:
                code = ua.StatusCode(ua.StatusCodes.BadSensorFailure if cell is BAD else status)
                variant = ua.Variant.from_python(0.0 if cell is BAD else cell)
                value = ua.DataValue(variant, StatusCode=code, SourceTimestamp=moment)
                node = ua.NodeId(f"{machine}.{key}", self.index)
                await self.server.write_attribute_value(node, value)
            await asyncio.sleep(0)

    def write(self, samples, machine="Pump", status=0):
        self.call(self.writing(samples, machine, status))

    def node(self, key):
        return self.server.get_node(ua.NodeId(f"Pump.{key}", self.index))

    def describe(self, key, properties):
        for name, value in properties.items():
            fields = ua.NodeId(0, self.index), ua.QualifiedName(name), ua.Variant.from_python(value)
            self.call(self.node(key).add_property_with_id(*fields))

    def stop(self):
        async def run(server):
            # asyncua stops listening last, so a client could connect again to a dying server.
            server.bserver._server.close()
            await server.stop()

        if server := self.server:
            self.server = None
            self.call(run(server))


@pytest.fixture
def plant(certificates, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.delenv("FAULTWISE_OPCUA_PASSWORD", raising=False)
    plant = Plant(certificates)
    yield plant
    plant.stop()
    plant.loop.call_soon_threadsafe(plant.loop.stop)
    plant.thread.join()
    plant.runner.close()


class Watch:
    """The command, with its two outputs read as they come."""

    def __init__(self, process):
        self.process, self.said, self.out, self.err = process, [], queue.Queue(), queue.Queue()
        for pair in ((process.stdout, self.out), (process.stderr, self.err)):
            threading.Thread(target=self.read, args=pair, daemon=True).start()
        self.wait_for("listening")

    @staticmethod
    def read(stream, lines):
        with os.fdopen(os.dup(stream.fileno()), encoding="utf-8") as own:
            for line in own:
                lines.put(line)
        lines.put(None)

    def wait_for(self, words):
        while line := self.err.get(timeout=PATIENCE):
            self.said.append(line)
            if words in line:
                return
        pytest.fail(f"never said {words!r}, but {self.said}")

    def replies(self, count):
        return [json.loads(self.out.get(timeout=PATIENCE)) for _ in range(count)]

    def stop(self):
        """Gives all that it said."""
        self.process.terminate()
        assert self.process.wait() == 0
        assert self.out.get(timeout=PATIENCE) is None
        return [*self.said, *iter(self.err.get, None)]


@pytest.fixture
def follow(plant, start):
    return lambda *words, **options: Watch(start("--opcua", plant.url, *words, **options))


@pytest.fixture
def refusal(model_file, capsys):
    def run(url, *words):
        assert main(["watch", str(model_file), "--opcua", url, *map(str, words)]) == 1
        return capsys.readouterr().err.splitlines()[-1]

    return run


def test_replies_equal_diagnose_and_the_server_is_only_read(
    plant, follow, model, samples, verdicts, tmp_path
):
    samples = [s for n, s in enumerate(samples) if n % 40 < 36]
    sent = [s | {"head": BAD} if 50 < n < 60 else s for n, s in enumerate(samples)]
    plant.start({"Pump": sent[0]}, policies=(POLICY.NoSecurity, *ENCRYPTED))
    watch = follow()
    plant.write(sent[1:])
    replies = watch.replies(len(sent))
    log = pl.DataFrame([s | {"head": None} if s["head"] is BAD else s for s in sent])
    assert verdicts(replies) == verdicts(model.diagnose(log))
    assert [reply["time"] for reply in replies] == [f"{s['time']}+00:00" for s in sent]
    modes = {
        link.processor._connection.security_policy.Mode for link in plant.server.bserver.clients
    }
    assert modes == {ua.MessageSecurityMode.SignAndEncrypt}
    first, second = watch.stop()
    assert "the only one trusted from now on" in first
    assert second.endswith("listening to 5 variables\n")
    reading = {"Read", "Browse", "CreateSubscription", "CreateMonitoredItems", "Publish"}
    assert reading <= plant.requests <= {*reading, "CloseSession", "CloseSecureChannel"}
    assert not (tmp_path / "settings/faultwise/opcua/client.pem").stat().st_mode & 0o077


def test_a_value_stands_until_it_changes(plant, follow, model, samples, verdicts):
    """The valve last changed long ago, and a dead band holds the head."""
    held = [
        s | {"head": samples[n - n % 3]["head"], "valve": ("open", "shut")[n // 40 % 2]}
        for n, s in enumerate(samples)
    ]
    plant.start({"Pump": held[0]})
    plant.write([{"time": "2025-01-01T00:00:00", "valve": "open"}])
    watch = follow()
    plant.write(
        {key: cell for key, cell in now.items() if cell != before[key]}
        for before, now in pairwise(held)
    )
    assert verdicts(watch.replies(len(held))) == verdicts(model.diagnose(pl.DataFrame(held)))
    assert len(watch.stop()) == 2


def texts(*words):
    return list(map(ua.LocalizedText, words))


@pytest.mark.parametrize(
    ("properties", "codes"),
    [
        (None, (1, 0)),
        ({"EnumStrings": texts("Travelling", "Open", "Shut")}, (1, 2)),
        ({"EnumValues": [*map(ua.EnumValueType, (4, 8), texts("OPEN", "SHUT"))]}, (4, 8)),
        (dict(zip(("FalseState", "TrueState"), texts("open", "shut"), strict=True)), (False, True)),
    ],
)
def test_a_state_is_known_by_its_label(plant, follow, samples, watch, verdicts, properties, codes):
    sent = [s | {"valve": codes[s["valve"].lower() == "shut"]} for s in samples[:60]]
    plant.start({"Pump": sent[0]})
    plant.describe("valve", properties or {})
    if properties is None:
        kind = plant.call(new_enum(plant.server, plant.index, "Position", ["shut", "open"]))
        value = ua.DataValue(ua.Variant.from_python(kind.nodeid))
        plant.call(plant.node("valve").write_attribute(ua.AttributeIds.DataType, value))
    command = follow()
    plant.write(sent[1:])
    assert verdicts(command.replies(60)) == verdicts(watch(samples[:60]).replies)
    assert len(command.stop()) == 2


def test_units_are_heeded_and_states_that_were_learnt_as_numbers_stay_so(
    plant, follow, make_log, log, verdicts, tmp_path
):
    def as_logged(frame):
        frame = frame.with_columns(valve=(pl.col("valve") == "open").cast(int))
        return frame.rename({"power": "power [kW]", "head": "head [bar]"})

    model = fw.Diagnoser().fit(as_logged(make_log(600, 0)))
    model.save(path := tmp_path / "units.fw")
    expected = as_logged(log.head(60))
    sent = [s | {"power [kW]": 1000 * s["power [kW]"]} for s in expected.to_dicts()]
    sent = [{key.split()[0]: cell for key, cell in sample.items()} for sample in sent]
    plant.start({"Pump": sent[0]})
    plant.describe("valve", {"EnumStrings": texts("closed", "opened")})
    for key, unit in (("power", "W"), ("head", "psi")):
        plant.describe(key, {"EngineeringUnits": ua.EUInformation(DisplayName=texts(unit)[0])})
    command = follow(model=path)
    plant.write(sent[1:])
    assert verdicts(command.replies(60)) == verdicts(model.diagnose(expected))
    _, remark, _ = command.stop()
    assert "has 'head [bar]' in 'psi', and the model in 'bar'" in remark


@pytest.mark.parametrize("apart", [0, 0.01, 1, 2.4])
@pytest.mark.parametrize("together", [1, 3, 50])
def test_rows_are_whole_however_changes_are_stamped_and_grouped(model, samples, apart, together):
    """With seconds between signals, each has a clock of its own, which takes rows to learn."""
    changes = [
        (key, s[key], datetime.fromisoformat(s["time"] + "Z") + timedelta(seconds=apart * n))
        for s in samples[:100]
        for n, key in enumerate(list(s)[1:])
    ]
    assembler, rows = Changes(Watcher(model).model, list(samples[0])[1:], "time", {}), []
    for start, stop in pairwise([0, *range(5, len(changes), together), len(changes)]):
        notified = defaultdict(list)
        for key, cell, moment in changes[start:stop]:
            notified[key].append(ua.DataValue(ua.Variant.from_python(cell), SourceTimestamp=moment))
        rows += assembler.take(changes[start][2].timestamp())[0]
        assembler.add(notified, now := changes[stop - 1][2].timestamp())
        rows += assembler.take(now)[0]
    rows += assembler.take(now + 60)[0]
    found, expected = ([row | {"time": 0} for row in own] for own in (rows, samples[:100]))
    assert found[-95:] == expected[-95:] if apart > 0.5 else found == expected, len(found)


def test_a_restart_of_the_server_or_of_watch_loses_no_belief(
    plant, follow, samples, watch, verdicts, tmp_path
):
    plant.start({"Pump": samples[0]})
    first = follow("--state", tmp_path / "state")
    plant.write(samples[1:120])
    replies = first.replies(120)
    plant.stop()
    first.wait_for("the connection is lost")
    # Its nodes have another namespace index now.
    plant.start({"Pump": samples[130]}, namespaces=["urn:example:added"])
    first.wait_for("has lost the session; any changes meanwhile are lost")
    first.wait_for("listening")
    plant.write(samples[131:160])
    replies += first.replies(30)
    first.stop()
    second = follow("--state", tmp_path / "state")
    plant.write(samples[160:])
    # A stop just after a reply has gone out leaves that in doubt, and it is sent again.
    [reply] = second.replies(1)
    replies += (second.replies(1) if reply == replies[-1] else [reply]) + second.replies(139)
    assert verdicts(replies) == verdicts(watch(samples[:120] + samples[130:]).replies)


def test_a_break_of_the_connection_loses_nothing(plant, follow, samples, watch, verdicts):
    plant.start({"Pump": samples[0]})
    command = follow()
    plant.write(samples[1:100])
    replies = command.replies(100)

    async def cut():
        for link in list(plant.server.bserver.clients):
            link.transport.abort()
        await plant.writing(samples[100:200], "Pump")

    plant.call(cut())
    replies += command.replies(100)
    plant.write(samples[200:], status=0x0480)
    assert verdicts(replies + command.replies(100)) == verdicts(watch(samples).replies)
    assert sum("has overflowed" in line for line in command.stop()) == 1


def test_nothing_is_asked_for_during_a_break(plant, model, samples):
    """Such a request could reach a new connection before its handshake."""

    async def run():
        async with aclosing(Session(Server.at(plant.url), len)) as session:
            await session.open(Watcher(model), {})
            await asyncio.to_thread(plant.stop)
            async with asyncio.timeout(PATIENCE):
                while session._is_connected:
                    await session.receive()
                await asyncio.wait([session._client.uaclient.session._publish_task])

    plant.start({"Pump": samples[0]})
    asyncio.run(run())


def test_a_table_names_nodes_and_assets(plant, follow, refusal, two_assets, watch, tmp_path):
    runs = {
        name: [{k.replace("flow", "FT1"): s[k] for k in list(s)[1:]} for s in two_assets[at:80:2]]
        for at, name in enumerate("ab")
    }
    plant.start({name: run[0] for name, run in runs.items()})
    assert "a/head (ns=2;s=a.head), b/head (ns=2;s=b.head) could each be" in refusal(plant.url)
    table = tmp_path / "nodes.csv"
    for row, cause in (
        ("a,flow,ns=2;s=absent", "refuses ns=2;s=absent for 'flow' (BadNodeIdUnknown)"),
        ("a,flow,", "no row has both a signal and a node"),
        ("a,flow,FT1", "'FT1' is no node id"),
        ("a,flow,svr=1;ns=2;s=a.FT1", "is a node of another server"),
        ("a,flw,ns=2;s=a.FT1", "did you mean 'flow'"),
        ("a,flow,nsu=urn:other;s=a.FT1", "has no namespace 'urn:other'"),
        ("a,flow,i=1\na,flow,i=2", "data row 2: 'flow' has a node already"),
    ):
        table.write_text(f"asset,signal,node\n{row}\n")
        assert cause in refusal(plant.url, "--nodes", table)
    table.write_text(f"Asset,Signal,Node ID\na,Flow,ns=2;s=a.FT1\nb,flow,nsu={NAMESPACE};s=b.FT1\n")
    command = follow("--nodes", table)
    for name, run in runs.items():
        plant.write(run[1:], name)
    replies = sorted(command.replies(80), key=lambda reply: (reply["time"], reply["asset"]))
    assert [r | {"time": r["time"][:19]} for r in replies] == watch(two_assets[:80]).replies


def test_a_folder_of_models_finds_each_asset_by_name(
    plant, start, model, make_log, samples, watch, verdicts, tmp_path
):
    (folder := tmp_path / "models").mkdir()
    models = {"pump 1": model, "pump 2": fw.Diagnoser().fit(make_log(600, 7))}
    for name, own in models.items():
        own.save(folder / f"{name}.fw")
    lacking = [{key: cell for key, cell in s.items() if key != "head"} for s in samples]
    runs = {"Pump_1": samples[:40], "Pump_2": lacking[:40]}
    plant.start({"Pump_3": samples[0]} | {name: run[0] for name, run in runs.items()})
    command = Watch(start("--opcua", plant.url, model=folder))
    assert "has no head of 'Pump_2'; taken as missing" in command.said[1]
    for name, run in runs.items():
        plant.write(run[1:], name)
    replies = command.replies(80)
    for (name, run), own in zip(runs.items(), models.values(), strict=True):
        found = [reply for reply in replies if reply["asset"] == name]
        assert verdicts(found) == verdicts(watch(run, own).replies)


def test_a_network_is_fed_by_name(plant, start, network, readings, watch, verdicts):
    sent = [
        r | {"time": f"2026-03-01T00:{r['time'] // 60:02}:{r['time'] % 60:02}"} for r in readings
    ]
    plant.start({"Cooling": sent[0]})
    command = Watch(start("--opcua", plant.url, model=network))
    plant.write(sent[1:], "Cooling")
    assert verdicts(command.replies(len(sent))) == verdicts(watch(readings, network).replies)


def test_less_security_must_be_asked_for(plant, follow, refusal, samples):
    weak = (POLICY.NoSecurity, POLICY.Basic256Sha256_Sign, POLICY.Basic256_SignAndEncrypt)
    plant.start({"Pump": samples[0]}, policies=weak)
    assert refusal(plant.url).endswith("or ask for --security sign or --security none")
    for mode in ("sign", "none"):
        assert follow("--security", mode).replies(1)[0]["diagnosis"] == "normal"


def test_a_server_is_known_by_its_certificate(plant, refusal, certificates):
    """It has none of the signals, which is found out only once it is trusted."""
    machines = {"Fan": {"time": "2026-03-01T00:00:00", "rpm": 1.0}}
    trusted = (
        "no variable is named like a signal (flow, head, power, speed and 1 more); it has Fan/"
    )
    plant.start(machines)
    assert trusted in refusal(plant.url)
    for name, cause in (("authority", trusted), ("server", trusted), ("other", "is not trusted")):
        assert cause in refusal(plant.url, "--ca", certificates[name][0])
    by_name = plant.url.replace("127.0.0.1", "localhost")
    assert "is not trusted" in refusal(by_name, "--ca", certificates["authority"][0])
    assert "is no certificate" in refusal(plant.url, "--ca", certificates["server"][1])
    plant.stop()
    plant.start(machines, identity="other")
    assert "is not the one that it had" in refusal(plant.url)

    options = validator.CertificateValidatorOptions
    plant.server.set_certificate_validator(validator.CertificateValidator(options.TRUSTED))
    words = ["--ca", certificates["other"][0]]
    assert "BadCertificateUntrusted; have it trust" in refusal(plant.url, *words)
    plant.server.set_certificate_validator(validator.CertificateValidator(options.URI))
    words += ["--certificate", certificates["server"][0], "--key", certificates["server"][1]]
    assert trusted in refusal(plant.url, *words)


def test_a_password_goes_only_to_a_verified_server(
    plant, start, refusal, samples, certificates, tmp_path
):
    plant.start({"Pump": samples[0]}, users=Users())
    url, trusting = plant.url.replace("//", "//watcher@"), ["--ca", certificates["server"][0]]
    (file := tmp_path / "password").write_text("barley\n")
    assert "check the user and the password" in refusal(plant.url)
    assert "no password is sent" in refusal(url, "--password-file", file)
    assert "check the user and the password" in refusal(url, "--password-file", file, *trusting)
    file.write_text("sesame\n")
    assert Watch(start("--opcua", url, "--password-file", file, *trusting)).replies(1)
    environment = os.environ | {"FAULTWISE_OPCUA_PASSWORD": "sesame"}
    assert Watch(start("--opcua", url, *trusting, env=environment)).replies(1)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("opc.tcp://HOST", "cannot connect"),
        ("HOST", "must be opc.tcp://"),
        ("opc.tcp://me:secret@HOST", "FAULTWISE_OPCUA_PASSWORD"),
        ("opc.tcp://HOST --security weak", "one of encrypt, sign, none"),
        ("opc.tcp://HOST --key key.pem", "name both"),
        ("opc.tcp://HOST --asset pump", "OPC UA has none"),
        ("opc.tcp://HOST --subscribe a", "needs a broker"),
    ],
)
def test_a_bad_option_is_refused_without_showing_a_password(plant, refusal, words, cause):
    said = refusal(*words.replace("HOST", plant.url.removeprefix("opc.tcp://")).split())
    assert cause in said
    assert "secret" not in said
