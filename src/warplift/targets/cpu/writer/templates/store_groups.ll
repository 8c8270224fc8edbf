  ; The moves of scattered.ll for a whole warp's store. each_lane.ll follows, for any other.
  %whole = icmp eq i32 %lanes, -1
  br i1 %whole, label %group, label %some
group:
  %first = phi i64 [ 0, %usual ], [ %following, %group ]
  %their_indices = getelementptr ${index}, ptr %indices, i64 %first
  %theirs = getelementptr ${type}, ptr %items, i64 %first
${store_group}
  %following = add i64 %first, ${GROUP}
  %more_groups = icmp ult i64 %following, 32
  br i1 %more_groups, label %group, label %done
