"""What an unclean election lost. Kafka cannot say, but here the absent replicas' files are at hand."""

from contextlib import suppress

from mqhost.controller.elections import UncleanElection
from mqhost.disk.divergence import unshared_offsets
from mqhost.disk.files import Files
from mqhost.disk.leader_epochs import EpochStart, LeaderEpochs
from mqhost.layout import log_directory, partition_directory
from mqhost.observe.events import Event, EventKind


class Losses:
    def __init__(self, files: Files, storage_dir: str) -> None:
        self._files = files
        self._storage_dir = storage_dir

    def describe(self, election: UncleanElection) -> Event:
        """It blocks."""
        topic, partition = election.key
        text = (
            f"{topic}-{partition}: broker {election.winner} leads though out of sync: {self._loss(election)}"
        )
        return Event(EventKind.UNCLEAN_ELECTION, text, election.cause, topic=topic, partition=partition)

    def _loss(self, election: UncleanElection) -> str:
        (topic, partition), log = election.key, election.winners_log
        epochs = LeaderEpochs([EpochStart(*start) for start in log.epoch_starts])
        unshared = {}
        for broker_id in election.absent:
            directory = partition_directory(log_directory(self._storage_dir, broker_id), topic, partition)
            with suppress(OSError):
                unshared[broker_id] = unshared_offsets(self._files, directory, epochs, log.offset)
        if not unshared:
            return f"no other copy can be read, and any offsets from {max(log.offset, 0)} on are lost"
        broker_id, lost = max(unshared.items(), key=lambda found: len(found[1]))
        if not lost:
            return f"it has every record of broker {broker_id}"
        if len(lost) == 1:
            return f"offset {lost[0]}, on broker {broker_id}, is lost"
        return f"offsets {lost[0]} to {lost[-1]}, on broker {broker_id}, are lost"
