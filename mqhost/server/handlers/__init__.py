"""What the broker does for each API: a handler turns a request into calls on the broker, and replies.

A file is named after its API, or after the words that a family shares: DescribeAcls is in `acls.py`.
"""

# Few clusters use these APIs, so each file is imported only when its first request arrives. ApiVersions must
# know them before that. By API key: the file, and the oldest and newest version.
ON_FIRST_USE = {
    34: ("alter_replica_log_dirs", 1, 2),
    38: ("delegation_token", 1, 3),
    39: ("delegation_token", 1, 2),
    40: ("delegation_token", 1, 2),
    41: ("delegation_token", 1, 3),
    48: ("client_quotas", 0, 1),
    49: ("client_quotas", 0, 1),
    57: ("update_features", 0, 2),
    76: ("share_group", 1, 1),
    77: ("share_group", 1, 1),
    78: ("share_fetch", 1, 2),
    79: ("share_acknowledge", 1, 2),
    83: ("share_group_state", 0, 0),
    84: ("share_group_state", 0, 0),
    85: ("share_group_state", 0, 1),
    86: ("share_group_state", 0, 0),
    87: ("share_group_state", 0, 1),
    88: ("streams_group", 0, 1),
    89: ("streams_group", 0, 1),
    90: ("share_group_offsets", 0, 1),
    91: ("share_group_offsets", 0, 0),
    92: ("share_group_offsets", 0, 0),
    93: ("streams_group", 0, 0),
}
