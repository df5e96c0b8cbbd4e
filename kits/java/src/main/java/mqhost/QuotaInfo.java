package mqhost;

/** One quota, such as a client id's producer_byte_rate. The names that it does not have are null. */
public record QuotaInfo(String user, String clientId, String ip, String key, double value) {}
