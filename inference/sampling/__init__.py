"""The contract with fast samplers, the choice of route, and the chains."""
