; Takes blocks from the launch, a few at a time, and runs each to its end.
define internal void @take_blocks(ptr %launch, ptr %worker) alwaysinline #0 {
entry:
  call void @forget_regions(ptr %worker)
  %next_block = field(launch.next_block)
  %blocks_at = field(launch.blocks)
  %blocks = load i64, ptr %blocks_at
  %turn_at = field(launch.blocks_per_turn)
  %turn = load i64, ptr %turn_at
  br label %claim
claim:
  %first = atomicrmw add ptr %next_block, i64 %turn monotonic
  %beyond = add i64 %first, %turn
  %end = call i64 @llvm.umin.i64(i64 %beyond, i64 %blocks)
  %some = icmp ult i64 %first, %end
  br i1 %some, label %block, label %done
block:
  %number = phi i64 [ %first, %claim ], [ %following, %next ]
  %going = call i1 @is_going(ptr %launch)
  br i1 %going, label %run, label %done
run:
  call void @place_cluster(ptr %launch, ptr %worker, i64 %number)
  %outcome = call i32 @run_cluster(ptr %launch, ptr %worker, i1 false)
  %finished = icmp eq i32 %outcome, ${FINISHED}
  br i1 %finished, label %next, label %done
next:
  %following = add i64 %number, 1
  %more = icmp ult i64 %following, %end
  br i1 %more, label %block, label %claim
done:
  ret void
}
