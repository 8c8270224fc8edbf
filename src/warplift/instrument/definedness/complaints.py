"""The words of the findings."""

from warplift.instrument.definedness.ops import Use
from warplift.instrument.sites import Complaint, Kind

ACTIONS = {
    Use.BRANCH: "branch", Use.GUARD: "access", Use.ADDRESS: "access", Use.OPERAND: "use",
    Use.OUTPUT: "use",
}  # fmt: skip
UNSET = "use of a variable that nothing had set"


def uninitialised(use: Use) -> Complaint:
    problem = f"{use} depends on an uninitialised value"
    return Complaint(Kind.UNINITIALISED, problem, "A write before that read would define it.")


# No finding as yet: it is kept for the message, in case the program copies it to the host.
LEFT_ON_DEVICE = Complaint(Kind.UNINITIALISED, "an uninitialised value is left in device memory")

# This one is an origin's, and takes the place of the use's own.
ABSENT_LANE = Complaint(
    Kind.MEMBERS,
    "a value is uninitialised, as it was shuffled from a lane that is no member or has exited",
    "Select it away, or have that lane take part.",
)
