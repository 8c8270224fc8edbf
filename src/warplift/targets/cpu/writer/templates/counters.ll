; The warp's history. At position 0 it is a new warp, which has used no register yet.
define internal ptr @find_history(ptr %counters, ptr %worker, i32 %index, i32 %position) #0 {
entry:
  %histories_at = field(counters.histories)
  %stride_at = field(counters.history_bytes)
  %histories = load ptr, ptr %histories_at
  %stride = load i64, ptr %stride_at
  %first_at = field(counters.first_worker)
  %block_bytes_at = field(counters.block_bytes)
  %warps_at = field(counters.warps)
  %first = load i64, ptr %first_at
  %block_bytes = load i64, ptr %block_bytes_at
  %warps = load i64, ptr %warps_at
  %address = ptrtoint ptr %worker to i64
  %distance = sub i64 %address, %first
  %block = udiv i64 %distance, %block_bytes
  %earlier = mul i64 %block, %warps
  %within = zext i32 %index to i64
  %number = add i64 %earlier, %within
  %offset = mul i64 %number, %stride
  %history = getelementptr i8, ptr %histories, i64 %offset
  %is_new = icmp eq i32 %position, 0
  br i1 %is_new, label %start, label %done
start:
  %clock_at = field(history.clock)
  %started_at = field(history.started)
  %clock = load i64, ptr %clock_at
  store i64 %clock, ptr %started_at
  br label %done
done:
  ret ptr %history
}

define internal void @count_events(ptr %counters, ptr %history, i32 %active, ptr %probes, i32 %count) noinline #0 {
entry:
  %events = field(counters.events)
  %tallies_at = field(counters.tallies)
  %tallies = load ptr, ptr %tallies_at
  br label %pick
pick:
  %number = phi i32 [ 0, %entry ], [ %following, %next ]
  %event = getelementptr [${event_bytes} x i8], ptr %events, i32 %number
  %probe = getelementptr i64, ptr %probes, i32 %number
  %kind_at = field(probe.kind)
  %guarded_at = field(probe.guarded)
  %instruction_at = field(probe.instruction)
  %enabled_at = field(event.enabled)
  %operands = field(event.operands)
  %kind = load i8, ptr %kind_at
  %instruction = load i32, ptr %instruction_at
  %guarded = load i8, ptr %guarded_at
  %is_guarded = icmp ne i8 %guarded, 0
  %by_guard = load i32, ptr %enabled_at
  %enabled = select i1 %is_guarded, i32 %by_guard, i32 %active
  %tally = getelementptr [${tally_bytes} x i8], ptr %tallies, i32 %instruction
  %is_issue = icmp eq i8 %kind, ${ISSUED}
  br i1 %is_issue, label %issued, label %effect
issued:
  call void @count_issue(ptr %tally, ptr %history, i32 %active, i32 %enabled)
  call void @count_reuse(ptr %counters, ptr %history, i32 %instruction)
  br label %next
effect:
  %idle = icmp eq i32 %enabled, 0
  br i1 %idle, label %next, label %choose
choose:
  switch i8 %kind, label %touched [
    i8 ${WROTE}, label %wrote
    i8 ${WROTE_UNIFORM}, label %wrote_uniform
    i8 ${CHOSE}, label %chose
    i8 ${MOVED}, label %moved
  ]
wrote:
  %leaders = call i32 @leaders.i32(ptr %operands, i32 %enabled)
  call void @count_result(ptr %tally, i32 %enabled, i32 %leaders)
  br label %next
wrote_uniform:
  call void @count_result(ptr %tally, i32 %enabled, i32 1)
  br label %next
chose:
  call void @count_choice(ptr %tally, ptr %history, ptr %operands, i32 %enabled)
  br label %next
moved:
  call void @count_bytes(ptr %tally, ptr %operands, i32 %enabled)
  br label %next
touched:
  call void @mark_bytes(ptr %counters, ptr %probe, ptr %operands, i32 %enabled)
  call void @count_request(ptr %tally, ptr %probe, ptr %operands, i32 %enabled)
  br label %next
next:
  %following = add i32 %number, 1
  %more = icmp ult i32 %following, %count
  br i1 %more, label %pick, label %done
done:
  ret void
}

define internal void @add_to(ptr %counter, i64 %amount) alwaysinline #0 {
  %old = load i64, ptr %counter
  %new = add i64 %old, %amount
  store i64 %new, ptr %counter
  ret void
}

define internal void @add_if(ptr %counter, i1 %condition) alwaysinline #0 {
  %amount = zext i1 %condition to i64
  call void @add_to(ptr %counter, i64 %amount)
  ret void
}

define internal void @add_lanes(ptr %counter, i32 %lanes) alwaysinline #0 {
  %count = call i32 @llvm.ctpop.i32(i32 %lanes)
  %amount = zext i32 %count to i64
  call void @add_to(ptr %counter, i64 %amount)
  ret void
}

define internal i32 @after_first(i32 %lanes) alwaysinline #0 {
  %below = sub i32 %lanes, 1
  %rest = and i32 %lanes, %below
  ret i32 %rest
}

define internal void @count_issue(ptr %tally, ptr %history, i32 %active, i32 %enabled) alwaysinline #0 {
  %issued = field(tally.issued)
  %active_lanes = field(tally.active_lanes)
  %enabled_lanes = field(tally.enabled_lanes)
  %any_enabled = field(tally.any_enabled)
  %divided = field(tally.divided)
  %latest = field(history.active)
  %some = icmp ne i32 %enabled, 0
  %not_all = icmp ne i32 %enabled, %active
  %only_some = and i1 %some, %not_all
  call void @add_to(ptr %issued, i64 1)
  call void @add_lanes(ptr %active_lanes, i32 %active)
  call void @add_lanes(ptr %enabled_lanes, i32 %enabled)
  call void @add_if(ptr %any_enabled, i1 %some)
  call void @add_if(ptr %divided, i1 %only_some)
  store i32 %active, ptr %latest
  ret void
}

; Several targets divide the warp, unless the instruction's guard has done so already.
define internal void @count_choice(ptr %tally, ptr %history, ptr %targets, i32 %enabled) #0 {
  %divided = field(tally.divided)
  %active_at = field(history.active)
  %active = load i32, ptr %active_at
  %leaders = call i32 @leaders.i32(ptr %targets, i32 %enabled)
  %others = call i32 @after_first(i32 %leaders)
  %several = icmp ne i32 %others, 0
  %undivided = icmp eq i32 %enabled, %active
  %divides = and i1 %several, %undivided
  call void @add_if(ptr %divided, i1 %divides)
  ret void
}

define internal void @count_bytes(ptr %tally, ptr %operands, i32 %enabled) #0 {
  %moved = field(tally.moved_bytes)
  %sizes = load <32 x i32>, ptr %operands, align 8
  %chosen = bitcast i32 %enabled to <32 x i1>
  %wanted = select <32 x i1> %chosen, <32 x i32> %sizes, <32 x i32> zeroinitializer
  %sum = call i32 @llvm.vector.reduce.add.v32i32(<32 x i32> %wanted)
  %amount = zext i32 %sum to i64
  call void @add_to(ptr %moved, i64 %amount)
  ret void
}

define internal void @count_result(ptr %tally, i32 %enabled, i32 %leaders) alwaysinline #0 {
  %results = field(tally.results)
  %result_lanes = field(tally.result_lanes)
  %distinct = field(tally.distinct_results)
  %uniform = field(tally.uniform_results)
  %others = call i32 @after_first(i32 %leaders)
  %alike = icmp eq i32 %others, 0
  call void @add_to(ptr %results, i64 1)
  call void @add_lanes(ptr %result_lanes, i32 %enabled)
  call void @add_lanes(ptr %distinct, i32 %leaders)
  call void @add_if(ptr %uniform, i1 %alike)
  ret void
}

; Advances the warp's clock, and notes how long ago it last used each of the instruction's registers.
define internal void @count_reuse(ptr %counters, ptr %history, i32 %instruction) alwaysinline #0 {
entry:
  %clock_at = field(history.clock)
  %started_at = field(history.started)
  %uses = getelementptr i8, ptr %history, i64 ${uses_at}
  %firsts_at = field(counters.firsts)
  %registers_at = field(counters.registers)
  %distances = field(counters.distances)
  %sum = field(counters.distance_sum)
  call void @add_to(ptr %clock_at, i64 1)
  %now = load i64, ptr %clock_at
  %started = load i64, ptr %started_at
  %firsts = load ptr, ptr %firsts_at
  %registers = load ptr, ptr %registers_at
  %first_at = getelementptr i32, ptr %firsts, i32 %instruction
  %end_at = getelementptr i32, ptr %first_at, i32 1
  %first = load i32, ptr %first_at
  %end = load i32, ptr %end_at
  br label %pick
pick:
  %place = phi i32 [ %first, %entry ], [ %following, %use ], [ %following, %reuse ]
  %more = icmp ult i32 %place, %end
  br i1 %more, label %use, label %done
use:
  %register_at = getelementptr i32, ptr %registers, i32 %place
  %register = load i32, ptr %register_at
  %used_at = getelementptr i64, ptr %uses, i32 %register
  %used = load i64, ptr %used_at
  store i64 %now, ptr %used_at
  %following = add i32 %place, 1
  %by_this_warp = icmp ugt i64 %used, %started
  br i1 %by_this_warp, label %reuse, label %pick
reuse:
  %distance = sub i64 %now, %used
  %bin = call i64 @llvm.umin.i64(i64 %distance, i64 ${longest_distance})
  %bin_at = getelementptr i64, ptr %distances, i64 %bin
  call void @add_to(ptr %bin_at, i64 1)
  call void @add_to(ptr %sum, i64 %distance)
  br label %pick
done:
  ret void
}

define internal i1 @map_holds(ptr %map, i64 %address) alwaysinline #0 {
  %start_at = field(map.start)
  %size_at = field(map.size)
  %start = load i64, ptr %start_at
  %size = load i64, ptr %size_at
  %offset = sub i64 %address, %start
  %inside = icmp ult i64 %offset, %size
  ret i1 %inside
}

; The map that holds an address, or null.
define internal ptr @find_map(ptr %counters, i64 %address) alwaysinline #0 {
entry:
  %last_at = field(counters.last_map)
  %last = load ptr, ptr %last_at
  %again = call i1 @map_holds(ptr %last, i64 %address)
  br i1 %again, label %done, label %search
search:
  %maps_at = field(counters.maps)
  %end_at = field(counters.maps_end)
  %maps = load ptr, ptr %maps_at
  %end = load ptr, ptr %end_at
  br label %try
try:
  %map = phi ptr [ %maps, %search ], [ %following, %next ]
  %holds = call i1 @map_holds(ptr %map, i64 %address)
  br i1 %holds, label %found, label %next
next:
  %following = getelementptr i8, ptr %map, i64 ${map_bytes}
  %more = icmp ne ptr %following, %end
  br i1 %more, label %try, label %done
found:
  store ptr %map, ptr %last_at
  br label %done
done:
  %result = phi ptr [ %last, %entry ], [ %map, %found ], [ null, %next ]
  ret ptr %result
}

; An access is aligned and of at most 32 bytes, so its bits lie in one word.
define internal void @mark_bytes(ptr %counters, ptr %probe, ptr %addresses, i32 %enabled) #0 {
entry:
  %size_at = field(probe.size)
  %size = load i8, ptr %size_at
  %count = zext i8 %size to i32
  %unused = sub i32 32, %count
  %ones = lshr i32 -1, %unused
  br label %pick
pick:
  %left = phi i32 [ %enabled, %entry ], [ %rest, %next ]
  %lane = call i32 @llvm.cttz.i32(i32 %left, i1 true)
  %address_at = getelementptr i64, ptr %addresses, i32 %lane
  %address = load i64, ptr %address_at
  %map = call ptr @find_map(ptr %counters, i64 %address)
  %astray = icmp eq ptr %map, null
  br i1 %astray, label %next, label %test
test:
  %start_at = field(map.start)
  %bits_at = field(map.bits)
  %start = load i64, ptr %start_at
  %bits = load ptr, ptr %bits_at
  %offset = sub i64 %address, %start
  %word_number = lshr i64 %offset, 5
  %word_at = getelementptr i32, ptr %bits, i64 %word_number
  %low = trunc i64 %offset to i32
  %shift = and i32 %low, 31
  %wanted = shl i32 %ones, %shift
  %word = load atomic i32, ptr %word_at monotonic, align 4
  %present = and i32 %word, %wanted
  %known = icmp eq i32 %present, %wanted
  br i1 %known, label %next, label %mark
mark:
  atomicrmw or ptr %word_at, i32 %wanted monotonic
  br label %next
next:
  %rest = call i32 @after_first(i32 %left)
  %more = icmp ne i32 %rest, 0
  br i1 %more, label %pick, label %done
done:
  ret void
}

; A generic access makes a request of each memory that some lane's address is in.
define internal void @count_request(ptr %tally, ptr %probe, ptr %operands, i32 %enabled) #0 {
entry:
  %request_at = field(probe.request)
  %request = load i8, ptr %request_at
  %is_request = icmp ne i8 %request, 0
  br i1 %is_request, label %sort, label %done
sort:
  %addresses = load <32 x i64>, ptr %operands, align 8
  %below = icmp ult <32 x i64> %addresses, splat (i64 ${shared_window})
  %offsets = sub <32 x i64> %addresses, splat (i64 ${shared_window})
  %within = icmp ult <32 x i64> %offsets, splat (i64 4294967296)
  %any_global = bitcast <32 x i1> %below to i32
  %any_shared = bitcast <32 x i1> %within to i32
  %global = and i32 %any_global, %enabled
  %shared = and i32 %any_shared, %enabled
  %has_global = icmp ne i32 %global, 0
  br i1 %has_global, label %sectors, label %onward
sectors:
  %sector_numbers = lshr <32 x i64> %addresses, splat (i64 5)
  store <32 x i64> %sector_numbers, ptr %operands, align 8
  %leaders = call i32 @leaders.i64(ptr %operands, i32 %global)
  %global_requests = field(tally.global_requests)
  %sector_count = field(tally.sectors)
  call void @add_to(ptr %global_requests, i64 1)
  call void @add_lanes(ptr %sector_count, i32 %leaders)
  br label %onward
onward:
  %has_shared = icmp ne i32 %shared, 0
  br i1 %has_shared, label %banks, label %done
banks:
  %bytes = trunc <32 x i64> %offsets to <32 x i32>
  store <32 x i32> %bytes, ptr %operands, align 8
  %shared_requests = field(tally.shared_requests)
  call void @add_to(ptr %shared_requests, i64 1)
  call void @count_conflicts(ptr %tally, ptr %operands, i32 %shared, i8 %request)
  br label %done
done:
  ret void
}

; The banks serve 128 bytes at a time, so lanes that want 8 or 16 go in groups of 16 or 8.
define internal void @count_conflicts(ptr %tally, ptr %operands, i32 %lanes, i8 %request) #0 {
entry:
  %conflicts = field(tally.shared_conflicts)
  %is_wide = icmp uge i8 %request, 8
  %is_widest = icmp uge i8 %request, 16
  %narrower = select i1 %is_wide, i32 16, i32 32
  %group_size = select i1 %is_widest, i32 8, i32 %narrower
  %bytes = load <32 x i32>, ptr %operands, align 8
  %words = lshr <32 x i32> %bytes, splat (i32 2)
  store <32 x i32> %words, ptr %operands, align 8
  %unused = sub i32 32, %group_size
  %first_group = lshr i32 -1, %unused
  br label %pick
pick:
  %start = phi i32 [ 0, %entry ], [ %following, %next ]
  %members = shl i32 %first_group, %start
  %group = and i32 %members, %lanes
  %empty = icmp eq i32 %group, 0
  br i1 %empty, label %next, label %serve
serve:
  %leaders = call i32 @leaders.i32(ptr %operands, i32 %group)
  %passes = call i64 @most_in_one_bank(ptr %operands, i32 %leaders)
  %extra = sub i64 %passes, 1
  call void @add_to(ptr %conflicts, i64 %extra)
  br label %next
next:
  %following = add i32 %start, %group_size
  %more = icmp ult i32 %following, 32
  br i1 %more, label %pick, label %done
done:
  ret void
}

; Wide accesses are aligned, so two that meet in any bank meet in that of their first words.
define internal i64 @most_in_one_bank(ptr %words, i32 %lanes) #0 {
entry:
  %banks = alloca <32 x i8>
  store <32 x i8> zeroinitializer, ptr %banks
  br label %pick
pick:
  %left = phi i32 [ %lanes, %entry ], [ %rest, %pick ]
  %so_far = phi i8 [ 0, %entry ], [ %most, %pick ]
  %lane = call i32 @llvm.cttz.i32(i32 %left, i1 true)
  %word_at = getelementptr i32, ptr %words, i32 %lane
  %word = load i32, ptr %word_at
  %bank = and i32 %word, 31
  %queue_at = getelementptr i8, ptr %banks, i32 %bank
  %queue = load i8, ptr %queue_at
  %longer = add i8 %queue, 1
  store i8 %longer, ptr %queue_at
  %most = call i8 @llvm.umax.i8(i8 %so_far, i8 %longer)
  %rest = call i32 @after_first(i32 %left)
  %more = icmp ne i32 %rest, 0
  br i1 %more, label %pick, label %done
done:
  %passes = zext i8 %most to i64
  ret i64 %passes
}
