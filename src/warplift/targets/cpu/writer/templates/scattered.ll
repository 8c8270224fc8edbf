; One kind of access for a whole warp, with one range check and no branch for each lane. It takes
; what ${lane_by_lane} takes, and leaves to it whatever is unusual.
define internal preserve_mostcc i1 ${name}(ptr %launch, ptr %worker, ptr %shared, ptr %stacks, i32 %site, i32 %lanes, i64 %base, i64 %span) noinline #0 {
entry:
  %indices = field(worker.indices)
  %whole = icmp eq i32 %lanes, -1
  br i1 %whole, label %check, label %count
count:
  %active = call i32 @llvm.ctpop.i32(i32 %lanes)
  %enough = icmp uge i32 %active, ${fewest_lanes}
  br i1 %enough, label %fill, label %unusual
fill:
  ; Idle lanes load what the first active one does. Volatile, or this becomes a slow masked store.
  %first = call i32 @llvm.cttz.i32(i32 %lanes, i1 true)
  %leader_at = getelementptr ${index}, ptr %indices, i32 %first
  %leader = load <1 x ${index}>, ptr %leader_at, align 4
  %leaders = shufflevector <1 x ${index}> %leader, <1 x ${index}> poison, <32 x i32> zeroinitializer
  %given = load volatile <32 x ${index}>, ptr %indices, align 64
  %mask = bitcast i32 %lanes to <32 x i1>
  %filled = select <32 x i1> %mask, <32 x ${index}> %given, <32 x ${index}> %leaders
  store <32 x ${index}> %filled, ptr %indices, align 64
  br label %check
check:
  %all = load <32 x ${index}>, ptr %indices, align 64
  %least = call ${index} @llvm.vector.reduce.${order}min(<32 x ${index}> %all)
  %most = call ${index} @llvm.vector.reduce.${order}max(<32 x ${index}> %all)
  %wide_least = ${extend} ${index} %least to i64
  %wide_most = ${extend} ${index} %most to i64
  %spread = sub i64 %wide_most, %wide_least
  %wraps_not = icmp ule i64 %spread, ${widest_spread}
  %to_least = mul i64 %wide_least, ${scale}
  %to_most = mul i64 %wide_most, ${scale}
  %one_end = add i64 %base, %to_least
  %other_end = add i64 %base, %to_most
  %caches = getelementptr i8, ptr %worker, i64 ${REGION_CACHE}
  %last = getelementptr [${LAST_BYTES} x i8], ptr %caches, i32 %site
  %length_at = field(last.size)
  %last_start = load i64, ptr %last
  %last_length = load i64, ptr %length_at
  %start = select i1 ${in_window}, i64 ${window_start}, i64 %last_start
  %window_bytes = ${window_size}
  %length = select i1 ${in_window}, i64 %window_bytes, i64 %last_length
  %one_inside = call i1 @holds(i64 %start, i64 %length, i64 %one_end, i64 ${size})
  %other_inside = call i1 @holds(i64 %start, i64 %length, i64 %other_end, i64 ${size})

  %firsts = shufflevector <32 x ${index}> %all, <32 x ${index}> poison, <32 x i32> zeroinitializer
  %distances = sub <32 x ${index}> %all, %firsts
  %any_distance = call ${index} @llvm.vector.reduce.or(<32 x ${index}> %distances)
  %wide_distance = ${extend} ${index} %any_distance to i64
  %any_step = mul i64 %wide_distance, ${scale}
  %any_bits = or i64 %any_step, %one_end
  %low_bits = urem i64 %any_bits, ${size}
  %aligned = icmp eq i64 %low_bits, 0

  %ends_inside = and i1 %one_inside, %other_inside
  %inside = and i1 %ends_inside, %wraps_not
  %good = and i1 %inside, %aligned
  %allowed = select i1 ${checked}, i1 %good, i1 true
  %data = field(worker.data)
  %window = ptrtoint ptr ${window} to i64
  %window_address = select i1 ${in_window}, i64 %window, i64 0
  %origin = add i64 %window_address, %base
  br i1 %allowed, label %group, label %unusual, !prof !{!"branch_weights", i32 100, i32 1}
group:
  %lane = phi i64 [ 0, %check ], [ %following, %group ]
  %their_indices = getelementptr ${index}, ptr %indices, i64 %lane
  %theirs = getelementptr ${type}, ptr %data, i64 %lane
${move_group}
  %following = add i64 %lane, ${GROUP}
  %more = icmp ult i64 %following, 32
  br i1 %more, label %group, label %done
done:
  ret i1 true
unusual:
  %succeeded = call preserve_mostcc i1 ${lane_by_lane}(ptr %launch, ptr %worker, ptr %shared, ptr %stacks, i32 %site, i32 %lanes, i64 %base, i64 %span)
  ret i1 %succeeded
}
