  ; The update of atomic.ll for a compare and swap.
  %replacements = field(worker.operands)
  %replacement_at = getelementptr ${type}, ptr %replacements, i32 %lane
  %replacement = load ${type}, ptr %replacement_at
  %outcome = cmpxchg ptr %cell, ${type} %operand, ${type} %replacement monotonic monotonic
  %old = extractvalue { ${type}, i1 } %outcome, 0
  br label %next
