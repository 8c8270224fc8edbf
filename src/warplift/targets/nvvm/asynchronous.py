from warplift.targets.inline_ptx.asynchronous import CLUSTER_REGISTER, IN_CLUSTER_SPACE  # noqa: F401
