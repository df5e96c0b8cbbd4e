"""Which of a Compose file's services make up the cluster, and which are left out."""

from __future__ import annotations

from dataclasses import dataclass, replace

from mqhost.config import MAX_BROKERS
from mqhost.config.kafka_files.compose import ComposeProject, Service
from mqhost.config.kafka_files.images import Image, Node, node_of_service
from mqhost.config.kafka_files.registry_service import find_registry_service
from mqhost.config.kafka_files.report import Report, listed
from mqhost.config.kafka_files.shell import Script

_TOOLS_THAT_ARE_READ = ("kafka-topics", "kafka-configs", "kafka-storage")


@dataclass(frozen=True)
class KafkaServices:
    brokers: list[Node]
    scripts: dict[str, Script]  # By service: the commands that may create topics and users in this cluster.
    schema_registry_port: int | None  # On the host. 0 for a free one, None if the file has no registry.
    schema_compatibility: str | None = None


def find_kafka_services(project: ComposeProject, report: Report) -> KafkaServices:
    services = [service for service in project.services if service.replicas]
    scripts = {service.name: Script(service) for service in services}
    nodes = [node_of_service(service, scripts[service.name]) for service in services]
    candidates = {node.name: node for node in nodes if node and node.is_broker}
    offered = [service for service in services if service.name in candidates]
    if any(Image.named(service.image) for service in offered):
        # Beside a known image, a service such as `kafka-consumer` that only shares its env_file is an app.
        offered = [each for each in offered if Image.named(each.image) or candidates[each.name].written_id]
        offered.sort(key=lambda service: not Image.named(service.image))
    if not offered:
        _explain_no_broker(project, report)
        return KafkaServices([], {}, None)

    profiles = project.profiles
    if not any(_is_enabled(service, profiles) for service in offered):
        profiles = {offered[0].profiles[0]}  # Whoever hands this file to mqhost wants its Kafka.
        report.notices.append(f"Kafka is in the profile {offered[0].profiles[0]}, so that one is used.")
    services = [service for service in services if _is_enabled(service, profiles)]
    has_ensemble = any(map(_is_one_of_several_zookeepers, services))
    brokers: list[Node] = []
    of_other_clusters: list[str] = []
    for service in offered:
        if _is_enabled(service, profiles):
            node = candidates[service.name]
            if brokers and not _joins(node, brokers, has_ensemble):
                of_other_clusters.append(service.name)
                continue
            copies = 1 if node.written_id else min(service.replicas, MAX_BROKERS + 1)
            brokers += [replace(node, replica=replica) for replica in range(copies)]
            _pass_on(service, report)

    used = {node.name for node in brokers}
    if of_other_clusters:
        report.notices.append(
            f"The file has more than one cluster. This is the first, without {listed(of_other_clusters)}."
        )
    registry = find_registry_service((each for each in services if each.name not in candidates), report)
    replaced = used | {registry.service.name} if registry else used
    if left_out := [service.name for service in project.services if service.name not in replaced]:
        report.notices.append(f"Services left out: {listed(left_out)}.")
    if project.missing_includes:
        report.notices.append(f"Left out, as these files are not here: {listed(project.missing_includes)}.")
    for service in services:
        if service.name not in used and any(
            any(scripts[service.name].arguments_of(t)) for t in _TOOLS_THAT_ARE_READ
        ):
            report.notices += [f"Service {service.name}: {problem}" for problem in service.report.problems]
    return KafkaServices(
        brokers,
        {
            service.name: _without_programs_for(of_other_clusters, scripts[service.name])
            for service in services
            if service.name not in of_other_clusters
        },
        next(iter(registry.host_ports), 0) if registry else None,
        registry.compatibility_level if registry else None,
    )


def _is_enabled(service: Service, profiles: set[str]) -> bool:
    return not service.profiles or not profiles.isdisjoint(["*", *service.profiles])


def _pass_on(service: Service, report: Report) -> None:
    report.problems += [f"Service {service.name}: {problem}" for problem in service.report.problems]
    report.notices += [f"Service {service.name}: {notice}" for notice in service.report.notices]
    if service.unset_variables:
        report.notices.append(f"Not set, and so read as empty: {listed(service.unset_variables)}.")


def _explain_no_broker(project: ComposeProject, report: Report) -> None:
    names = listed(service.name for service in project.services)
    report.problems.append(
        f"No service is a Kafka broker (it has {names or 'none'}). mqhost knows the Kafka images of Apache, "
        "Bitnami, Confluent, Debezium, Strimzi and wurstmeister: give the file that has one."
    )
    report.problems += [f"It includes {name}, which is not here." for name in project.missing_includes]
    for service in project.services:
        if not service.image or Image.named(service.image):  # It may be the broker, if it could be read.
            report.problems += [f"Service {service.name}: {problem}" for problem in service.report.problems]


def _joins(node: Node, brokers: list[Node], has_ensemble: bool) -> bool:
    """Whether a broker is in the same cluster as those before it. A file for MirrorMaker has two."""
    if node.written_id and any(node.written_id == other.written_id for other in brokers):
        return False
    own, first = (_coordinators(each, has_ensemble) for each in (node, brokers[0]))
    return not own or not first or not own.isdisjoint(first)


def _coordinators(node: Node, has_ensemble: bool) -> set[str]:
    """The controllers or ZooKeeper servers that hold a node's cluster."""
    if voters := node.settings.get("controller.quorum.voters"):
        return {voter.partition("@")[0].strip() for voter in voters.split(",")}
    servers, _, root = node.settings.get("zookeeper.connect", "").partition("/")
    hosts = [server.partition(":")[0].strip() for server in servers.split(",") if server]
    # Each broker may name a different server of one ensemble.
    return {f"{'' if has_ensemble else host}/{root}" for host in hosts}


def _is_one_of_several_zookeepers(service: Service) -> bool:
    servers = service.environment.get("ZOOKEEPER_SERVERS") or service.environment.get("ZOO_SERVERS", "")
    return len(servers.replace(";", " ").replace(",", " ").split()) > 1


def _without_programs_for(other_brokers: list[str], script: Script) -> Script:
    addresses = tuple(f"{name}:" for name in other_brokers)
    script.programs = [
        words
        for words in script.programs
        if not any(w.rpartition("=")[2].startswith(addresses) for w in words)
    ]
    return script
