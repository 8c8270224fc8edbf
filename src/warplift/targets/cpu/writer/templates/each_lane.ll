; The moves of scattered.ll for a store or an atomic, which has at least one lane.
some:
  %word_step = add i64 4, 0
  br label %find
find:
  %left = phi i32 [ %lanes, %some ], [ %rest, %next ]
  %lane = call i32 @llvm.cttz.i32(i32 %left, i1 true)
  %mine = getelementptr ${type}, ptr %items, i32 %lane
  %index_at = getelementptr ${index}, ptr %indices, i32 %lane
  %index = load ${index}, ptr %index_at
  %wide_index = ${extend} ${index} %index to i64
  %offset = mul i64 %wide_index, ${scale}
  %address = add i64 %origin, %offset
  %cell = inttoptr i64 %address to ptr
${move}
next:
  %below = sub i32 %left, 1
  %rest = and i32 %left, %below
  %more = icmp ne i32 %rest, 0
  br i1 %more, label %find, label %done
