"""`mqhost acl`: access rules, with the flags of Kafka's own tool."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Sequence
from functools import partial
from itertools import product

from mqhost.cli.output import note, print_rows
from mqhost.cli.parser import Parser, UsageError
from mqhost.cli.target import client_settings
from mqhost.client.acls import OPERATIONS, ROLES, AclAdmin
from mqhost.security.acls import ANY, MATCH, WILDCARD, Acl, AclFilter, PatternType, Permission, word
from mqhost.security.authorizer import OPERATIONS_ON
from mqhost.security.resources import CLUSTER_NAME, Operation, ResourceType
from mqhost.text import counted, did_you_mean, known_spelling

PATTERN_TYPES = {"literal": PatternType.LITERAL, "prefixed": PatternType.PREFIXED, "any": ANY, "match": MATCH}


def define(parser: Parser) -> None:
    action = partial(parser.action, json=True, kafka=True)
    billing = "--allow-principal User:billing --consumer --topic orders --group billing"
    shop = "--allow-principal User:shop --operation write --topic shop. --prefixed"
    create = action("create", create_acls, "Allow or deny operations on resources", billing, shop)
    _add_options(create, pattern_types=["literal", "prefixed"])
    example = "--topic orders --resource-pattern-type match"
    listing = action("list", list_acls, "List the ACLs that match, or all", "", example)
    _add_options(listing, pattern_types=list(PATTERN_TYPES))
    example = "--allow-principal User:billing --topic orders"
    delete = action("delete", delete_acls, "Delete the ACLs that match", example)
    _add_options(delete, pattern_types=list(PATTERN_TYPES))
    delete.add_switch("--all", help="delete every ACL")


def _add_options(parser: Parser, *, pattern_types: Sequence[str]) -> None:
    repeated = parser.add_repeated
    principal = partial(repeated, metavar="USER", type=_principal)
    principal("--allow-principal", help="who is allowed: User:NAME, or User:* for all")
    principal("--deny-principal", help="who is denied, whatever else allows it")
    if "match" in pattern_types:
        principal("--principal", help="who is allowed or denied")
    repeated("--host", metavar="ADDRESS", help="only from this IP address or network")
    repeated("--operation", metavar="NAME", help=", ".join(OPERATIONS), type=_operation)
    parser.add_switch("--producer", help="the operations that a producer needs")
    parser.add_switch("--consumer", help="the operations that a consumer needs")
    repeated("--topic", metavar="NAME", help="a topic, or * for all")
    repeated("--group", metavar="NAME", help="a group, or * for all")
    repeated("--transactional-id", metavar="NAME", help="a transactional id, or * for all")
    parser.add_switch("--cluster", help="the cluster itself")
    pattern = partial(parser.add_argument, dest="pattern")
    pattern("--resource-pattern-type", type=str.lower, choices=pattern_types, help="how names match")
    pattern("--prefixed", action="store_const", const="prefixed", help="the names are prefixes")


def _principal(text: str) -> str:
    return text if ":" in text else f"User:{text}"


def _operation(text: str) -> Operation:
    """Takes describe-configs, DescribeConfigs and DESCRIBE_CONFIGS alike."""
    if name := known_spelling(text, OPERATIONS):
        return OPERATIONS[name]
    advice = did_you_mean(text, OPERATIONS, f"Use one of {', '.join(OPERATIONS)}.")
    raise ArgumentTypeError(f"there is no operation {text!r}. {advice}")


def _filters(arguments: Namespace) -> list[AclFilter]:
    """Every combination of what the options name. What they leave out matches anything."""
    people: list[tuple[str | None, int]] = [(name, Permission.ALLOW) for name in arguments.allow_principal]
    people += [(name, Permission.DENY) for name in arguments.deny_principal]
    people += [(name, ANY) for name in getattr(arguments, "principal", ())]
    resources: list[tuple[int, str | None]] = [(ResourceType.CLUSTER, CLUSTER_NAME)] * arguments.cluster
    for named in (ResourceType.TOPIC, ResourceType.GROUP, ResourceType.TRANSACTIONAL_ID):
        resources += [(named, name) for name in getattr(arguments, named.name.lower())]
    roles = [ROLES[name] for name in ROLES if getattr(arguments, name)]
    if roles and not arguments.topic:
        raise UsageError("--producer and --consumer need a --topic")
    filters = []
    for kind, name in resources or [(ANY, None)]:
        operations = list(arguments.operation)
        operations += [operation for role in roles for operation in role.get(ResourceType(kind), ())]
        if roles and not operations:
            raise UsageError(f"that role has no use for --{word(ResourceType(kind))}: add an --operation")
        pattern = PATTERN_TYPES[arguments.pattern or "any"]
        if kind == ResourceType.CLUSTER:
            pattern = PatternType.LITERAL
        filters += [
            AclFilter(kind, name, pattern, principal, host, operation, permission)
            for (principal, permission), host, operation in product(
                people or [(None, ANY)], arguments.host or [None], operations or [ANY]
            )
        ]
    return list(dict.fromkeys(filters))


def _completed(wanted: AclFilter) -> Acl:
    if wanted.principal is None:
        raise UsageError("say who, with --allow-principal or --deny-principal")
    if not wanted.name:
        raise UsageError("name a --topic, --group or --transactional-id, or give --cluster")
    if wanted.operation == ANY:
        raise UsageError("say what, with --operation, --producer or --consumer")
    kind, operation = ResourceType(wanted.resource_type), Operation(wanted.operation)
    if operation not in (Operation.ALL, *OPERATIONS_ON[kind]):
        known = ", ".join(word(each) for each in sorted(OPERATIONS_ON[kind]) if word(each) in OPERATIONS)
        raise UsageError(f"{word(operation)} means nothing on a {word(kind)}: use {known} or all")
    pattern = PatternType.LITERAL if wanted.pattern_type == ANY else PatternType(wanted.pattern_type)
    host = wanted.host or WILDCARD
    return Acl(kind, wanted.name, pattern, wanted.principal, host, operation, Permission(wanted.permission))


def create_acls(arguments: Namespace) -> None:
    acls = [_completed(wanted) for wanted in _filters(arguments)]
    with AclAdmin(client_settings(arguments)) as admin:
        admin.create_acls(acls)
    _show(acls, arguments, f"Created {counted(len(acls), 'ACL')}.")


def list_acls(arguments: Namespace) -> None:
    filters = _filters(arguments)
    with AclAdmin(client_settings(arguments)) as admin:
        acls = admin.find_acls(filters)
    _show(acls, arguments, "" if acls else "No ACL matches.")


def delete_acls(arguments: Namespace) -> None:
    filters = _filters(arguments)
    if (filters == [AclFilter()]) != arguments.all:
        raise UsageError("either say which ACLs to delete, or give --all")
    with AclAdmin(client_settings(arguments)) as admin:
        acls = admin.delete_acls(filters)
    _show(acls, arguments, f"Deleted {counted(len(acls), 'ACL')}.")


def _show(acls: Sequence[Acl], arguments: Namespace, summary: str) -> None:
    by_principal = sorted(acls, key=lambda acl: (acl.principal, acl))
    rows = [
        [principal, word(permission), word(operation), word(kind), name, word(pattern), host]
        for kind, name, pattern, principal, host, operation, permission in by_principal
    ]
    if rows or arguments.json:
        what = "resource_type:resource resource_name:name pattern_type:pattern"
        print_rows(f"principal permission operation {what} host", rows, json=arguments.json)
    if summary and not arguments.json:
        note(summary)
