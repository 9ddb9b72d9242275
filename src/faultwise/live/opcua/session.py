"""One session with a server, and its subscription.

After a break, asyncua takes the session up again, and the server sends what it has queued.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from asyncua import Client, ua
from asyncua.client.ua_client import UaClientState

from faultwise.errors import FaultwiseError, listing
from faultwise.live.opcua.nodes import Conversion, NodeTable, Source, find_conversions, find_sources
from faultwise.live.opcua.security import Server, own_certificate, secure
from faultwise.live.watcher import Watcher

Notified = dict[str, dict[str, list[ua.DataValue]]]
"""Data changes, by asset and signal."""

# In seconds.
_TIMEOUT, _SESSION, _LONGEST_RETRY = 15.0, 120.0, 5.0
_PUBLISHING, _KEEPALIVE, _USUAL_SAMPLING, _POLL_SECONDS = 0.1, 5.0, 1.0, 0.25
_QUEUE = 10_000
_AT_ONCE = 100
# The info bits of a status: they are about a data value, and its queue has overflowed.
_OVERFLOW = 0x0480
_FAILURES = (OSError, TimeoutError, ua.UaError)


class Ended(Exception):
    """The session could not be opened, or is over."""


class Session:
    def __init__(self, server: Server, complain: Callable[[str], object]) -> None:
        self._server, self._complain = server, complain
        client = self._client = Client(
            server.url,
            timeout=_TIMEOUT,
            watchdog_intervall=_TIMEOUT,
            auto_reconnect=True,
            reconnect_max_delay=_LONGEST_RETRY,
        )
        client.name = client.description = "Faultwise"
        client.session_timeout = round(1000 * _SESSION)
        client.connection_lost_callback = self._stop_publishing
        self.sources: dict[str, Source] = {}
        self.conversions: dict[str, dict[str, Conversion]] = {}
        """By asset and signal."""
        self._items: list[tuple[str, str]] = []
        """The asset and the signal of each monitored item, by its handle."""
        self._id: ua.NodeId | None = None
        self._inbox = asyncio.Queue[ua.PublishResult]()
        self._expected, self._is_connected, self._has_overflowed = 1, True, False
        self.waited = 0.0
        """The seconds spent waiting for the server. Our own delays are not its silence."""
        self._last_heard, self._longest_silence = 0.0, _SESSION

    async def open(self, watcher: Watcher, table: NodeTable) -> None:
        client = self._client
        try:
            if remark := await secure(client, self._server):
                self._complain(remark)
            await client.connect()
            self._id = client.session_id
            self.sources = await find_sources(client, watcher, table, self._complain)
            for asset, source in self.sources.items():
                self.conversions[asset] = await find_conversions(client, source, self._complain)
            await self._subscribe()
        except FaultwiseError as error:
            raise Ended(str(error)) from None
        except _FAILURES as error:
            raise Ended(self._explain(error)) from None

    async def _stop_publishing(self, _: Exception) -> None:
        """asyncua would go on asking under the old keys, and so spoil its own new handshake.

        It starts asking again once the session is taken up.
        """
        if task := self._client.uaclient.session._publish_task:
            task.cancel()
            await asyncio.wait([task])

    def _explain(self, error: Exception) -> str:
        if not isinstance(error, ua.UaStatusCodeError):
            cause = getattr(error, "strerror", None) or str(error) or "no answer"
            return f"cannot connect: {cause}; check the address"
        name = ua.StatusCode(error.code).name
        if "Certificate" in name or "Security" in name:
            return f"refuses: {name}; have it trust '{own_certificate(self._server)}'"
        return f"refuses: {name}; check the user and the password"

    async def _subscribe(self) -> None:
        terms = ua.CreateSubscriptionParameters(
            RequestedPublishingInterval=1000 * _PUBLISHING,
            RequestedLifetimeCount=round(_SESSION / _PUBLISHING),
            RequestedMaxKeepAliveCount=round(_KEEPALIVE / _PUBLISHING),
            PublishingEnabled=True,
        )
        granted = await self._client.uaclient.create_subscription(terms, self._inbox.put_nowait)
        self._longest_silence += (
            granted.RevisedPublishingInterval * granted.RevisedMaxKeepAliveCount / 1000
        )
        self._items = [(asset, s) for asset, source in self.sources.items() for s in source.nodes]
        # A new time with the old value is a reading too, but not every server can report it.
        stamped = ua.DataChangeFilter(ua.DataChangeTrigger.StatusValueTimestamp)
        refused = await self._monitor(granted.SubscriptionId, [*range(len(self._items))], stamped)
        refused = await self._monitor(granted.SubscriptionId, [*refused], ua.ExtensionObject())
        if refused:
            causes = (
                f"{self._node(handle).to_string()} for {self._items[handle][1]!r} ({status.name})"
                for handle, status in refused.items()
            )
            raise FaultwiseError(f"refuses {listing(causes, 3)}; check the node ids and the rights")

    def _node(self, handle: int) -> ua.NodeId:
        asset, signal = self._items[handle]
        return self.sources[asset].nodes[signal]

    async def _monitor(
        self,
        subscription: int,
        handles: list[int],
        trigger: ua.DataChangeFilter | ua.ExtensionObject,
    ) -> dict[int, ua.StatusCode]:
        """Gives the items that were refused."""

        def request(handle: int) -> ua.MonitoredItemCreateRequest:
            model = self.sources[self._items[handle][0]].model
            sampling = 1000 * (model.period or _USUAL_SAMPLING)
            return ua.MonitoredItemCreateRequest(
                ua.ReadValueId(self._node(handle), ua.AttributeIds.Value),
                ua.MonitoringMode.Reporting,
                ua.MonitoringParameters(handle, sampling, trigger, _QUEUE, DiscardOldest=True),
            )

        statuses = []
        for start in range(0, len(handles), _AT_ONCE):
            requests = list(map(request, handles[start : start + _AT_ONCE]))
            asked = ua.CreateMonitoredItemsParameters(
                subscription, ua.TimestampsToReturn.Both, requests
            )
            results = await self._client.uaclient.create_monitored_items(asked)
            statuses += [result.StatusCode for result in results]
        return {h: status for h, status in zip(handles, statuses, strict=True) if status.is_bad()}

    async def receive(self) -> Notified:
        """The next changes, or none after a moment's wait."""
        notified: Notified = defaultdict(lambda: defaultdict(list))
        start = time.monotonic()
        try:
            async with asyncio.timeout(_POLL_SECONDS):
                result = await self._inbox.get()
        except TimeoutError:
            self._check_link()
            return notified
        finally:
            self.waited += min(time.monotonic() - start, _POLL_SECONDS)
        self._last_heard = self.waited
        for message in [*await self._missed(result), result.NotificationMessage]:
            for notice in message.NotificationData or ():
                if isinstance(notice, ua.StatusChangeNotification) and notice.Status.is_bad():
                    raise Ended(f"the subscription has ended ({notice.Status.name})")
                for item in getattr(notice, "MonitoredItems", None) or ():
                    asset, signal = self._items[item.ClientHandle]
                    notified[asset][signal].append(item.Value)
                    if (status := item.Value.StatusCode) and status.value & _OVERFLOW == _OVERFLOW:
                        self._tell_overflow(signal)
        return notified

    async def _missed(self, result: ua.PublishResult) -> list[ua.NotificationMessage]:
        """Ask again for the messages that were under way at a break."""
        message, session = result.NotificationMessage, self._client.uaclient.session
        # A keep-alive bears the number of the next message.
        numbers, missed = range(self._expected, message.SequenceNumber), []
        self._expected = message.SequenceNumber + bool(message.NotificationData)
        with suppress(*_FAILURES):
            for number in sorted(n for n in result.AvailableSequenceNumbers or () if n in numbers):
                missed.append(await session.republish(result.SubscriptionId, number))
        if len(missed) < len(numbers):
            self._complain("some changes were lost on the way, and the server has not kept them")
        return missed

    def _tell_overflow(self, signal: str) -> None:
        if not self._has_overflowed:
            self._complain(f"its queue for {signal!r} has overflowed, and changes are lost")
        self._has_overflowed = True

    def _check_link(self) -> None:
        client = self._client
        is_connected = client.state is UaClientState.CONNECTED
        if is_connected and client.session_id != self._id:
            raise Ended("the server has lost the session")
        if self.waited - self._last_heard > self._longest_silence:
            raise Ended("the server has been silent for longer than a session lasts")
        if is_connected != self._is_connected:
            lost = "the connection is lost; trying again"
            self._complain("connected again, in the same session" if is_connected else lost)
        self._is_connected = is_connected

    async def aclose(self) -> None:
        await self._client.disconnect()
