; Runs a block whose lanes wait for each other. Each round runs every lane that is ready, and then
; releases those whose wait is over. So lanes that met have all read what they exchanged before
; the next meeting overwrites it.
define internal i32 @run_block(ptr %launch, ptr %worker, i1 %resuming) #0 {
entry:
  %in_use = field(worker.barriers_in_use)
  br i1 %resuming, label %round, label %begin
begin:
  %arrived = field(worker.arrived)
  store i32 0, ptr %in_use
  store <${BARRIERS} x i32> zeroinitializer, ptr %arrived, align 4
  br label %prepare
prepare:
  %fresh = phi i32 [ 0, %begin ], [ %after_fresh, %prepare ]
  call void @start_warp(ptr %worker, i32 %fresh)
  %after_fresh = add i32 %fresh, 1
  %more_fresh = icmp ult i32 %after_fresh, ${warps}
  br i1 %more_fresh, label %prepare, label %round
round:
  %patience = phi i32 [ ${PATIENCE}, %entry ], [ ${PATIENCE}, %prepare ], [ %patience_left, %go_on ]
  %still_going = call i1 @is_going(ptr %launch)
  br i1 %still_going, label %visit, label %stopped
visit:
  %index = phi i32 [ 0, %round ], [ %following, %next ]
  %any_ready = phi i32 [ 0, %round ], [ %now_ready, %next ]
  %any_yielded = phi i32 [ 0, %round ], [ %now_yielded, %next ]
  %last_living = phi i32 [ -1, %round ], [ %now_last, %next ]
  %warp = call ptr @warp_at(ptr %worker, i32 %index)
  %going = call i1 @run_ready_lanes(ptr %launch, ptr %worker, ptr %warp, i32 %index)
  br i1 %going, label %next, label %stopped
next:
  %yielded_at = field(warp.ready)
  %yielded = load i32, ptr %yielded_at
  %now_yielded = or i32 %any_yielded, %yielded
  %ready = call i32 @end_meetings(ptr %warp)
  %now_ready = or i32 %any_ready, %ready
  %alive_at = field(warp.alive)
  %alive = load i32, ptr %alive_at
  %living = icmp ne i32 %alive, 0
  %now_last = select i1 %living, i32 %index, i32 %last_living
  %following = add i32 %index, 1
  %more = icmp ult i32 %following, ${warps}
  br i1 %more, label %visit, label %visited
visited:
  %used = load i32, ptr %in_use
  %all_exited = icmp slt i32 %now_last, 0
  br i1 %all_exited, label %finished, label %barriers
barriers:
  %untried = phi i32 [ %used, %visited ], [ %later, %barrier ]
  %can_run = phi i32 [ %now_ready, %visited ], [ %now_can_run, %barrier ]
  %tried_all = icmp eq i32 %untried, 0
  br i1 %tried_all, label %decide, label %barrier
barrier:
  %number = call i32 @llvm.cttz.i32(i32 %untried, i1 true)
  %opened = call i32 @try_barrier(ptr %worker, i32 %number)
  %now_can_run = or i32 %can_run, %opened
  %below = sub i32 %untried, 1
  %later = and i32 %untried, %below
  br label %barriers
decide:
  %stuck = icmp eq i32 %can_run, 0
  br i1 %stuck, label %blocked, label %go_on
go_on:
  ; Lanes that poll are likely to be waiting. Those at barriers are likely to be at work.
  %polls = icmp ne i32 %now_yielded, 0
  %cost = select i1 %polls, i32 ${POLLING_COST}, i32 1
  %spent = mul i32 %cost, ${pauses}
  %patience_left = sub i32 %patience, %spent
  %has_had_its_turn = icmp sle i32 %patience_left, 0
  br i1 %has_had_its_turn, label %paused, label %round
paused:
  ret i32 ${PAUSED}
blocked:
  br i1 ${clustered}, label %awaits_cluster, label %deadlock
awaits_cluster:
  ret i32 ${STUCK}
deadlock:
  call void @report_deadlock(ptr %launch, ptr %worker)
  br label %stopped
finished:
  ret i32 ${FINISHED}
stopped:
  ret i32 ${STOPPED}
}

define internal void @start_warp(ptr %worker, i32 %index) #0 {
  %warp = call ptr @warp_at(ptr %worker, i32 %index)
  %lanes = call i32 @lanes_of(i32 %index)
  %alive = field(warp.alive)
  %ready = field(warp.ready)
  %positions = field(warp.positions)
  store i32 %lanes, ptr %alive
  store i32 %lanes, ptr %ready
  store <32 x i32> zeroinitializer, ptr %positions, align 64
  %arrived = field(warp.cluster_arrived)
  %admitted = field(warp.cluster_admitted)
  store i32 0, ptr %arrived
  store i32 0, ptr %admitted
  ret void
}

; The lanes among a set whose word in a table is the given one.
define internal i32 @lanes_with(ptr %table, i32 %word, i32 %among) alwaysinline #0 {
  %words = load <32 x i32>, ptr %table, align 64
  %first = insertelement <1 x i32> poison, i32 %word, i32 0
  %everywhere = shufflevector <1 x i32> %first, <1 x i32> poison, <32 x i32> zeroinitializer
  %equal = icmp eq <32 x i32> %words, %everywhere
  %bits = bitcast <32 x i1> %equal to i32
  %lanes = and i32 %bits, %among
  ret i32 %lanes
}

define internal i32 @word_of_first(ptr %table, i32 %lanes) alwaysinline #0 {
  %lane = call i32 @llvm.cttz.i32(i32 %lanes, i1 true)
  %word_at = getelementptr i32, ptr %table, i32 %lane
  %word = load i32, ptr %word_at
  ret i32 %word
}

; Lanes at one position run together.
define internal i1 @run_ready_lanes(ptr %launch, ptr %worker, ptr %warp, i32 %index) #0 {
entry:
  %ready_at = field(warp.ready)
  %positions = field(warp.positions)
  %ready = load i32, ptr %ready_at
  store i32 0, ptr %ready_at
  br label %pick
pick:
  %left = phi i32 [ %ready, %entry ], [ %rest, %run ]
  %none = icmp eq i32 %left, 0
  br i1 %none, label %done, label %run
run:
  %position = call i32 @word_of_first(ptr %positions, i32 %left)
  %group = call i32 @lanes_with(ptr %positions, i32 %position, i32 %left)
  %rest = xor i32 %left, %group
  %going = call i1 @resume(ptr %launch, ptr %worker, i32 %index, i32 %position, i32 %group)
  br i1 %going, label %pick, label %done
done:
  ret i1 %none
}

; A meeting ends when all of its members that are alive wait for the same members.
; Gives the lanes that are then ready.
define internal i32 @end_meetings(ptr %warp) #0 {
entry:
  %alive_at = field(warp.alive)
  %waiting_at = field(warp.at_meeting)
  %awaited = field(warp.awaited)
  %alive = load i32, ptr %alive_at
  %waiting = load i32, ptr %waiting_at
  br label %pick
pick:
  %left = phi i32 [ %waiting, %entry ], [ %rest, %try ]
  %met = phi i32 [ 0, %entry ], [ %now_met, %try ]
  %none = icmp eq i32 %left, 0
  br i1 %none, label %release, label %try
try:
  %members = call i32 @word_of_first(ptr %awaited, i32 %left)
  %group = call i32 @lanes_with(ptr %awaited, i32 %members, i32 %left)
  %rest = xor i32 %left, %group
  %needed = and i32 %members, %alive
  %there = and i32 %needed, %group
  %complete = icmp eq i32 %there, %needed
  %with_group = or i32 %met, %group
  %now_met = select i1 %complete, i32 %with_group, i32 %met
  br label %pick
release:
  %offered_at = field(warp.offered)
  %exchanged_at = field(warp.exchanged)
  %met_at = field(warp.met)
  %offered = load <32 x i64>, ptr %offered_at, align 64
  store <32 x i64> %offered, ptr %exchanged_at, align 64
  store i32 %met, ptr %met_at
  %ready = call i32 @make_ready(ptr %warp, ptr %waiting_at, i32 %met)
  ret i32 %ready
}

define internal i32 @make_ready(ptr %warp, ptr %waiting_at, i32 %lanes) alwaysinline #0 {
  %waiting = load i32, ptr %waiting_at
  %still_waiting = xor i32 %waiting, %lanes
  store i32 %still_waiting, ptr %waiting_at
  %ready_at = field(warp.ready)
  %ready = load i32, ptr %ready_at
  %now_ready = or i32 %ready, %lanes
  store i32 %now_ready, ptr %ready_at
  ret i32 %now_ready
}

; A warp's living lanes, if every one of them waits at this barrier; otherwise none.
define internal i32 @whole_warp_at(ptr %warp, i32 %barrier) alwaysinline #0 {
  %alive_at = field(warp.alive)
  %waiting_at = field(warp.at_barrier)
  %awaited = field(warp.awaited)
  %alive = load i32, ptr %alive_at
  %waiting = load i32, ptr %waiting_at
  %here = call i32 @lanes_with(ptr %awaited, i32 %barrier, i32 %waiting)
  %whole = icmp eq i32 %here, %alive
  %lanes = select i1 %whole, i32 %alive, i32 0
  ret i32 %lanes
}

; Opens the barrier if the threads that it expects have come, a warp counting as 32. If it names no
; number it expects every warp that is alive. Gives 1 if it opened.
define internal i32 @try_barrier(ptr %worker, i32 %barrier) #0 {
entry:
  %all_expected = field(worker.expected)
  %all_arrived = field(worker.arrived)
  %expected_at = getelementptr i32, ptr %all_expected, i32 %barrier
  %arrived_at = getelementptr i32, ptr %all_arrived, i32 %barrier
  %expected = load i32, ptr %expected_at
  %arrived = load i32, ptr %arrived_at
  br label %count
count:
  %index = phi i32 [ 0, %entry ], [ %following, %count ]
  %come = phi i32 [ %arrived, %entry ], [ %now_come, %count ]
  %living = phi i32 [ 0, %entry ], [ %now_living, %count ]
  %warp = call ptr @warp_at(ptr %worker, i32 %index)
  %here = call i32 @whole_warp_at(ptr %warp, i32 %barrier)
  %has_come = icmp ne i32 %here, 0
  %coming = select i1 %has_come, i32 32, i32 0
  %now_come = add i32 %come, %coming
  %alive_at = field(warp.alive)
  %alive = load i32, ptr %alive_at
  %is_alive = icmp ne i32 %alive, 0
  %lives = select i1 %is_alive, i32 32, i32 0
  %now_living = add i32 %living, %lives
  %following = add i32 %index, 1
  %more = icmp ult i32 %following, ${warps}
  br i1 %more, label %count, label %decide
decide:
  %expects_all = icmp eq i32 %expected, 0
  %needed = select i1 %expects_all, i32 %now_living, i32 %expected
  %opens = icmp uge i32 %now_come, %needed
  br i1 %opens, label %open, label %shut
open:
  %opening = phi i32 [ 0, %decide ], [ %after_opening, %open ]
  call void @release_warp(ptr %worker, i32 %opening, i32 %barrier)
  %after_opening = add i32 %opening, 1
  %more_to_open = icmp ult i32 %after_opening, ${warps}
  br i1 %more_to_open, label %open, label %opened
opened:
  store i32 0, ptr %arrived_at
  call void @close_tally(ptr %worker, i32 %barrier)
  ret i32 1
shut:
  ret i32 0
}

define internal void @release_warp(ptr %worker, i32 %index, i32 %barrier) alwaysinline #0 {
  %warp = call ptr @warp_at(ptr %worker, i32 %index)
  %lanes = call i32 @whole_warp_at(ptr %warp, i32 %barrier)
  %waiting_at = field(warp.at_barrier)
  call i32 @make_ready(ptr %warp, ptr %waiting_at, i32 %lanes)
  ret void
}
