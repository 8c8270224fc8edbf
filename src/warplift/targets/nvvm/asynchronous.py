"""The PTX instructions for the asynchronous copies and mbarriers."""

from warplift.ir.identities import Rules


def asynchronous_rules(version: int) -> Rules:
    return Rules()
