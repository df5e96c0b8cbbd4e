import type { Cluster, Options } from "./api.cjs";

/**
 * One cluster for the tests of this file or `describe`. It is reset before each test, and a failed test's
 * report gets its events and findings. Call it before any hook of yours that uses the cluster.
 */
export function useCluster(options?: Options): Cluster;
