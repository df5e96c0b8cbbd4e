"""What a broker notes about its clients, for the dashboard, the doctor and traces."""
