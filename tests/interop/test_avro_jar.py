"""Apache Avro's own jar, which Confluent's registry uses, agrees with us on seeded, generated schemas."""

import copy
import json
import random
from collections import Counter
from pathlib import Path

import pytest

from mqhost.schema_registry.formats import SchemaError, incompatibilities, parse
from tools.reference_kafka import cached, java_command, maven_jars, run_checked

pytestmark = pytest.mark.timeout(600)  # The first test fetches Avro's jars.

JUDGE = Path(__file__).parent / "drivers/java/AvroJudge.java"
PAIRS = 3000
PRIMITIVES = ["null", "boolean", "int", "long", "float", "double", "bytes", "string"]
NAMESPACES = ["", "shop", "shop.eu"]
ODD_VALUES = [None, True, 0, -7, 2**31, 1.5, 1e-4, 1.25e7, "", "A", "NaN", 'é\x1f\n"😀', [], [1], {}]
LOGICAL_TYPES = {"int": "date", "long": "timestamp-micros", "string": "uuid", "boolean": "unheard-of"}


class Generator:
    """Most of its schemas are valid. Some repeat a name or a branch, or have a default of the wrong type."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = []

    def sometimes(self, chance):
        return self.random.random() < chance

    def type(self, depth=0):
        kinds = ["primitive"] * (1 + 2 * depth) + ["record"] * 3 + ["enum", "fixed", "array", "map", "union"]
        kind = self.random.choice(kinds + ["name"] * bool(self.names)) if depth < 4 else "primitive"
        if kind == "name":
            name = self.random.choice(self.names) if self.sometimes(0.8) else f"T{len(self.names)}"
            return {"type": name} if self.sometimes(0.05) else name
        if kind == "union":
            return [self.type(depth + 1) for _ in range(self.random.choice([0, 1, 2, 2, 2, 3]))]
        if kind == "primitive":
            name = self.random.choice(PRIMITIVES)
            if self.sometimes(0.1) and name in LOGICAL_TYPES:
                return {"logicalType": LOGICAL_TYPES[name], "type": name}
            return self.decorated({"type": name}) if self.sometimes(0.2) else name
        if kind in ("array", "map"):
            return self.decorated(
                {"type": kind, "items" if kind == "array" else "values": self.type(depth + 1)}
            )
        return self.decorated(self.named(kind, depth))

    def named(self, kind, depth):
        node = {"type": kind, "name": f"T{len(self.names)}"}
        if self.sometimes(0.2):
            node["name"] = f"{self.random.choice(NAMESPACES)}.{node['name']}"
        if self.sometimes(0.3):
            node["namespace"] = self.random.choice(NAMESPACES)
        self.names.append(node["name"].removeprefix("."))
        if self.sometimes(0.2):
            node["aliases"] = self.random.sample(["T0", "T1", "shop.T0", "shop.string"], 2)
        if kind == "record":
            names = self.random.sample("abcd", self.random.randint(0, 3))
            node["fields"] = [self.field(name, depth) for name in names]
        elif kind == "enum":
            node["symbols"] = self.random.sample("ABC", self.random.randint(1, 3))
            if self.sometimes(0.2):
                node["default"] = "A"
        else:
            node["size"] = self.random.randint(0, 2)
        return node

    def field(self, name, depth):
        node = {"name": name, "type": self.type(depth + 1)}
        if self.sometimes(0.1):
            node["default"] = self.random.choice(ODD_VALUES)
        elif self.sometimes(0.2):
            node |= {"type": ["null", node["type"]], "default": None}
        if self.sometimes(0.15):
            node["aliases"] = self.random.sample("abcd", self.random.randint(0, 2))
        if self.sometimes(0.1):
            node["order"] = self.random.choice(["ascending", "DESCENDING", "ignore"])
        return self.decorated(node)

    def decorated(self, node):
        for key in ("doc", "zebra", "connect.name", "size"):
            if self.sometimes(0.08):
                node.setdefault(key, self.random.choice(ODD_VALUES))
        return dict(self.random.sample(list(node.items()), len(node)))

    def changed(self, schema):
        """A copy with one small edit, of the kinds that people make."""
        holder = [copy.deepcopy(schema)]
        parent, key = self.random.choice(list(places(holder)))
        value = parent[key]
        if key == "name":
            parent[key] = self.random.choice(["Other", "d", "é", "a-b"])
            if self.sometimes(0.5):
                parent["aliases"] = [value.removeprefix(".")]
        elif key == "fields" and self.sometimes(0.6):
            value.append(self.field("e", 2))
        elif key == "size":
            parent[key] = 1
        elif isinstance(value, list) and value:
            value.pop(self.random.randrange(len(value)))
        elif value in PRIMITIVES and key in ("type", "items", "values", 0, 1):
            parent[key] = self.random.choice([*PRIMITIVES, ["null", value]])
        elif parent is not holder and self.sometimes(0.3):
            del parent[key]
        return holder[0]


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.fixture(scope="module")
def answers():
    """Each pair of schemas, with what the jar said of it."""
    questions = []
    for seed in range(PAIRS):
        generator = Generator(seed)
        schema = generator.type()
        pair = [json.dumps(schema), json.dumps(generator.changed(generator.changed(schema)))]
        questions.append(dict(zip(("reader", "writer"), pair[:: 1 if seed % 2 else -1], strict=True)))
    jars = maven_jars("avro", ["org.apache.avro:avro:1.12.1"])
    classes = cached(
        "avro-judge",
        JUDGE.read_text(),
        lambda to: run_checked(["javac", "-cp", f"{jars}/*", "-d", to, JUDGE]),
    )
    command = java_command("AvroJudge", class_path=[classes], jar_directory=jars, log_level="OFF")
    output = run_checked(command, stdin="".join(f"{json.dumps(question)}\n" for question in questions))
    return list(zip(questions, map(json.loads, output.rstrip("\n").split("\n")), strict=True))


def printed(text):
    try:
        return parse("AVRO", text).text
    except SchemaError:
        return None


def test_the_jar_refuses_and_prints_as_we_do(answers):
    theirs = {question[side]: answer[side] for question, answer in answers for side in question}
    assert [(text, printed(text), theirs[text]) for text in theirs if printed(text) != theirs[text]] == []
    assert min(Counter(text is None for text in theirs.values()).values()) > PAIRS / 10


def test_the_jar_gives_our_verdicts(answers):
    verdicts = Counter()
    for question, answer in answers:
        if "compatible" in answer:
            reader, writer = parse("AVRO", question["reader"]), parse("AVRO", question["writer"])
            assert (not incompatibilities("BACKWARD", reader, [(1, writer)])) == answer["compatible"], (
                question
            )
            verdicts[answer["compatible"]] += 1
    assert min(verdicts[True], verdicts[False]) > PAIRS / 20


def test_we_read_what_the_jar_writes_and_write_it_back(answers):
    written = [(question["writer"], answer["data"]) for question, answer in answers if answer.get("data")]
    same_bytes = 0
    for text, hexadecimal in written:
        schema, data = parse("AVRO", text), bytes.fromhex(hexadecimal)
        value = schema.decode(data)
        assert schema.decode(schema.encode(value)) == value, text
        same_bytes += schema.encode(value) == data
    # The rest have a union in which another branch holds the value as well.
    assert same_bytes > 0.95 * len(written) > PAIRS / 4
