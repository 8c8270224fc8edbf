; One kind of access, a lane at a time, for each member of a bundle. False after a fault.
; The pattern has a mask that takes a lane to one whose index is in the worker, each lane's offset
; from that, and each lane's place among the items: what is stored, and afterwards what was loaded.
; After a span and a count, each of the members has a site, a distance and a place.
define internal preserve_mostcc i1 ${name}(ptr %launch, ptr %worker, ptr %shared, ptr %stacks, i32 %lanes, i64 %first_base, ptr %pattern, ptr %members, ptr %items) noinline #0 {
entry:
  %indices = field(worker.indices)
  %caches = getelementptr i8, ptr %worker, i64 ${REGION_CACHE}
  %window_bytes = ${window_size}
  %leader_mask = load i64, ptr %pattern
  %offsets = getelementptr i64, ptr %pattern, i32 1
  %places = getelementptr i64, ptr %pattern, i32 33
  %count_at = getelementptr i32, ptr %members, i32 1
  br label %member
member:
  %number = phi i32 [ 0, %entry ], [ %following, %next_member ]
  %site_at = getelementptr [3 x i32], ptr %members, i32 %number, i32 2
  %distance_at = getelementptr i32, ptr %site_at, i32 1
  %place_at = getelementptr i32, ptr %site_at, i32 2
  %site = load i32, ptr %site_at
  %distance = load i32, ptr %distance_at
  %place = load i32, ptr %place_at
  %wide_distance = zext i32 %distance to i64
  %base = add i64 %first_base, %wide_distance
  %data = getelementptr i8, ptr %items, i32 %place
  %last = getelementptr [${LAST_BYTES} x i8], ptr %caches, i32 %site
  %length_at = field(last.size)
  br label %refresh
refresh:
  %to_do = phi i32 [ %lanes, %member ], [ %left, %search ]
  %last_start = load i64, ptr %last
  %last_length = load i64, ptr %length_at
  %start = select i1 ${in_window}, i64 ${window_start}, i64 %last_start
  %length = select i1 ${in_window}, i64 %window_bytes, i64 %last_length
  br label %pick
pick:
  %left = phi i32 [ %to_do, %refresh ], [ %rest, %next ]
  %none = icmp eq i32 %left, 0
  br i1 %none, label %next_member, label %find
find:
  %lane = call i32 @llvm.cttz.i32(i32 %left, i1 true)
  %wide_lane = zext i32 %lane to i64
  %own_place_at = getelementptr i64, ptr %places, i64 %wide_lane
  %own_place = load i64, ptr %own_place_at
  %mine = getelementptr i8, ptr %data, i64 %own_place
  %leader = and i64 %wide_lane, %leader_mask
  %leading_at = getelementptr ${index}, ptr %indices, i64 %leader
  %leading = load ${index}, ptr %leading_at
  %step_at = getelementptr i64, ptr %offsets, i64 %wide_lane
  %step = load ${index}, ptr %step_at
  %index = add ${index} %leading, %step
  %wide_index = ${extend} ${index} %index to i64
  %offset = mul i64 %wide_index, ${scale}
  %address = add i64 %base, %offset
  %low_bits = urem i64 %address, ${size}
  %misaligned = icmp ne i64 %low_bits, 0
  %refused = and i1 %misaligned, ${checked}
  br i1 %refused, label %failed, label %bound
bound:
  %host = inttoptr i64 %address to ptr
  %in_own_window = getelementptr i8, ptr ${window}, i64 %address
  %usual = select i1 ${in_window}, ptr %in_own_window, ptr %host
  %inside = call i1 @holds(i64 %start, i64 %length, i64 %address, i64 ${size})
  %allowed = select i1 ${checked}, i1 %inside, i1 true
  br i1 %allowed, label %move, label %elsewhere, !prof !{!"branch_weights", i32 100, i32 1}
elsewhere:
  br i1 ${in_window}, label %try_cluster, label %try_shared
try_cluster:
  %narrow = trunc i64 %address to i32
  %in_cluster = call ptr @find_shared(ptr %worker, ptr %shared, i32 %narrow, i64 ${size})
  %fits_cluster = icmp ne ptr %in_cluster, null
  %own_bytes = call i64 @shared_from(ptr %worker, i64 0)
  %own_end = trunc i64 %own_bytes to i32
  %is_beyond = icmp uge i32 %narrow, %own_end
  %is_other = and i1 %fits_cluster, %is_beyond
  %is_reached = and i1 %is_other, ${in_shared}
  br i1 %is_reached, label %move, label %outside
try_shared:
  %in_shared = call ptr @find_in_window(ptr %worker, ptr %shared, i64 %address, i64 ${size})
  %fits_shared = icmp ne ptr %in_shared, null
  %is_shared = and i1 %fits_shared, ${generic}
  br i1 %is_shared, label %move, label %try_stack
try_stack:
  %from_local = sub i64 %address, ${LOCAL_WINDOW}
  %word = lshr i64 %from_local, 2
  %byte = and i64 %from_local, 3
  %in_stack = getelementptr [32 x [4 x i8]], ptr %stacks, i64 %word, i32 %lane, i64 %byte
  %fits_stack = call i1 @holds(i64 0, i64 ${stack_bytes}, i64 %from_local, i64 ${size})
  %is_local = and i1 %fits_stack, ${generic}
  br i1 %is_local, label %move, label %search
search:
  %narrow_span = load i32, ptr %members
  %span = zext i32 %narrow_span to i64
  %problem = call preserve_mostcc i32 @find_region(ptr %launch, ptr %last, i64 %address, i64 ${size}, i64 %span, i1 ${writes})
  %found = icmp eq i32 %problem, ${NONE}
  br i1 %found, label %refresh, label %outside
outside:
  %reason = phi i32 [ ${OUT_OF_BOUNDS}, %try_cluster ], [ %problem, %search ]
  %excused = ${overhang}
  br i1 %excused, label %next, label %failed
move:
  %cell = phi ptr [ %usual, %bound ], [ %in_cluster, %try_cluster ], [ %in_shared, %try_shared ], [ %in_stack, %try_stack ]
  %word_step = phi i64 [ 4, %bound ], [ 4, %try_cluster ], [ 4, %try_shared ], [ 128, %try_stack ]
${move}
next:
  %below = sub i32 %left, 1
  %rest = and i32 %left, %below
  br label %pick
failed:
  %kind = phi i32 [ ${MISALIGNED}, %find ], [ %reason, %outside ]
  call preserve_mostcc void @fault(ptr %launch, ptr %worker, i32 %kind, i32 %site, i32 %lane, i64 %address)
  ret i1 false
next_member:
  %following = add i32 %number, 1
  %count = load i32, ptr %count_at
  %more = icmp ult i32 %following, %count
  br i1 %more, label %member, label %done
done:
  ret i1 true
}
