"""Installed outside the checkout, with only its declared dependencies, mqhost serves a client."""

import json
import os
import sys
from pathlib import Path

import pytest
from confluent_kafka import Producer

from tools.reference_kafka import run_checked

CHECKOUT = Path(__file__).parents[2]


def from_a_wheel(directory):
    run_checked([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", directory, CHECKOUT])
    return next(directory.glob("mqhost-*.whl"))


def from_a_git_url(directory):
    """Which gives the latest commit, so a file that was never committed shows here."""
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", [from_a_wheel, from_a_git_url])
def test_an_installed_mqhost_serves_a_client(tmp_path, monkeypatch, source):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("MQHOST_DATA_DIR", os.fspath(tmp_path / "data"))
    run_checked([sys.executable, "-m", "venv", tmp_path / "venv"])
    run_checked([tmp_path / "venv/bin/pip", "install", "-q", source(tmp_path)], cwd=tmp_path)
    where = [tmp_path / "venv/bin/python", "-c", "import mqhost; print(mqhost.__file__)"]
    assert run_checked(where, cwd=tmp_path).startswith(os.fspath(tmp_path / "venv"))

    def mqhost(command):
        return run_checked([tmp_path / "venv/bin/mqhost", *command.split()], cwd=tmp_path)

    try:
        status = json.loads(mqhost("up -d --port 0 --topic orders --json"))
        producer = Producer({"bootstrap.servers": status["bootstrap_servers"]})
        producer.produce("orders", "hello")
        assert producer.flush(30) == 0
        assert mqhost("consume orders -e -g billing") == "hello\n"
        assert "doctor" in mqhost("completion bash")  # Which imports every command.
    finally:
        mqhost("down --purge")
    assert not (tmp_path / "data").exists()
