"""All of one broker's links: one to each leader that it follows, and one from each of its followers."""

from collections.abc import Collection, Mapping

from mqhost.replication.links.follower import FollowerEnd
from mqhost.replication.links.leader import LeaderEnd
from mqhost.replication.links.protocol import Channel, LinkKey, LinkTransport
from mqhost.replication.replica import Replica, ReplicaHost


class Links:
    def __init__(
        self, host: ReplicaHost, replicas: Mapping[LinkKey, Replica], transport: LinkTransport, address: str
    ) -> None:
        self._host = host
        self._replicas = replicas
        self._transport = transport
        self._to_leaders: dict[str, FollowerEnd] = {}  # By address, which changes when a broker restarts.
        self._from_followers: list[LeaderEnd] = []
        self._routes: dict[Replica, tuple[str, int]] = {}  # The address and leader epoch of each fetch.
        self._is_cut = False
        transport.listen(address, self._accept)

    def route(self, replica: Replica) -> None:
        """Fetch a partition from its current leader. A leader, or a removed replica, fetches nothing."""
        leader, route = self._host.environment.image.brokers.get(replica.state.leader), None
        may_fetch = replica.link_key in self._replicas and not self._is_cut
        if may_fetch and leader and leader.id != self._host.environment.broker_id:
            route = leader.address, replica.state.leader_epoch
        if route == self._routes.get(replica):
            return
        if old_route := self._routes.pop(replica, None):
            self._to_leaders[old_route[0]].unfollow(replica)
        if route:
            address, _ = self._routes[replica] = route
            if address not in self._to_leaders:
                self._to_leaders[address] = FollowerEnd(self._host, self._transport, address)
            self._to_leaders[address].follow(replica)

    def fetch_again(self, replica: Replica) -> None:
        """Tell the leader that our own retention has moved our log start. DeleteRecords waits to hear it."""
        if route := self._routes.get(replica):
            self._to_leaders[route[0]].follow(replica)

    def on_replicas_updated(self, keys: Collection[LinkKey]) -> None:
        """Close the links that have nothing left to fetch, and answer fetches that waited for metadata."""
        for address in [address for address, link in self._to_leaders.items() if not link.replicas]:
            self._to_leaders.pop(address).close()
        for link in self._from_followers:
            link.on_replicas_updated(keys)

    def set_cut(self, is_cut: bool) -> None:
        """Cut this broker off from its peers, or let it reach them again."""
        self._is_cut = is_cut
        for replica in self._replicas.values():
            self.route(replica)
        self.on_replicas_updated(self._replicas.keys())
        if is_cut:
            for link in list(self._from_followers):
                link.channel.close()

    def ring_fill(self) -> dict[int, float]:
        return {link.follower_id: link.ring.fill for link in self._from_followers if link.ring}

    def _accept(self, channel: Channel) -> None:
        if self._is_cut:
            return channel.close()
        link = LeaderEnd(self._host, self._replicas, channel, self._admit)
        self._from_followers.append(link)

        def on_close() -> None:
            self._from_followers.remove(link)
            link.on_close()

        channel.open(link.on_message, on_close)

    def _admit(self, link: LeaderEnd) -> bool:
        """Keep only a follower's newest link.

        A replica sends new batches to the link of the follower's latest fetch. If a late fetch arrived on a
        link that the follower has given up, the batches would go there, and the follower would starve.
        """
        *older, newest = (each for each in self._from_followers if each.follower_id == link.follower_id)
        for each in older:
            each.channel.close()
        return link is newest
