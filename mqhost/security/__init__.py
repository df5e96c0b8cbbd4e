"""TLS, logins and ACLs. `broker.BrokerSecurity` is the way in for a broker."""
