  ; The moves of scattered.ll for a load: a group of lanes at a time, with no branch for each.
  %whole = icmp eq i32 %lanes, -1
  br i1 %whole, label %group, label %count
count:
  %active = call i32 @llvm.ctpop.i32(i32 %lanes)
  %enough = icmp uge i32 %active, ${fewest_lanes}
  br i1 %enough, label %fill, label %unusual
fill:
  ; Idle lanes load what the first active one does. Volatile, or this becomes a slow masked store.
  %first = call i32 @llvm.cttz.i32(i32 %lanes, i1 true)
  %leader_at = getelementptr ${index}, ptr %indices, i32 %first
  %leader = load ${index}, ptr %leader_at
  %leaders = call <32 x ${index}> ${name}.splat(${index} %leader)
  %mask = bitcast i32 %lanes to <32 x i1>
  %filled = select <32 x i1> %mask, <32 x ${index}> %all, <32 x ${index}> %leaders
  store volatile <32 x ${index}> %filled, ptr %indices, align 64
  br label %group
group:
  %lane = phi i64 [ 0, %usual ], [ 0, %fill ], [ %following, %group ]
  %their_indices = getelementptr ${index}, ptr %indices, i64 %lane
  %theirs = getelementptr ${type}, ptr %items, i64 %lane
${load_group}
  %following = add i64 %lane, ${GROUP}
  %more = icmp ult i64 %following, 32
  br i1 %more, label %group, label %done
