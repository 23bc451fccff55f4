"""What every process needs: settings, Kafka clients, status reports, and finding a local `up`."""
