"""From the cluster options and their file to the description of a cluster."""

import os
from argparse import Namespace

from mqhost.cli.output import note
from mqhost.config.cluster import OPTIONS, ClusterSpec, parse_user
from mqhost.config.data_dir import find_config_file
from mqhost.config.file import read_config_file
from mqhost.config.topic_list import parse_topic_list


def spec_from_file(arguments: Namespace) -> ClusterSpec:
    path = arguments.config_file or find_config_file()
    flags = spec_from_flags(arguments)
    spec = read_config_file(path, flags) if path else ClusterSpec()
    for notice in spec.overlay(flags).all_notices():
        note(notice)
    return spec


def spec_from_flags(arguments: Namespace) -> ClusterSpec:
    return ClusterSpec(
        **{name: getattr(arguments, name) for name in OPTIONS},
        topics=parse_topic_list(*arguments.topics),
        config=dict(arguments.config),
        users=dict(parse_user(text, os.environ) for text in arguments.users),
    )
