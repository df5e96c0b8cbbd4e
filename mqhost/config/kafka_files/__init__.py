"""Files that were written for Apache Kafka, read as the description of an mqhost cluster.

    reader      the way in: a Compose file, a server.properties or KAFKA_* lines
    formats     bytes to YAML, Java properties and .env lines, within limits
    variables   ${NAME:-default}
    compose     a Compose file to its services
    shell       a service's command to the programs that it would run
    images      a service or KAFKA_* lines to one Kafka node and its settings
    services    which of a Compose file's services make up the cluster
    addresses   a node's listeners to ports on loopback
    logins      the users in JAAS text, variables and commands
    topics      the topics that a file creates
    assemble    all of those to one ClusterSpec
    strimzi     the topics in KafkaTopic manifests, for `mqhost init`

Nothing here runs a command or writes a file. Nothing here is imported unless such a file is given.
"""
