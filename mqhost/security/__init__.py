"""TLS, logins and ACLs."""
