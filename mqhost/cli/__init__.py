'''The `mqhost` command. Its flags and `--json` output are public; these modules are not.

Each command is the module of the same name, listed in `main.COMMANDS` and imported only when asked
for. The module has one entry, `define`:

    def define(parser: Parser) -> None:
        parser.runs(show, example="mqhost status --json", json=True)

or, for a family of actions:

    def define(parser: Parser) -> None:
        delete = parser.action("delete", delete_topic, "Delete a topic", "orders")
        delete.add_argument("name")

    def delete_topic(arguments: Namespace) -> None:
        """May return an exit status. Fails by raising MqhostError, or UsageError for wrong usage."""

`parser` builds the arguments, `output` prints, and `target` finds the cluster that is meant.
'''
