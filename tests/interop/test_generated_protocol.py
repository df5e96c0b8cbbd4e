"""Adding an API begins with the generator, so it must still run, and write just what is checked in."""

from tools import generate_protocol


def test_the_generator_writes_the_messages_that_are_checked_in(tmp_path, monkeypatch):
    checked_in = generate_protocol.PROTOCOL
    monkeypatch.chdir(checked_in.parents[1])  # Where ruff finds its settings.
    monkeypatch.setattr(generate_protocol, "PROTOCOL", tmp_path)
    generate_protocol.main()

    def sources(folder):
        return {
            path.name: path.read_text() for path in [folder / "error_codes.py", *folder.glob("messages/*.py")]
        }

    assert sources(tmp_path) == sources(checked_in)
