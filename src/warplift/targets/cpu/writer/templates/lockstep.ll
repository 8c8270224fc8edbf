; Runs a block whose warps each stay together. Every round takes each warp to its next barrier.
define internal i32 @run_block(ptr %launch, ptr %worker, i1 %resuming) alwaysinline #0 {
entry:
  %fresh = xor i1 %resuming, true
  br label %round
round:
  %starting = phi i1 [ %fresh, %entry ], [ false, %go_on ]
  %patience = phi i32 [ ${PATIENCE}, %entry ], [ %patience_left, %go_on ]
  br label %visit
visit:
  %index = phi i32 [ 0, %round ], [ %following, %next ]
  %waiting = phi i32 [ 0, %round ], [ %now_waiting, %next ]
  %warp = call ptr @warp_at(ptr %worker, i32 %index)
  %at_barrier = field(warp.at_barrier)
  %position_at = field(warp.positions)
  %parked = load i32, ptr %at_barrier
  %resumed_at = load i32, ptr %position_at
  %all = call i32 @lanes_of(i32 %index)
  %lanes = select i1 %starting, i32 %all, i32 %parked
  %position = select i1 %starting, i32 0, i32 %resumed_at
  %living = icmp ne i32 %lanes, 0
  br i1 %living, label %run, label %next
run:
  store i32 0, ptr %at_barrier
  %going = call i1 @resume(ptr %launch, ptr %worker, i32 %index, i32 %position, i32 %lanes)
  br i1 %going, label %ran, label %stopped
ran:
  %left_waiting = load i32, ptr %at_barrier
  br label %next
next:
  %parked_again = phi i32 [ 0, %visit ], [ %left_waiting, %ran ]
  %now_waiting = or i32 %waiting, %parked_again
  %following = add i32 %index, 1
  %more = icmp ult i32 %following, ${warps}
  br i1 %more, label %visit, label %visited
visited:
  %any_waiting = icmp ne i32 %now_waiting, 0
  %can_wait = icmp ne i32 ${warp_stride}, 0
  %unfinished = and i1 %any_waiting, %can_wait
  br i1 %unfinished, label %barrier, label %finished
barrier:
  call void @close_tally(ptr %worker, i32 0)
  %still_going = call i1 @is_going(ptr %launch)
  br i1 %still_going, label %go_on, label %stopped
go_on:
  %patience_left = sub i32 %patience, ${pauses}
  %has_had_its_turn = icmp sle i32 %patience_left, 0
  br i1 %has_had_its_turn, label %paused, label %round
paused:
  ret i32 ${PAUSED}
finished:
  ret i32 ${FINISHED}
stopped:
  ret i32 ${STOPPED}
}
