"""What an idempotent producer is told while its leader's disk is full."""

from mqhost.protocol.error_codes import ErrorCode

PRODUCER = {"producer_id": 7, "producer_epoch": 0}


def test_batches_in_flight_behind_one_that_the_disk_refused_are_not_called_out_of_order(story):
    orders = story.create_partition([1, 2, 3])
    orders.produce(b"0", base_sequence=0, **PRODUCER)
    story.disks[1].full = True
    writes = [orders.send(b"%d" % sequence, base_sequence=sequence, **PRODUCER) for sequence in (1, 2)]
    story.disks[1].full = False
    writes.append(orders.send(b"3", base_sequence=3, **PRODUCER))
    assert [write.result.error_code for write in writes] == [ErrorCode.KAFKA_STORAGE_ERROR] * 3
    for sequence in (1, 2, 3):
        orders.produce(b"%d" % sequence, base_sequence=sequence, **PRODUCER)
    assert orders.consume() == [b"0", b"1", b"2", b"3"]

    story.advance(5000)
    gap = orders.send(b"9", base_sequence=9, **PRODUCER)
    assert gap.result.error_code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER
