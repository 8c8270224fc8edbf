  ; The update of atomic.ll for a sum of floats.
  br label %attempt
attempt:
  %old = load atomic ${type}, ptr %cell monotonic, align ${size}
${sum}
  %outcome = cmpxchg ptr %cell, ${type} %old, ${type} %new monotonic monotonic
  %stored = extractvalue { ${type}, i1 } %outcome, 1
  br i1 %stored, label %next, label %attempt
