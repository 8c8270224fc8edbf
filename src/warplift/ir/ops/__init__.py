"""Every op and attribute, from a file for each family. No operand gives poison or a signal."""

from warplift.ir.ops.asynchronous import *
from warplift.ir.ops.bulk import *
from warplift.ir.ops.clusters import *
from warplift.ir.ops.control import *
from warplift.ir.ops.floating import *
from warplift.ir.ops.formats import *
from warplift.ir.ops.integer import *
from warplift.ir.ops.matrix import *
from warplift.ir.ops.memory import *
from warplift.ir.ops.probes import *
from warplift.ir.ops.services import *
from warplift.ir.ops.system import *
from warplift.ir.ops.tensor_memory import *
from warplift.ir.ops.textures import *
from warplift.ir.ops.threads import *
from warplift.ir.ops.values import *
from warplift.ir.ops.warpgroup import *
