"""Decisions from the draws of any quantity: Bayes rules, discovery lists, ranks and partitions."""
