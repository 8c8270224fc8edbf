; The entry point: takes blocks from the launch until none is left. True if any worker has faulted.
define i32 @run_blocks(ptr %launch, ptr %worker) #0 {
  %float_modes = call i64 @reset_floats()
  call void @take_blocks(ptr %launch, ptr %worker)
  call void @set_floats(i64 %float_modes)
  %faulted_at = field(launch.faulted)
  %faulted = load volatile i64, ptr %faulted_at
  %any = icmp ne i64 %faulted, 0
  %result = zext i1 %any to i32
  ret i32 %result
}

define internal i1 @is_going(ptr %launch) alwaysinline #0 {
  %stop_flag = field(launch.stop)
  %stop = load volatile i32, ptr %stop_flag
  %going = icmp eq i32 %stop, 0
  ret i1 %going
}

; The indices of the first block in the cluster with this number.
define internal <3 x i32> @first_block(ptr %launch, i64 %number) alwaysinline #0 {
  %grid_at = field(launch.grid)
  %grid = load <3 x i32>, ptr %grid_at, align 4
  %clusters = udiv <3 x i32> %grid, ${cluster}
  %extents = zext <3 x i32> %clusters to <3 x i64>
  %width = extractelement <3 x i64> %extents, i32 0
  %height = extractelement <3 x i64> %extents, i32 1
  %x = urem i64 %number, %width
  %row = udiv i64 %number, %width
  %y = urem i64 %row, %height
  %z = udiv i64 %row, %height
  %with_x = insertelement <3 x i64> poison, i64 %x, i32 0
  %with_y = insertelement <3 x i64> %with_x, i64 %y, i32 1
  %with_z = insertelement <3 x i64> %with_y, i64 %z, i32 2
  %narrow = trunc <3 x i64> %with_z to <3 x i32>
  %indices = mul <3 x i32> %narrow, ${cluster}
  ret <3 x i32> %indices
}

define internal void @place_block(ptr %worker, <3 x i32> %indices) alwaysinline #0 {
  %indices_at = field(worker.block)
  store <3 x i32> %indices, ptr %indices_at, align 4
  ; No tensor memory is allocated yet.
  %header = getelementptr i8, ptr %worker, i64 ${tensor_memory_at}
  call void @llvm.memset.inline(ptr %header, i8 0, i64 ${cleared_bytes}, i1 false)
  call void @clear_definedness(ptr %worker)
  ret void
}

; The sanitizer's record of what a block has written. Most code has none.
define internal void @clear_definedness(ptr %worker) alwaysinline #0 {
entry:
  %area = getelementptr i8, ptr %worker, i64 ${definedness_at}
  br label %test
test:
  %offset = phi i64 [ 0, %entry ], [ %following, %clear ]
  %more = icmp ult i64 %offset, ${definedness_cleared}
  br i1 %more, label %clear, label %done
clear:
  %place = getelementptr i8, ptr %area, i64 %offset
  store <16 x i64> zeroinitializer, ptr %place, align 8
  %following = add i64 %offset, 128
  br label %test
done:
  ret void
}

define internal ptr @warp_at(ptr %worker, i32 %index) alwaysinline #0 {
  %offset = mul i32 %index, ${warp_stride}
  %warps = getelementptr i8, ptr %worker, i64 ${warps_at}
  %warp = getelementptr i8, ptr %warps, i32 %offset
  ret ptr %warp
}

; The lanes that a warp starts with.
define internal i32 @lanes_of(i32 %index) alwaysinline #0 {
  %following = add i32 %index, 1
  %is_last = icmp eq i32 %following, ${warps}
  %lanes = select i1 %is_last, i32 ${last_lanes}, i32 -1
  ret i32 %lanes
}

; False if the launch must stop.
define internal i1 @resume(ptr %launch, ptr %worker, i32 %index, i32 %position, i32 %lanes) alwaysinline #0 {
  %warp = call ptr @warp_at(ptr %worker, i32 %index)
  %shared = getelementptr i8, ptr %worker, i64 ${shared_at}
  %stacks = getelementptr i8, ptr %warp, i64 ${stacks_at}
  %current = field(worker.warp)
  store i32 %index, ptr %current
  %going = call i1 @run_warp(ptr %launch, ptr %worker, ptr %shared, ptr %warp, ptr %stacks, i32 %index, i32 %position, i32 %lanes)
  ret i1 %going
}

; When a barrier opens, its count of true operands becomes the result, and starts again.
define internal void @close_tally(ptr %worker, i32 %barrier) alwaysinline #0 {
  %tallies = field(worker.tally)
  %results = field(worker.tallied)
  %tally = getelementptr i32, ptr %tallies, i32 %barrier
  %result = getelementptr i32, ptr %results, i32 %barrier
  %count = load i32, ptr %tally
  store i32 %count, ptr %result
  store i32 0, ptr %tally
  ret void
}

define internal preserve_mostcc void @fault(ptr %launch, ptr %worker, i32 %kind, i32 %site, i32 %lane, i64 %address) cold noinline #0 {
  %kind_at = field(worker.fault)
  %site_at = field(worker.fault_site)
  %lane_at = field(worker.fault_lane)
  %address_at = field(worker.fault_address)
  %stop_flag = field(launch.stop)
  store i32 %kind, ptr %kind_at
  store i32 %site, ptr %site_at
  store i32 %lane, ptr %lane_at
  store i64 %address, ptr %address_at
  %faulted_at = field(launch.faulted)
  cmpxchg ptr %faulted_at, ptr null, ptr %worker monotonic monotonic
  store volatile i32 1, ptr %stop_flag
  ret void
}

; For each lane, the lanes that hold the same value.
define internal <32 x i32> @alike(<32 x i64> %values) noinline #0 {
entry:
  br label %compare
compare:
  %lane = phi i32 [ 0, %entry ], [ %following, %compare ]
  %so_far = phi <32 x i32> [ zeroinitializer, %entry ], [ %found, %compare ]
  %value = extractelement <32 x i64> %values, i32 %lane
  %first = insertelement <1 x i64> poison, i64 %value, i32 0
  %everywhere = shufflevector <1 x i64> %first, <1 x i64> poison, <32 x i32> zeroinitializer
  %equal = icmp eq <32 x i64> %values, %everywhere
  %bits = bitcast <32 x i1> %equal to i32
  %found = insertelement <32 x i32> %so_far, i32 %bits, i32 %lane
  %following = add i32 %lane, 1
  %more = icmp ult i32 %following, 32
  br i1 %more, label %compare, label %done
done:
  ret <32 x i32> %found
}

; Lays the fault to the last warp that is alive.
define internal void @report_deadlock(ptr %launch, ptr %worker) cold #0 {
entry:
  br label %look
look:
  %after = phi i32 [ ${warps}, %entry ], [ %index, %look ]
  %index = sub i32 %after, 1
  %warp = call ptr @warp_at(ptr %worker, i32 %index)
  %alive_at = field(warp.alive)
  %alive = load i32, ptr %alive_at
  %living = icmp ne i32 %alive, 0
  br i1 %living, label %report, label %look
report:
  %current = field(worker.warp)
  %site_at = field(warp.site)
  store i32 %index, ptr %current
  %site = load i32, ptr %site_at
  %lane = call i32 @llvm.cttz.i32(i32 %alive, i1 true)
  call preserve_mostcc void @fault(ptr %launch, ptr %worker, i32 ${DEADLOCK}, i32 %site, i32 %lane, i64 0)
  ret void
}

attributes #0 = { nounwind "no-builtins" "prefer-vector-width"="512" "min-legal-vector-width"="512" }
