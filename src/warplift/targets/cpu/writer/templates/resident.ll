; Runs blocks that may wait for other blocks, kernels or the host. Each that has begun stays in a
; worker of its own, and a pass gives each a turn. A cooperative launch takes in all that it can.
; Any other holds one block at a time, and doubles that whenever many passes have finished none.
define internal void @take_blocks(ptr %launch, ptr %first) alwaysinline #0 {
entry:
  %next_block = field(launch.next_block)
  %blocks_at = field(launch.blocks)
  %slots_at = field(launch.slots)
  %workspace_at = field(launch.workspace)
  %give_way_at = field(launch.give_way)
  %blocks = load i64, ptr %blocks_at
  %slots = load i64, ptr %slots_at
  %workspace = load i64, ptr %workspace_at
  %give_way = load ptr, ptr %give_way_at
  %cooperative = icmp ne i64 %workspace, 0
  %at_first = select i1 %cooperative, i64 %slots, i64 1
  %wanted = alloca i64  ; how many blocks to hold; 0 once the launch has no more
  %held = alloca i64
  %used = alloca i64  ; the workers that have been made ready
  %stalls = alloca i64
  store i64 %at_first, ptr %wanted
  store i64 0, ptr %held
  store i64 0, ptr %used
  store i64 0, ptr %stalls
  br label %pass
pass:
  %going = call i1 @is_going(ptr %launch)
  br i1 %going, label %visit, label %done
visit:
  %slot = phi i64 [ 0, %pass ], [ %following, %next ]
  %worker = getelementptr [${worker_bytes} x i8], ptr %first, i64 %slot
  %busy_at = field(worker.busy)
  %now_used = load i64, ptr %used
  %now_held = load i64, ptr %held
  %now_wanted = load i64, ptr %wanted
  %has_room = icmp ult i64 %now_held, %now_wanted
  %is_ready = icmp ult i64 %slot, %now_used
  br i1 %is_ready, label %look, label %beyond
beyond:
  br i1 %has_room, label %prepare, label %passed
prepare:
  call void @forget_regions(ptr %worker)
  %one_more_used = add i64 %slot, 1
  store i64 %one_more_used, ptr %used
  store i32 0, ptr %busy_at
  br label %look
look:
  %busy = load i32, ptr %busy_at
  %resuming = icmp ne i32 %busy, 0
  br i1 %resuming, label %run, label %idle
idle:
  br i1 %has_room, label %claim, label %next
claim:
  %number = atomicrmw add ptr %next_block, i64 1 monotonic
  %exists = icmp ult i64 %number, %blocks
  br i1 %exists, label %admit, label %exhausted
exhausted:
  store i64 0, ptr %wanted
  br label %next
admit:
  call void @place_cluster(ptr %launch, ptr %worker, i64 %number)
  %one_more_held = add i64 %now_held, 1
  store i64 %one_more_held, ptr %held
  store i32 1, ptr %busy_at
  br label %run
run:
  %outcome = call i32 @run_cluster(ptr %launch, ptr %worker, i1 %resuming)
  switch i32 %outcome, label %done [ i32 ${PAUSED}, label %next i32 ${FINISHED}, label %retire ]
retire:
  %with_this = load i64, ptr %held
  %without_this = sub i64 %with_this, 1
  store i64 %without_this, ptr %held
  store i32 0, ptr %busy_at
  store i64 0, ptr %stalls
  br label %next
next:
  %following = add i64 %slot, 1
  %more = icmp ult i64 %following, %slots
  br i1 %more, label %visit, label %passed
passed:
  %still_held = load i64, ptr %held
  %still_wanted = load i64, ptr %wanted
  %empty = icmp eq i64 %still_held, 0
  br i1 %empty, label %start_over, label %waiting
start_over:
  %is_over = icmp eq i64 %still_wanted, 0
  store i64 1, ptr %wanted
  store i64 1, ptr %used
  br i1 %is_over, label %done, label %pass
waiting:
  call i32 %give_way()
  %earlier_stalls = load i64, ptr %stalls
  %now_stalls = add i64 %earlier_stalls, 1
  %is_stuck = icmp eq i64 %now_stalls, ${MOST_STALLS}
  %stalls_left = select i1 %is_stuck, i64 0, i64 %now_stalls
  %twice = shl i64 %still_wanted, 1
  %most = call i64 @llvm.umin.i64(i64 %twice, i64 %slots)
  %then_wanted = select i1 %is_stuck, i64 %most, i64 %still_wanted
  store i64 %stalls_left, ptr %stalls
  store i64 %then_wanted, ptr %wanted
  br label %pass
done:
  ret void
}
