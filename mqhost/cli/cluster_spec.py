"""From the cluster options and mqhost.toml to the description of a cluster."""

import os
from argparse import Namespace

from mqhost.config.cluster import OPTIONS, ClusterSpec, TopicSpec, parse_user
from mqhost.config.data_dir import find_config_file
from mqhost.config.file import read_config_file


def spec_from_file(arguments: Namespace) -> ClusterSpec:
    path = arguments.config_file or find_config_file()
    return read_config_file(path) if path else ClusterSpec()


def spec_from_flags(arguments: Namespace) -> ClusterSpec:
    return ClusterSpec(
        **{name: getattr(arguments, name) for name in OPTIONS},
        topics=tuple(map(TopicSpec.parse, arguments.topics)),
        config=dict(arguments.config),
        users=dict(parse_user(text, os.environ) for text in arguments.users),
    )
