"""Which offsets an unclean election lost. Kafka cannot say, but we can read the absent replicas' files."""

from contextlib import suppress

from mqhost.controller.unclean_recovery import UncleanElection
from mqhost.disk.divergence import unshared_offsets
from mqhost.disk.files import Files
from mqhost.disk.leader_epochs import EpochStart, LeaderEpochs
from mqhost.layout import log_directory, partition_directory
from mqhost.observe.events import Event, EventKind


def describe_loss(files: Files, storage_dir: str, election: UncleanElection) -> Event:
    topic, partition = election.key
    loss = _loss_in_words(files, storage_dir, election)
    text = f"{topic}-{partition}: broker {election.winner} leads though out of sync: {loss}"
    return Event(EventKind.UNCLEAN_ELECTION, text, election.cause, topic=topic, partition=partition)


def _loss_in_words(files: Files, storage_dir: str, election: UncleanElection) -> str:
    (topic, partition), log = election.key, election.winners_log
    epochs = LeaderEpochs([EpochStart(*start) for start in log.epoch_starts])
    unshared = {}
    for broker_id in election.absent:
        directory = partition_directory(log_directory(storage_dir, broker_id), topic, partition)
        with suppress(OSError):
            unshared[broker_id] = unshared_offsets(files, directory, epochs, log.offset)
    if not unshared:
        return f"no other copy can be read, and any offsets from {max(log.offset, 0)} on are lost"
    broker_id, lost = max(unshared.items(), key=lambda found: len(found[1]))
    if not lost:
        return f"it has every record of broker {broker_id}"
    if len(lost) == 1:
        return f"offset {lost[0]}, on broker {broker_id}, is lost"
    return f"offsets {lost[0]} to {lost[-1]}, on broker {broker_id}, are lost"
