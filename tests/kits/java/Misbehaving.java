package shop;

import static org.junit.jupiter.api.Assertions.fail;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import mqhost.KafkaCluster;
import mqhost.junit.MqhostTest;
import org.junit.jupiter.api.Test;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.test.annotation.DirtiesContext;

/** Tests that do not pass, for test_java.py to watch. Maven skips them, as the name does not end in Test. */
@SpringBootTest
@MqhostTest(topics = "orders")
class Misbehaving {
    @Test
    @DirtiesContext
    void fails(KafkaCluster kafka) {
        kafka.broker(2).kill();
        fail("on purpose");
    }

    @Test
    void hangs(KafkaCluster kafka) throws IOException {
        kafka.runApp("sleep", "600");
        Files.writeString(Path.of(System.getenv("DATA_DIR_FILE")), kafka.dataDir() + "\n");
        kafka.waitForRecords("orders", 1);
    }
}
