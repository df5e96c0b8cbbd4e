package mqhost;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ControlTest {
    private static final String VERSION = "read line; echo '{\"id\": 1, \"result\": {\"protocol\": %d}}'; read line";

    @TempDir
    Path directory;

    @Test
    void aMissingCommandSaysHowToInstallIt() {
        assertThatThrownBy(() -> Control.start(directory.resolve("mqhost").toString(), List.of()))
                .hasMessageContainingAll("Cannot run", "pipx install", "MQHOST_BIN");
    }

    @Test
    void anOldReleaseSaysHowToUpgradeIt() throws IOException {
        for (String old : List.of(script("no-control", "exit 2"), script("old-protocol", VERSION.formatted(0)))) {
            assertThatThrownBy(() -> Control.start(old, List.of())).hasMessageContainingAll("too old", "pipx install");
        }
    }

    @Test
    void aWrongOptionIsNotTakenForAnOldRelease() {
        assertThatThrownBy(() -> KafkaCluster.launch("--no-such-option"))
                .isInstanceOf(ConfigException.class)
                .hasMessageContaining("--no-such-option");
    }

    @Test
    void aCallFailsWhenTheProcessEndsUnderIt() throws IOException {
        try (Control control = Control.start(script("dies", VERSION.formatted(1)), List.of())) {
            assertThatThrownBy(() -> control.call("status")).isInstanceOf(NotRunningException.class);
            assertThatThrownBy(() -> control.call("status")).isInstanceOf(NotRunningException.class);
        }
    }

    @Test
    void aWrappersOwnLinesAreSkipped() throws IOException {
        try (Control control = Control.start(script("wraps", "echo Using 3.11; " + VERSION.formatted(1)), List.of())) {
            assertThat(control.hasEnded()).isFalse();
        }
    }

    private String script(String name, String text) throws IOException {
        Path file = Files.writeString(directory.resolve(name), "#!/bin/sh\n" + text + "\n");
        return Files.setPosixFilePermissions(file, PosixFilePermissions.fromString("rwx------"))
                .toString();
    }
}
