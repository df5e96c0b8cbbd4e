"""The plan for a cluster: what `up` was given, laid over what is stored, and checked before any change."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace

from mqhost.config.broker import BrokerConfig
from mqhost.config.cluster import DEFAULT_BROKERS, OPTIONS, ClusterSpec, TopicSpec
from mqhost.config.listeners import BrokerPorts, Listener, plan_listeners, plan_registry_listener
from mqhost.errors import ConfigError
from mqhost.metadata import nodes
from mqhost.metadata.image import MetadataImage
from mqhost.metadata.nodes import MAX_PARTITIONS, Changes
from mqhost.security.setup import has_users
from mqhost.supervisor.endangered_records import refuse_to_endanger_records
from mqhost.supervisor.ports import Ports, Reservation
from mqhost.supervisor.removed_lines import FIXED_PREFIXES, RemovedLines, find_removed_lines


@dataclass(frozen=True)
class ClusterPlan:
    spec: ClusterSpec
    broker_ids: tuple[int, ...]
    has_users: bool
    removed: RemovedLines = field(default_factory=RemovedLines)

    @property
    def config(self) -> BrokerConfig:
        timings = self.spec.timings or "fast"
        return BrokerConfig.resolve(self.spec.config, brokers=len(self.broker_ids), timings=timings)

    def listeners(self, broker_id: int) -> tuple[Listener, ...]:
        spec = self.spec
        return plan_listeners(
            self.config,
            broker_id=broker_id,
            port=spec.port,
            advertise=spec.advertise,
            tls=bool(spec.tls),
            has_users=self.has_users,
            all_interfaces=bool(spec.all_interfaces),
            broker_ports=spec.broker_ports,
        )

    def registry_listener(self) -> Listener | None:
        if not self.spec.wants_schema_registry:
            return None
        return plan_registry_listener(self.listeners(self.broker_ids[0]), self.spec.schema_registry_port)

    def reserve_registry_port(self, image: MetadataImage) -> Ports | None:
        listener = self.registry_listener()
        if listener is None:
            return None
        remembered = image.nodes.get(nodes.SCHEMA_REGISTRY, {}).get("port", 0)
        return Ports([Reservation(listener, remembered, option="--schema-registry-port")])

    def changes(self, listeners: dict[int, tuple[Listener, ...]]) -> Changes:
        """The nodes that store it, given the ports that each broker got."""
        stored = {name: getattr(self.spec, name) for name in OPTIONS}
        stored |= {"brokers": len(self.broker_ids), "settings": self.spec.config}
        if self.spec.broker_ports:
            stored["broker_ports"] = [asdict(each) for each in self.spec.broker_ports]
        members = {
            f"{nodes.MEMBERS}{broker_id}": {"ports": {each.name: each.port for each in own}}
            for broker_id, own in listeners.items()
        }
        return {nodes.CLUSTER_CONFIG: stored, **members, **self.removed.changes()}

    def check_without_a_broker(self) -> None:
        if len(self.broker_ids) == 1:
            raise ConfigError("A cluster needs its last broker. Add another first, or use `mqhost down`.")
        replace(self.spec, brokers=len(self.broker_ids) - 1).check()

    def reserve_ports(self, broker_ids: Iterable[int], image: MetadataImage) -> dict[int, Ports]:
        """Hold every port of these brokers, or none."""
        with ExitStack() as held:
            ports = {broker_id: Ports([]) for broker_id in broker_ids}
            for broker_id, own in ports.items():
                held.callback(own.release)
                remembered = image.nodes.get(f"{nodes.MEMBERS}{broker_id}", {}).get("ports", {})
                for listener in self.listeners(broker_id):
                    own.reservations.append(Reservation(listener, remembered.get(listener.name, 0)))
            held.pop_all()
        return ports


def plan_up(given: ClusterSpec, image: MetadataImage, storage_dir: str) -> ClusterPlan:
    """As `plan_cluster`, but without the lines that were taken out of mqhost.toml since the last `up`."""
    removed = find_removed_lines(given, _stored_spec(image), image)
    plan = plan_cluster(given, image, removed)
    if not given.force:
        refuse_to_endanger_records(given, removed, image, storage_dir)
    return plan


def plan_cluster(
    given: ClusterSpec, image: MetadataImage, removed: RemovedLines | None = None
) -> ClusterPlan:
    """Raises ConfigError for whatever cannot be, and for whatever would shrink."""
    members = sorted(map(int, image.children(nodes.MEMBERS)))
    removed = removed or RemovedLines()
    spec = removed.taken_from(_stored_spec(image)).overlay(given)
    if not spec.advertise:
        if given.all_interfaces and given.advertise is None:
            raise ConfigError("--all-interfaces opens the listener that --advertise adds: give that too.")
        spec = replace(spec, all_interfaces=None)  # So that a later --advertise does not inherit it.
    count = spec.brokers or DEFAULT_BROKERS
    spec = replace(spec, brokers=count, timings=spec.timings or "fast")
    if count < len(members):
        raise ConfigError(
            f"This cluster has {len(members)} brokers, and `up` shrinks nothing. Ask for {len(members)}, "
            "use `mqhost broker remove`, or start afresh with `mqhost down --purge`."
        )
    broker_ids = _choose_broker_ids(spec, given, members, count)
    if spec.broker_ports:
        keeps_ports = bool(given.broker_ports) or "listeners" not in [*given.config, *removed.settings]
        spec = replace(spec, broker_ports=_ports_for_all(spec.broker_ports, broker_ids, keeps_ports))
    spec.check()
    needs_login = bool(spec.users or spec.oauth) or (has_users(image) and not removed.ends_logins)
    plan = ClusterPlan(spec, tuple(broker_ids), needs_login, removed)
    if members:
        _check_fixed_settings(plan, given, image.broker_config())
    _check_topics(plan, image)
    return plan


def _choose_broker_ids(spec: ClusterSpec, given: ClusterSpec, members: list[int], count: int) -> list[int]:
    """The present brokers, then those that a file describes, then the lowest ids that are free."""
    described = [each.id for each in spec.broker_ports or ()]
    if given.broker_ports and not set(members) <= set(described):
        raise ConfigError(
            f"This cluster's broker ids are {', '.join(map(str, members))}, but the file's are "
            f"{', '.join(map(str, described))}. Give another --data-dir, or start afresh with "
            "`mqhost down --purge`."
        )
    return sorted(list(dict.fromkeys([*members, *described, *range(1, count + 1)]))[:count])


def _ports_for_all(
    described: tuple[BrokerPorts, ...], broker_ids: list[int], keeps_ports: bool
) -> tuple[BrokerPorts, ...]:
    """A broker that is added later gets free ports. A removed one keeps its own, for a reset."""
    ports = {each.id: each.ports if keeps_ports else {} for each in described}
    for broker_id in broker_ids:
        ports.setdefault(broker_id, dict.fromkeys(ports[described[0].id], 0))
    return tuple(BrokerPorts(*entry) for entry in ports.items())


def _check_fixed_settings(plan: ClusterPlan, given: ClusterSpec, before: BrokerConfig) -> None:
    for name in given.config:
        if name.startswith(FIXED_PREFIXES):
            old, new = (next(config.candidates(name)).value for config in (before, plan.config))
            if old != new:
                raise ConfigError(
                    f"{name} is {old} in this cluster, whose internal topics are made already. "
                    "Leave it out, or start afresh with `mqhost down --purge`."
                )


def _check_topics(plan: ClusterPlan, image: MetadataImage) -> None:
    config = plan.config
    counts = {name: len(topic.partitions) for name, topic in image.topics.items()}
    counts.setdefault(nodes.OFFSETS_TOPIC, config.offsets_topic_num_partitions)
    counts.setdefault(nodes.TRANSACTIONS_TOPIC, config.transaction_state_log_num_partitions)
    for topic in plan.spec.topics:
        if topic.name in image.topics:
            _refuse_shrinking(topic, image)
        counts[topic.name] = topic.partitions or counts.get(topic.name, config.num_partitions)
    if (total := sum(counts.values())) > MAX_PARTITIONS:
        raise ConfigError(
            f"That makes {total} partitions, and a cluster holds {MAX_PARTITIONS}: ask for fewer."
        )


def _stored_spec(image: MetadataImage) -> ClusterSpec:
    node = image.nodes.get(nodes.CLUSTER_CONFIG)
    if node is None:
        return ClusterSpec()
    options = {name: node.get(name) for name in OPTIONS}
    options["brokers"] = len(image.children(nodes.MEMBERS))
    broker_ports = tuple(BrokerPorts(**each) for each in node.get("broker_ports", ()))
    return ClusterSpec(**options, config=node["settings"], broker_ports=broker_ports or None)


def _refuse_shrinking(topic: TopicSpec, image: MetadataImage) -> None:
    states = image.topics[topic.name].partitions.values()
    replicas = min(len(state.target_replicas) for state in states)
    for what, present, wanted in (
        ("partitions", len(states), topic.partitions),
        ("replicas", replicas, topic.replication_factor),
    ):
        if wanted is not None and wanted < present:
            raise ConfigError(
                f"Topic {topic.name} has {present} {what}, and `up` shrinks nothing. "
                f"Ask for at least {present}, or delete the topic first."
            )
