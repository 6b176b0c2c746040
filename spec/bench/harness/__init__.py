"""Measures Neap beside its peers on one real Kafka broker. Run it through scripts/dev/bench."""
