; A cluster's blocks lie in neighbouring workers, and take turns on one core.
define internal void @place_cluster(ptr %launch, ptr %first, i64 %number) #0 {
entry:
  %corner = call <3 x i32> @first_block(ptr %launch, i64 %number)
  br label %place
place:
  %rank = phi i32 [ 0, %entry ], [ %following, %place ]
  %worker = getelementptr [${block_bytes} x i8], ptr %first, i32 %rank
  %within = call <3 x i32> @coordinates(i32 %rank)
  %indices = add <3 x i32> %corner, %within
  call void @place_block(ptr %worker, <3 x i32> %indices)
  call void @forget_regions(ptr %worker)
  %rank_at = field(worker.rank)
  %outcome_at = field(worker.outcome)
  store i32 %rank, ptr %rank_at
  store i32 ${PAUSED}, ptr %outcome_at
  %following = add i32 %rank, 1
  %more = icmp ult i32 %following, ${cluster_size}
  br i1 %more, label %place, label %done
done:
  ret void
}

define internal <3 x i32> @coordinates(i32 %rank) alwaysinline #0 {
  %one = insertelement <1 x i32> poison, i32 %rank, i32 0
  %ranks = shufflevector <1 x i32> %one, <1 x i32> poison, <3 x i32> zeroinitializer
  %quotients = udiv <3 x i32> %ranks, ${cluster_steps}
  %within = urem <3 x i32> %quotients, ${cluster}
  ret <3 x i32> %within
}

; Each pass gives every block a turn, and then tries the cluster's barrier.
define internal i32 @run_cluster(ptr %launch, ptr %first, i1 %resuming) #0 {
entry:
  br label %pass
pass:
  %begun = phi i1 [ %resuming, %entry ], [ true, %go_on ]
  %patience = phi i32 [ ${PATIENCE}, %entry ], [ %patience_left, %go_on ]
  br label %visit
visit:
  %rank = phi i32 [ 0, %pass ], [ %following, %next ]
  %any_paused = phi i1 [ false, %pass ], [ %now_paused, %next ]
  %last_stuck = phi ptr [ null, %pass ], [ %now_stuck, %next ]
  %worker = getelementptr [${block_bytes} x i8], ptr %first, i32 %rank
  %outcome_at = field(worker.outcome)
  %earlier = load i32, ptr %outcome_at
  %was_finished = icmp eq i32 %earlier, ${FINISHED}
  br i1 %was_finished, label %next, label %run
run:
  %reached = call i32 @run_block(ptr %launch, ptr %worker, i1 %begun)
  store i32 %reached, ptr %outcome_at
  %is_stopped = icmp eq i32 %reached, ${STOPPED}
  br i1 %is_stopped, label %stopped, label %next
next:
  %outcome = phi i32 [ ${FINISHED}, %visit ], [ %reached, %run ]
  %is_paused = icmp eq i32 %outcome, ${PAUSED}
  %is_stuck = icmp eq i32 %outcome, ${STUCK}
  %now_paused = or i1 %any_paused, %is_paused
  %now_stuck = select i1 %is_stuck, ptr %worker, ptr %last_stuck
  %following = add i32 %rank, 1
  %more = icmp ult i32 %following, ${cluster_size}
  br i1 %more, label %visit, label %visited
visited:
  %released = call i1 @try_cluster_barrier(ptr %first)
  %can_run = or i1 %now_paused, %released
  br i1 %can_run, label %go_on, label %over
go_on:
  ; No block pauses in a loop that stops at the cluster's barrier each time round.
  %patience_left = sub i32 %patience, 1
  %is_impatient = icmp eq i32 %patience_left, 0
  %has_had_its_turn = or i1 %now_paused, %is_impatient
  %gives_way = and i1 %has_had_its_turn, ${may_wait}
  br i1 %gives_way, label %paused, label %pass
over:
  %all_finished = icmp eq ptr %now_stuck, null
  br i1 %all_finished, label %finished, label %deadlock
deadlock:
  call void @report_deadlock(ptr %launch, ptr %now_stuck)
  br label %stopped
paused:
  ret i32 ${PAUSED}
finished:
  ret i32 ${FINISHED}
stopped:
  ret i32 ${STOPPED}
}

define internal ptr @warp_of_cluster(ptr %first, i32 %number) alwaysinline #0 {
  %rank = udiv i32 %number, ${warps}
  %index = urem i32 %number, ${warps}
  %worker = getelementptr [${block_bytes} x i8], ptr %first, i32 %rank
  %warp = call ptr @warp_at(ptr %worker, i32 %index)
  ret ptr %warp
}

; A phase ends when every thread that is alive has arrived. Those may then pass one wait.
; True if any that was waiting did.
define internal i1 @try_cluster_barrier(ptr %first) #0 {
entry:
  %warps = mul i32 ${warps}, ${cluster_size}
  br label %count
count:
  %number = phi i32 [ 0, %entry ], [ %following, %count ]
  %missing = phi i32 [ 0, %entry ], [ %now_missing, %count ]
  %warp = call ptr @warp_of_cluster(ptr %first, i32 %number)
  %alive_at = field(warp.alive)
  %arrived_at = field(warp.cluster_arrived)
  %alive = load i32, ptr %alive_at
  %arrived = load i32, ptr %arrived_at
  %others = xor i32 %arrived, -1
  %late = and i32 %alive, %others
  %now_missing = or i32 %missing, %late
  %following = add i32 %number, 1
  %more = icmp ult i32 %following, %warps
  br i1 %more, label %count, label %counted
counted:
  %ends = icmp eq i32 %now_missing, 0
  br label %release
release:
  %releasing = phi i32 [ 0, %counted ], [ %after, %release ]
  %any = phi i32 [ 0, %counted ], [ %now_any, %release ]
  %its_warp = call ptr @warp_of_cluster(ptr %first, i32 %releasing)
  %lanes = call i32 @pass_cluster_barrier(ptr %its_warp, i1 %ends)
  %now_any = or i32 %any, %lanes
  %after = add i32 %releasing, 1
  %more_to_release = icmp ult i32 %after, %warps
  br i1 %more_to_release, label %release, label %done
done:
  %released = icmp ne i32 %now_any, 0
  ret i1 %released
}

define internal i32 @pass_cluster_barrier(ptr %warp, i1 %ends) alwaysinline #0 {
  %arrived_at = field(warp.cluster_arrived)
  %admitted_at = field(warp.cluster_admitted)
  %waiting_at = field(warp.at_cluster)
  %ready_at = field(warp.ready)
  %arrived = load i32, ptr %arrived_at
  %admitted = load i32, ptr %admitted_at
  %waiting = load i32, ptr %waiting_at
  %ready = load i32, ptr %ready_at
  %newly = select i1 %ends, i32 %arrived, i32 0
  %may_pass = or i32 %admitted, %newly
  %passing = and i32 %may_pass, %waiting
  %still_arrived = xor i32 %arrived, %newly
  %still_admitted = xor i32 %may_pass, %passing
  %still_waiting = xor i32 %waiting, %passing
  %now_ready = or i32 %ready, %passing
  store i32 %still_arrived, ptr %arrived_at
  store i32 %still_admitted, ptr %admitted_at
  store i32 %still_waiting, ptr %waiting_at
  store i32 %now_ready, ptr %ready_at
  ret i32 %passing
}
