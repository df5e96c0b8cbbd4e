import { writeFileSync } from "node:fs";
import { withCluster } from "mqhost";

await withCluster({ brokers: 1 }, async (kafka) => {
  await kafka.runApp(["sleep", "600"]);
  writeFileSync(process.env.DATA_DIR_FILE, `${await kafka.dataDir()}\n`);
  await new Promise((resolve) => setTimeout(resolve, 600_000));
});
