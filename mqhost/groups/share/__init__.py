"""Share groups' membership (KIP-932). Who holds which record is up to the leaders: see `mqhost/share/`."""
