"""The CPU's part in finding uninitialised values: the step, and the routines on the shadow.

Only a sanitized kernel loads it. Importing a family of routines registers it.
"""

from warplift.targets.cpu.definedness import copies, products, routines

__all__ = ["copies", "products", "routines"]
