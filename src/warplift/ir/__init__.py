"""The intermediate representation: typed SSA that describes what one GPU thread does."""
