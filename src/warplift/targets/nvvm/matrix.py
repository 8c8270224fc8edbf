"""The PTX instructions for the tensor-core ops."""

from warplift.ir.identities import Rules


def matrix_rules(version: int) -> Rules:
    return Rules()
