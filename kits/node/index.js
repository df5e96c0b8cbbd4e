import kit from "./index.cjs";

export const { ConfigError, MqhostError, NotRunningError, WaitTimeoutError, withCluster } = kit;
