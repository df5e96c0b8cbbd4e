"""All of one broker's links: one to each leader that it follows, and one from each of its followers."""

from collections.abc import Collection, Mapping

from mqhost.replication.links.follower import FollowerLink
from mqhost.replication.links.leader import LeaderLink
from mqhost.replication.links.protocol import Channel, LinkKey, LinkTransport
from mqhost.replication.replica import Replica, ReplicaHost


class Links:
    def __init__(
        self, host: ReplicaHost, replicas: Mapping[LinkKey, Replica], transport: LinkTransport, address: str
    ) -> None:
        self._host = host
        self._replicas = replicas
        self._transport = transport
        self._to_leaders: dict[str, FollowerLink] = {}  # By address, so each life of a leader has its own.
        self._from_followers: list[LeaderLink] = []
        self._routes: dict[Replica, tuple[FollowerLink, int]] = {}  # With the leader epoch pulled under.
        self._pull_delay_ms = 0
        self._is_cut = False
        transport.listen(address, self._accept)

    def route(self, replica: Replica) -> None:
        """Pull a partition from its present leader, or from nobody."""
        environment = self._host.environment
        leader = environment.image.brokers.get(replica.state.leader)
        follows = leader and leader.id != environment.broker_id and replica.link_key in self._replicas
        address = leader.address if leader and follows and not self._is_cut else None
        if replica in self._routes:
            link, leader_epoch = self._routes[replica]
            if (link.address, leader_epoch) == (address, replica.state.leader_epoch):
                return
            link.unfollow(replica)
            del self._routes[replica]
        if address is not None:
            if address not in self._to_leaders:
                self._to_leaders[address] = FollowerLink(self._host, self._transport, address)
                self._to_leaders[address].delay_ms = self._pull_delay_ms
            self._to_leaders[address].follow(replica)
            self._routes[replica] = self._to_leaders[address], replica.state.leader_epoch

    def on_replicas_updated(self, keys: Collection[LinkKey]) -> None:
        for address, link in list(self._to_leaders.items()):
            if not link.replicas:
                self._to_leaders.pop(address).close()
        for leader_link in self._from_followers:
            leader_link.on_replicas_updated(keys)

    def set_cut(self, is_cut: bool) -> None:
        """Cut this broker off from its peers, or let it reach them again."""
        self._is_cut = is_cut
        for replica in self._replicas.values():
            self.route(replica)
        self.on_replicas_updated(self._replicas.keys())
        if is_cut:
            for link in list(self._from_followers):
                link.channel.close()

    def set_pull_delay(self, delay_ms: int) -> None:
        self._pull_delay_ms = delay_ms
        for link in self._to_leaders.values():
            link.set_delay(delay_ms)

    def ring_fill(self) -> dict[int, float]:
        return {link.follower_id: link.ring.fill for link in self._from_followers if link.ring}

    def _admit(self, link: LeaderLink) -> bool:
        """Keep only a follower's newest link, or a late pull on another would draw its records away."""
        *older, newest = (each for each in self._from_followers if each.follower_id == link.follower_id)
        for each in older:
            each.channel.close()
        return link is newest

    def _accept(self, channel: Channel) -> None:
        if self._is_cut:
            return channel.close()
        link = LeaderLink(self._host, self._replicas, channel, self._admit)
        self._from_followers.append(link)

        def on_close() -> None:
            self._from_followers.remove(link)
            link.forget_pulls()

        channel.on_close = on_close
