; An atomic, a lane at a time. Each lane's operand in the worker's `data` becomes the old value.
define internal i1 @${name}(ptr %launch, ptr %worker, ptr %shared, ptr %stacks, i32 %site, i32 %memory, i32 %lanes) noinline #0 {
entry:
  %data = field(worker.data)
  br label %pick
pick:
  %left = phi i32 [ %lanes, %entry ], [ %rest, %next ]
  %none = icmp eq i32 %left, 0
  br i1 %none, label %done, label %find
find:
  %lane = call i32 @llvm.cttz.i32(i32 %left, i1 true)
  %place = call { ptr, i64 } @locate(ptr %launch, ptr %worker, ptr %shared, ptr %stacks, i32 %site, i32 %memory, i32 %lane, i64 ${size}, i1 true)
  %cell = extractvalue { ptr, i64 } %place, 0
  %faulted = icmp eq ptr %cell, null
  br i1 %faulted, label %done, label %update
update:
  %mine = getelementptr ${type}, ptr %data, i32 %lane
  %operand = load ${type}, ptr %mine
${update}
next:
  store ${type} %old, ptr %mine
  %below = sub i32 %left, 1
  %rest = and i32 %left, %below
  br label %pick
done:
  ret i1 %none
}
