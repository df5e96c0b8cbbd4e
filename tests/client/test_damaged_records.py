"""A broker serves batches as they lie on disk, so it is the reader that must check them."""

from mqhost import Cluster
from tests.support.commands import Mqhost


def test_neither_consume_nor_export_passes_on_a_damaged_record(cluster):
    with Cluster(1, topics=["damaged"]) as source:
        for value in ("first", "second", "third"):
            source.produce("damaged", value)
        (segment,) = (source.data_dir / "broker-1" / "damaged-0").glob("*.log")
        with segment.open("r+b") as file:
            file.seek(file.read().index(b"second"))
            file.write(b"S")
        mqhost = Mqhost("--data-dir", source.data_dir)

        for options in ("", "-g readers", "-g readers"):
            result = mqhost.attempt(f"consume damaged -e {options}")
            assert result.status == 1 and result.lines in ([], ["first"])
            assert "damaged-0" in result.err and "offset 1" in result.err and "mqhost dump" in result.err
        assert "mqhost dump" in mqhost.refusal("export --to", cluster.bootstrap_servers)
        assert [record.value for record in cluster.records("damaged")] in ([], [b"first"])

        assert mqhost("consume damaged -e -o 2").lines == ["third"]
        assert mqhost("consume damaged -e -X check.crcs=false").lines == ["first", "Second", "third"]
