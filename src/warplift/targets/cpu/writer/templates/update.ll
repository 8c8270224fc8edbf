  ; The move of lanes.ll for an atomic in a window, which no other core can reach.
  %operand = load ${type}, ptr %mine
  %old = load ${type}, ptr %cell
${sum}
  store ${type} %new, ptr %cell
  store ${type} %old, ptr %mine
  br label %next
